#pragma once

#include <vector>

#include "tierline/cpu/topology.hpp"
#include "tierline/measure/survey.hpp"

namespace tierline::cpu {

struct CacheLevels {
  std::vector<Level> levels;  ///< up to L3, with their sizes and latencies
  std::vector<Cache> usable;  ///< what working sets should be sized by
};

/// Sets the caches that one thread's curves show beside those that the system reports for `threads`.
CacheLevels cache_levels(std::span<const Cache> reported, Count threads, const Curve& reads,
                         const Curve& latencies);

}  // namespace tierline::cpu
