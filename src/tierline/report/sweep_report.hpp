#pragma once

#include "tierline/engine/launch.hpp"
#include "tierline/report/report.hpp"
#include "tierline/sweep/best.hpp"

namespace tierline {

/// How to repeat the simulation of a best point, and how to start it.
struct BestLines {
  std::string simulate;
  LaunchCommand launch;
};

struct SweepResult {
  Grid grid;
  PhaseKind focus = PhaseKind::decode;
  bool engine_was_named = true;
  std::string fixed_flags;  ///< as typed, but for those of the workload, the device and the engine
  std::vector<SweepPoint> points;
  Slo slo;
  std::vector<BestPoint> best;   ///< if there is an SLO
  std::vector<BestLines> lines;  ///< one for each of those
};

/// The report's listing keeps `result`.
Report sweep_report(const std::shared_ptr<const SweepResult>& result);

}  // namespace tierline
