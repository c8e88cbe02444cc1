#pragma once

#include "tierline/engine/profile.hpp"
#include "tierline/lower/plan.hpp"

namespace tierline {

/// The largest step that an engine prepares for.
struct StepLimits {
  Count tokens = 1;
  Count sequences = 1;
  Count context = 1;  ///< of one sequence
};

/// What an engine sets aside for the activations of `program`, with its workspaces.
Bytes engine_activations(const EngineProfile& profile, const Paging& paging, const Program& program,
                         const Plan& plan, const StepLimits& limits);

}  // namespace tierline
