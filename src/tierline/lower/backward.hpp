#pragma once

#include "tierline/lower/gradients.hpp"
#include "tierline/lower/plan.hpp"
#include "tierline/lower/recompute.hpp"

namespace tierline {

/// What `forward` saves lasts until the step ends, and `backward` has it as an input that it frees.
struct Passes {
  Program forward;
  Program backward;  ///< with what it runs again; it has no operators if nothing is wanted
};

Passes with_backward(Program forward, const Plan& plan, const Wanted& wanted, Keeping keeping);

/// What one run of the forward pass leaves for the backward pass.
Bytes saved_bytes(const Passes& passes, const Step& step);

}  // namespace tierline
