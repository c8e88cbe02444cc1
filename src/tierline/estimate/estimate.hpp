#pragma once

#include <string>
#include <vector>

#include "tierline/estimate/calibration.hpp"

namespace tierline {

/// A doubt, with what it is about: "b200", "vllm", "experts".
struct Gap {
  Doubt doubt = Doubt::device;
  std::string about;

  friend bool operator==(const Gap&, const Gap&) = default;
};

/// Some work on a platform: all that is needed to estimate its time, or to fit constants to it.
struct Job {
  Platform platform;
  Chip chip;
  Timeline timeline;
  Seconds floor;
  std::vector<Gap> gaps;  ///< those that no evidence can close
};

/// What is expected to happen. The floor, the lost efficiency and the overheads add up to the time.
struct Estimate {
  Seconds time;
  Seconds low;  ///< four runs in five should fall between this and `high`
  Seconds high;
  Seconds floor;
  Seconds lost;       ///< kernels and transfers that run below the peaks, or one after another
  Seconds overheads;  ///< latencies, and the host
  EnumMap<Part, Seconds> by_part;
  Count rows = 0;  ///< the measurements behind the range
  std::vector<Gap> gaps;
};

Timing time_of(const Job& job, const Calibration& calibration);

/// A whole request goes with the phase that takes most of it.
Subject subject_of(const Job& job, const Calibration& calibration);

/// A scope for each thing that a measurement of `job` says something about.
std::vector<Scope> covered_by(const Job& job, const Calibration& calibration);

Estimate estimate(const Job& job, const Calibration& calibration, Seconds at_least = {});

}  // namespace tierline
