#pragma once

#include <map>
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
  std::vector<Gap> gaps;           ///< those that no evidence can close
  std::optional<Subject> subject;  ///< where the work does not tell it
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

/// Some work that has been timed, and can be added to other such work.
struct Timed {
  Timing timing;
  Seconds prompts;  ///< the time of its steps that have any
  std::vector<KernelClass> classes;
  std::optional<Subject> subject;
};

void add(Timed& sum, const Timed& term, double times = 1);

/// Estimates work on one platform. It remembers the constants and the evidence that it has looked up, which
/// costs far more than a timing does.
class Estimator {
 public:
  Estimator(Platform platform, const Chip& chip, const Calibration& calibration)
      : m_platform(std::move(platform)), m_calibration(&calibration), m_tuning{chip} {}

  Timed time(std::span<const Pass> timeline);
  Timed time(const Job& job);

  /// The time alone, without its parts or its range. No estimate is below `floor`.
  Seconds expected_time(std::span<const Pass> timeline, Seconds floor);

  /// `gaps` are those that no evidence can close.
  Estimate estimate(const Timed& work, Seconds floor, std::span<const Gap> gaps = {}, Seconds at_least = {});

 private:
  /// What is known of work whose time goes to some kernel classes.
  struct Standing {
    Evidence evidence;
    std::vector<Gap> gaps;
  };

  Platform m_platform;
  const Calibration* m_calibration;
  Tuning m_tuning;
  std::map<std::pair<Subject, std::vector<KernelClass>>, Standing> m_standings;
};

Timing time_of(const Job& job, const Calibration& calibration);

/// A whole request goes with the phase that takes most of it.
Subject subject_of(const Job& job, const Calibration& calibration);

/// A scope for each thing that a measurement of `job` says something about.
std::vector<Scope> covered_by(const Job& job, const Calibration& calibration);

Estimate estimate(const Job& job, const Calibration& calibration);

}  // namespace tierline
