#pragma once

#include <span>

#include "tierline/serve/serving.hpp"
#include "tierline/sweep/points.hpp"

namespace tierline {

/// A point, simulated with as many clients as its batch.
struct SimulatedPoint {
  std::size_t point = 0;
  ServingQuestion question;
  Summary summary;
  std::optional<Estimate> duration;
  Workload longest;  ///< for which its engine was started
  TokenRate per_device;
  std::optional<Amount> cost;
};

/// Among the points of one input and output.
struct BestPoint {
  std::optional<SimulatedPoint> found;
  Count simulations = 0;
  bool is_exhaustive = true;  ///< otherwise the search ended with deployments untried that might be better
  /// Where a few devices are swept: the best of each, in their order.
  std::vector<std::optional<SimulatedPoint>> by_device;
};

/// For each input and output, the point that meets the SLO in simulation at the least cost; without prices,
/// with the most tokens/s for a device. `spread` is that of the simulated lengths.
std::vector<BestPoint> best_points(std::span<const SweepPoint> points, const Grid& grid, const Slo& slo,
                                   double spread, const Progress& progress = ignore_progress);

}  // namespace tierline
