#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tierline/profile/snapshot.hpp"

namespace tierline {

/// What the model of the allocator makes of a snapshot's events under one setting.
struct Replayed {
  std::string setting;  ///< as PYTORCH_CUDA_ALLOC_CONF has it
  Bytes peak_reserved;
  Bytes peak_pinned;  ///< the least capacity with which no allocation would fail
  Bytes final_reserved;
};

struct Replay {
  /// The snapshot's own settings first. Empty unless that gives the snapshot's own reserved bytes.
  std::vector<Replayed> outcomes;
  std::string obstacle;  ///< why it is empty
  Count allocations = 0;
  Count at_same_address = 0;
};

/// The events may start in the middle of a run, so it first undoes them to find how things stood.
Replay replay(const MemorySnapshot& snapshot);

}  // namespace tierline
