#pragma once

#include <optional>
#include <vector>

#include "tierline/core/units.hpp"

/// What one instruction of a warp's 32 threads costs in global and in shared memory.
namespace tierline {

inline constexpr Count sector_bytes = 32;
inline constexpr Count cache_line_bytes = 128;
inline constexpr Count widest_access = 16;

/// Thread i takes `bytes` at `offset` + i x `stride` from an aligned base.
struct StridedAccess {
  Count bytes = 4;
  Count stride = 4;
  Count offset = 0;
};

/// Threads take a tensor's elements in turn, `vector` neighbours of the walk each.
struct TensorWalk {
  struct Axis {
    Count size = 1;
    Count stride = 1;  ///< in elements
  };

  std::vector<Axis> axes;  ///< the last is walked fastest
  Count element_bytes = 2;
  Count vector = 1;
  Count offset = 0;  ///< in bytes
};

/// Of one request; for a tensor, the mean over its first requests.
struct Coalescing {
  double sectors = 0;
  double lines = 0;
  double ideal_sectors = 0;  ///< if the same bytes lay together
  double useful_share = 0;   ///< of the sectors' bytes
};

Coalescing coalescing_of(const StridedAccess& access);
/// Throws InputError if a thread's elements are no neighbours in memory.
Coalescing coalescing_of(const TensorWalk& walk);

/// A thread's column becomes column ^ (row / `rows_alike` % `period`), in units of `unit` bytes.
struct Swizzle {
  Count unit = 4;
  Count rows_alike = 1;
  Count period = 32;
};

struct BankConflicts {
  Count ways = 1;        ///< the most turns that a phase takes
  Count wavefronts = 1;  ///< over all phases: wide accesses are served a part of the warp at a time
  Count ideal_wavefronts = 1;
  std::optional<Count> padding;  ///< the fewest bytes more in the stride that end the conflict
  std::optional<Swizzle> swizzle;
};

/// For a stride and an offset that are multiples of the bytes.
BankConflicts bank_conflicts_of(const StridedAccess& access);

}  // namespace tierline
