#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tierline/core/units.hpp"

namespace tierline {

/// The allocator reuses a block only within one of these.
struct PoolKey {
  Count stream = 0;
  std::pair<Count, Count> graph;  ///< zeros, but for a private pool
  bool is_small = false;

  friend auto operator<=>(const PoolKey&, const PoolKey&) = default;
};

struct MemoryBlock {
  enum class State : std::uint8_t { free, allocated, awaiting_free };

  Count address = 0;
  Bytes size;
  Bytes requested;
  State state = State::free;
  std::uint32_t holder = 0;
};

/// What the allocator took from the driver in one piece.
struct MemorySegment {
  Count address = 0;
  Bytes size;
  PoolKey pool;
  bool is_expandable = false;
  std::vector<MemoryBlock> blocks;
};

struct MemoryEvent {
  enum class Action : std::uint8_t { allocate, free, reserve, release, fail };

  Action action = Action::allocate;
  std::uint32_t holder = 0;
  Count address = 0;  ///< of a failure, the bytes that the device had free
  Bytes size;         ///< as it was asked for
  Count stream = 0;
};

/// Of PyTorch's caching allocator, on the device where it has reserved most.
struct MemorySnapshot {
  std::vector<MemorySegment> segments;  ///< when it was dumped
  std::vector<MemoryEvent> events;      ///< the latest before that
  std::vector<std::string> holders;     ///< "model.py:12 forward"; the first stands for the unknown
  Count device = 0;
  std::optional<Bytes> max_split;
  bool has_other_settings = false;  ///< that change how it rounds or releases
};

}  // namespace tierline
