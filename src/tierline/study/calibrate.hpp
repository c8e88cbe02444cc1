#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tierline/estimate/fitting.hpp"
#include "tierline/study/evaluation.hpp"

namespace tierline {

/// One phase of a fixed batch, and how long it took.
struct MeasuredRun {
  std::string place;  ///< for messages
  Deployment deployment;
  PhaseKind phase = PhaseKind::request;
  Seconds time;
};

/// Fine-tunes and later versions of one model are the same work, and have the same shape.
std::string shape_of(const Model& model);

Observation observation_of(const MeasuredRun& run, std::string source);

/// What the constants made of one run.
struct CheckedRun {
  MeasuredRun run;
  Seconds floor;
  Seconds before;
  std::vector<std::string> suspicions;  ///< signs that the row does not say what was run
  Seconds fitted;
  /// From a fit without it. Empty if its platform has no runs but it and its repeats.
  std::optional<Seconds> left_out;
};

/// The runs of one engine on one device, which are fitted together.
struct CalibratedPlatform {
  std::string device;
  Scope era;
  Count runs = 0;
  Count constants = 0;  ///< that were fitted
  Count allowed = 0;    ///< by the number of runs
  Count candidates = 0;
  bool has_range = false;  ///< there were runs enough to replace the built-in ranges
};

struct Calibrated {
  Calibration layer;
  std::vector<CheckedRun> runs;
  std::vector<CalibratedPlatform> platforms;
};

inline constexpr Count runs_for_each_constant = 3;
inline constexpr Count least_runs_for_range = 10;
inline constexpr Count least_models_for_range = 3;

/// Fits factors on the built-in constants. `source` names the runs in the result. Throws InputError for a run
/// whose time cannot be right.
Calibrated calibrate(const std::vector<MeasuredRun>& runs, const std::string& source);

}  // namespace tierline
