#pragma once

#include "tierline/diagnose/diagnosis.hpp"
#include "tierline/diagnose/replay.hpp"
#include "tierline/profile/logs.hpp"

namespace tierline {

/// What one line of code has allocated.
struct MemoryHolder {
  std::string place;
  Bytes at_dump;
  Bytes at_peak;
};

/// What is reserved is allocated, awaiting its free, reusable, fragmented or a graph's.
struct AllocatorState {
  Bytes reserved;
  Bytes allocated;
  Bytes requested;  ///< of that, before rounding
  Bytes awaiting_free;
  Bytes reusable;          ///< in segments that are wholly free, which the driver can have back
  Bytes fragmented;        ///< free, in segments that a live block pins
  Bytes in_private_pools;  ///< free, but only for the graph whose pool it is
  Bytes largest_free;
  std::optional<Bytes> peak_allocated;  ///< over the recorded events
  std::optional<Bytes> peak_reserved;
  std::vector<MemoryHolder> holders;  ///< the largest first
  Replay replay;
};

AllocatorState state_of(const MemorySnapshot& snapshot);

Diagnosis diagnose(const MemorySnapshot& snapshot, const AllocatorState& state);
Diagnosis diagnose(const OutOfMemory& failure);

}  // namespace tierline
