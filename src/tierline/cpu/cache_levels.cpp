#include "tierline/cpu/cache_levels.hpp"

#include <algorithm>
#include <array>

#include "tierline/measure/curve_fits.hpp"

namespace tierline::cpu {
namespace {

constexpr std::array cache_resources{Resource::sram, Resource::l2, Resource::llc};

/// Latency at least doubles from one level to the next. It takes smaller steps where a TLB runs out, and one
/// more far beyond the caches, as the page tables stop fitting in them.
std::vector<FoundCache> find_by_latency(std::vector<Reading> points, std::span<const Cache> reported) {
  if (!reported.empty())
    std::erase_if(points, [&](const Reading& point) { return point.size > reported.back().size * 2; });
  return find_caches(points, {1.8});
}

/// Where the system reports none, the last cache is taken to be shared and the others private.
std::vector<Cache> as_caches(std::span<const FoundCache> found, Count threads) {
  std::vector<Cache> caches;
  for (const FoundCache& cache : found) caches.push_back({cache.size, cache.size * threads});
  if (caches.size() > 1) caches.back().total = caches.back().size;
  return caches;
}

}  // namespace

CacheLevels cache_levels(std::span<const Cache> reported, Count threads, const Curve& reads,
                         const Curve& latencies) {
  const std::vector<FoundCache> by_latency = find_by_latency(latencies.points, reported);
  CacheLevels result{.usable = reported.empty() ? as_caches(by_latency, threads)
                                                : std::vector(reported.begin(), reported.end())};
  std::vector<Bytes> sizes(result.usable.size());
  std::ranges::transform(result.usable, sizes.begin(), &Cache::size);
  const auto chased = match_caches(by_latency, sizes);
  const auto streamed = match_caches(find_caches(reads.points), sizes);
  for (std::size_t i = 0; i < std::min(sizes.size(), cache_resources.size()); ++i) {
    Level& level = result.levels.emplace_back(Level{cache_resources[i], "L" + std::to_string(i + 1)});
    if (!reported.empty()) {
      level.capacity = reported[i].total;
      level.reported_size = reported[i].size;
    }
    if (const auto& found = chased[i]) {
      level.size_by_latency = found->size;
      level.latency = found->typical;
    }
    if (const auto& found = streamed[i]) {
      level.size_by_bandwidth = found->size;
      // A guest may get only a part of the last cache.
      if (i > 0 && i + 1 == sizes.size())
        result.usable[i].total = scaled(result.usable[i].total, std::min(found->size / sizes[i], 1.0));
    }
  }
  return result;
}

}  // namespace tierline::cpu
