#pragma once

#include <span>

#include "tierline/cpu/topology.hpp"

/// How large a working set must be to measure one level and no other.
namespace tierline::cpu {

struct WorkingSet {
  Bytes size;
  bool is_affected_by_cache = false;
};

/// For all threads together: eight times their caches within 256 MiB to 1 GiB, and at least four times. A
/// `budget` under four times leaves it affected by them.
WorkingSet beyond_caches(std::span<const Cache> caches, Bytes budget);

/// For each thread: half of its share of the first cache, or midway on a log scale between its shares of this
/// cache and of the one inside.
WorkingSet within_cache(std::span<const Cache> caches, std::size_t level, Count threads);

}  // namespace tierline::cpu
