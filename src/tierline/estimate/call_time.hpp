#pragma once

#include "tierline/estimate/calls.hpp"
#include "tierline/estimate/chip.hpp"
#include "tierline/estimate/constants.hpp"

namespace tierline {

struct CallTime {
  Seconds busy;
  Seconds latency;  ///< what does not grow with the work
};

/// Of one of the call's `times`. docs/estimates.md has the formulas.
CallTime time_of(const Call& call, const Chip& chip, const Constants& constants);

/// The share of a pipeline's overlap that is lost.
double stall_of(const StepCall& step, double stages, const Constants& constants);

/// What the host adds to a step whose kernels take `device`.
Seconds host_time(const StepCall& step, Seconds device, const Chip& chip, const Constants& constants);

/// Two activities at once: the longer, and part of the shorter, which shows most when they are equal.
Seconds overlapped(Seconds a, Seconds b, double exposed);

}  // namespace tierline
