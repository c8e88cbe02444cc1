#pragma once

#include "tierline/reconcile/comparison.hpp"

/// Each adds what one kind of file has to say, and throws InputError if it is about something else.
namespace tierline {

void compare(Compared& result, const LlamaBench& bench, const Claim& claim);
void compare(Compared& result, const ServingRuns& all, const Claim& claim);
/// Its operators must have been taken for kernels, if it has none.
void compare(Compared& result, const DeviceTrace& trace, Tool tool, const Claim& claim);
/// It must have its launches in order.
void compare(Compared& result, const KernelProfile& profile, const Claim& claim);

}  // namespace tierline
