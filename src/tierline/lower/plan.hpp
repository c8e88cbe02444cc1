#pragma once

#include "tierline/lower/numerics.hpp"
#include "tierline/program/operators.hpp"

namespace tierline {

/// The choices that turn a Model into a Program.
struct Plan {
  Numerics numerics;
  Count tensor_parallel = 1;
  Fusion fusion = Fusion::full;
  AttentionKernel attention = AttentionKernel::flash;
  Routing routing;
};

}  // namespace tierline
