#include "tierline/cpu/working_sets.hpp"

#include <algorithm>
#include <cmath>

namespace tierline::cpu {

WorkingSet beyond_caches(std::span<const Cache> caches, Bytes budget) {
  constexpr Bytes gibibyte{Count{1} << 30U};
  Bytes held;
  for (const Cache& cache : caches) held += cache.total;  // a level need not repeat what is in the one inside
  const Bytes enough = caches.empty() ? gibibyte : held * 4;
  // A guest may be told of less cache than it has, and some caches keep a part of a stream that is too long.
  const Bytes ample = std::max(enough, std::clamp(held * 8, scaled(gibibyte, 0.25), gibibyte));
  return {std::min(ample, budget), budget < enough};
}

WorkingSet within_cache(std::span<const Cache> caches, std::size_t level, Count threads) {
  const Bytes share{caches[level].total.value / threads};
  if (level == 0) return {scaled(share, 0.5)};
  const Bytes inside{caches[level - 1].total.value / threads};
  const Bytes midway = scaled(inside, std::sqrt(share / inside));
  // On a chip with many cores, their L2s can hold more than the L3.
  const Bytes least = inside + scaled(std::min(share, inside), 0.5);
  return {std::max(midway, least), share < inside * 2};
}

}  // namespace tierline::cpu
