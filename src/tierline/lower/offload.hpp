#pragma once

#include "tierline/lower/plan.hpp"

namespace tierline {

/// Marks the tensors that the host keeps and the operators that it runs. No block may have layers on both
/// sides of one of the plan's borders.
void offload(Program& program, const Plan& plan);

}  // namespace tierline
