#pragma once

#include "tierline/diagnose/allocator_state.hpp"
#include "tierline/diagnose/diagnosis.hpp"
#include "tierline/profile/logs.hpp"

namespace tierline {

Diagnosis diagnose(const MemorySnapshot& snapshot, const AllocatorState& state);
Diagnosis diagnose(const OutOfMemory& failure);

}  // namespace tierline
