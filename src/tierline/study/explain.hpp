#pragma once

#include <optional>
#include <vector>

#include "tierline/study/advice.hpp"
#include "tierline/study/caveats.hpp"
#include "tierline/study/headroom.hpp"
#include "tierline/study/turning_points.hpp"
#include "tierline/study/working_sets.hpp"

namespace tierline {

/// Where a deployment's bytes go, what limits it, whether it fits, and what would help.
struct Explanation {
  Deployment deployment;
  PhaseKind focus = PhaseKind::decode;  ///< the phase that the verdict and the advice are about
  Evaluation evaluation;
  Estimates estimates;
  std::optional<Evaluation> achieved;  ///< at the rates that were measured on the device, if some were
  Capacity ideal;
  Growth growth;
  std::optional<Count> largest_batch;
  std::optional<Count> longest_input;
  std::vector<WorkingSet> working_sets;
  std::vector<TurningPoint> turning_points;
  std::vector<Advice> advice;
  Caveats caveats;
};

/// The focus defaults to decode, or to prefill if there is no decode.
Explanation explain(const Deployment& deployment, std::optional<PhaseKind> focus = {});

}  // namespace tierline
