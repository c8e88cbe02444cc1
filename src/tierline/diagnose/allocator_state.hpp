#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tierline/diagnose/replay.hpp"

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

/// What was allocated and reserved after so many of a snapshot's events.
struct PastMemory {
  Bytes allocated;
  Bytes reserved;
};
PastMemory memory_after(const MemorySnapshot& snapshot, std::size_t events);

}  // namespace tierline
