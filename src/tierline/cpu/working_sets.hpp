#pragma once

#include <optional>
#include <span>

#include "tierline/cpu/topology.hpp"

/// How large a working set must be to measure one level and no other.
namespace tierline::cpu {

struct WorkingSet {
  Bytes size;
  bool is_affected_by_cache = false;
};

/// For all threads together: four times their caches, unless `budget` is less.
WorkingSet beyond_caches(std::span<const Cache> caches, Bytes budget);

/// For each thread: half of its share of the first cache, or midway on a log scale between its shares of this
/// cache and of the one inside.
WorkingSet within_cache(std::span<const Cache> caches, std::size_t level, Count threads);

}  // namespace tierline::cpu
