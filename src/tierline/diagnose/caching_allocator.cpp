// The sizes and rules are those of c10/cuda/CUDACachingAllocator.cpp.
#include "tierline/diagnose/caching_allocator.hpp"

#include <algorithm>
#include <vector>

namespace tierline {
namespace {

constexpr Bytes least_block{512};
constexpr Bytes largest_small{Count{1} << 20U};
constexpr Bytes small_segment{2 * largest_small.value};
constexpr Bytes large_segment{20 * largest_small.value};
/// From here on, a request gets a segment of its own size.
constexpr Bytes least_lone{10 * largest_small.value};

Bytes rounded_to(Bytes size, Bytes unit) { return unit * ceil_div(size.value, unit.value); }

/// Also what an expandable segment maps at a time.
Bytes usual_segment(const PoolKey& pool) { return pool.is_small ? small_segment : large_segment; }

}  // namespace

Bytes rounded_request(Bytes request) { return std::max(rounded_to(request, least_block), least_block); }

bool is_small_request(Bytes request) { return rounded_request(request) <= largest_small; }

Bytes whole_pages_in(const PoolKey& pool, Count offset, Bytes size) {
  const Bytes page = usual_segment(pool);
  return page * std::max<Count>(((offset + size.value) / page.value) - ceil_div(offset, page.value), 0);
}

/// Whole segments, or the whole pages of an expandable one. A private pool keeps its own.
Bytes CachingAllocator::releasable_in(Place place, Bytes size) const {
  const Span& segment = m_segments.at(place.first);
  if (segment.pool.graph != PoolKey{}.graph) return {};
  if (!m_settings.is_expandable) return size == segment.size ? size : Bytes{};
  return whole_pages_in(segment.pool, place.second, size);
}

void CachingAllocator::list_free(Place place, Bytes size) {
  m_blocks[place] = {size};
  m_free.emplace(m_segments.at(place.first).pool, size, place);
  m_releasable += releasable_in(place, size);
}

void CachingAllocator::unlist(Place place) {
  const Bytes size = m_blocks.at(place).size;
  m_free.erase({m_segments.at(place.first).pool, size, place});
  m_releasable = m_releasable - releasable_in(place, size);
}

void CachingAllocator::adopt(const MemorySegment& segment) {
  m_segments[segment.address] = {segment.size, segment.pool};
  m_reserved += segment.size;
  for (const MemoryBlock& block : segment.blocks) {
    const Place place{segment.address, block.address - segment.address};
    if (block.state == MemoryBlock::State::free) {
      list_free(place, block.size);
    } else {
      m_blocks[place] = {block.size, false};
      m_allocated += block.size;
    }
  }
}

/// A block of the largest size that may be split is kept for requests of nearly its own.
std::optional<CachingAllocator::Place> CachingAllocator::best_fit(const PoolKey& pool, Bytes size) const {
  const auto found = m_free.lower_bound({pool, size, Place{}});
  if (found == m_free.end() || std::get<PoolKey>(*found) != pool) return std::nullopt;
  if (const auto most = m_settings.max_split;
      most && std::get<Bytes>(*found) >= (size < *most ? *most : size + large_segment))
    return std::nullopt;
  return std::get<Place>(*found);
}

CachingAllocator::Place CachingAllocator::add_segment(const PoolKey& pool, Bytes size,
                                                      std::optional<Count> address) {
  const Bytes whole = size < least_lone ? usual_segment(pool) : rounded_to(size, small_segment);
  const Count start = address && !m_segments.contains(*address) ? *address : m_unused_address++;
  adopt({start, whole, pool, false, {{start, whole}}});
  return {start, 0};
}

CachingAllocator::Place CachingAllocator::expand(const PoolKey& pool, Bytes size) {
  const Count start = m_expandable.try_emplace(pool, m_unused_address++).first->second;
  Span& segment = m_segments.try_emplace(start, Span{{}, pool}).first->second;
  const Place end{start, segment.size.value};
  const Block last = segment.size.value > 0 ? std::prev(m_blocks.lower_bound(end))->second : Block{};
  const Bytes more = rounded_to(size - (last.is_free ? last.size : Bytes{}), usual_segment(pool));
  segment.size += more;
  m_reserved += more;
  m_blocks[end] = {more};
  return merge_and_list(end);
}

CachingAllocator::Place CachingAllocator::allocate(PoolKey pool, Bytes request,
                                                   std::optional<Count> address) {
  const Bytes size = rounded_request(request);
  pool.is_small = is_small_request(request);
  auto place = best_fit(pool, size);
  if (!place) place = m_settings.is_expandable ? expand(pool, size) : add_segment(pool, size, address);
  unlist(*place);
  Block& block = m_blocks.at(*place);
  block.is_free = false;
  const Bytes rest = block.size - size;
  const bool splits = pool.is_small || m_settings.is_expandable
                          ? rest >= least_block
                          : rest > largest_small && size < m_settings.max_split.value_or(Bytes{max_count});
  if (splits) {
    block.size = size;
    list_free({place->first, place->second + size.value}, rest);
  }
  m_allocated += block.size;
  return *place;
}

CachingAllocator::Place CachingAllocator::merge_and_list(Place place) {
  Bytes size = m_blocks.at(place).size;
  const auto is_free_neighbour = [&](auto block) {
    return block != m_blocks.end() && block->first.first == place.first && block->second.is_free;
  };
  const auto own = m_blocks.find(place);
  if (const auto next = std::next(own); is_free_neighbour(next)) {
    unlist(next->first);
    size += next->second.size;
    m_blocks.erase(next);
  }
  if (const auto before = own == m_blocks.begin() ? m_blocks.end() : std::prev(own);
      is_free_neighbour(before)) {
    unlist(before->first);
    size += before->second.size;
    place = before->first;
    m_blocks.erase(own);
  }
  list_free(place, size);
  return place;
}

void CachingAllocator::free(Place place) {
  m_allocated = m_allocated - m_blocks.at(place).size;
  merge_and_list(place);
}

// The pages of an expandable segment stay mapped here, which leaves pinned() as it would be.
void CachingAllocator::empty_cache() {
  if (m_settings.is_expandable || m_releasable.value == 0) return;
  std::vector<Place> unused;
  for (const auto& [pool, size, place] : m_free) {
    if (releasable_in(place, size).value > 0) unused.push_back(place);
  }
  for (const Place& place : unused) {
    unlist(place);
    m_reserved = m_reserved - m_blocks.extract(place).mapped().size;
    m_segments.erase(place.first);
  }
}

}  // namespace tierline
