#include "tierline/diagnose/replay.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/diagnose/caching_allocator.hpp"

namespace tierline {
namespace {

using Action = MemoryEvent::Action;
using SegmentsByAddress = std::map<Count, MemorySegment>;

template <class Segments>
auto* segment_around(Segments& segments, Count address) {
  const auto later = segments.upper_bound(address);
  auto* segment = later == segments.begin() ? nullptr : &std::prev(later)->second;
  return segment != nullptr && address < segment->address + segment->size.value ? segment : nullptr;
}

/// Fills the holes between its blocks. In the large pool, a hole too small to have been split off was part of
/// the block before it. False if blocks overlap.
bool fill_with_free_blocks(MemorySegment& segment) {
  std::vector<MemoryBlock> blocks;
  Count reached = segment.address;
  const auto fill_to = [&](Count address) {
    const Bytes hole{address - reached};
    if (hole.value > 0 && !blocks.empty() && !segment.pool.is_small && is_small_request(hole)) {
      blocks.back().size += hole;
    } else if (hole.value > 0) {
      blocks.push_back({reached, hole});
    }
    return hole.value >= 0;
  };
  for (const MemoryBlock& block : segment.blocks) {
    if (!fill_to(block.address)) return false;
    blocks.push_back(block);
    reached = block.address + block.size.value;
  }
  const bool is_sound = fill_to(segment.address + segment.size.value);
  segment.blocks = std::move(blocks);
  return is_sound;
}

/// Nothing if the events and the segments contradict each other.
std::optional<SegmentsByAddress> before_events(const MemorySnapshot& snapshot) {
  SegmentsByAddress segments;
  std::map<Count, MemoryBlock> live;
  for (const MemorySegment& segment : snapshot.segments) {
    segments[segment.address] = {segment.address, segment.size, segment.pool};
    for (const MemoryBlock& block : segment.blocks) {
      if (block.state != MemoryBlock::State::free) live[block.address] = block;
    }
  }
  for (const auto& [action, holder, address, size, stream] : std::views::reverse(snapshot.events)) {
    if (action == Action::allocate) live.erase(address);
    if (action == Action::free)
      live[address] = {address, rounded_request(size), size, MemoryBlock::State::allocated};
    if (action == Action::reserve) segments.erase(address);
    if (action == Action::release)
      segments[address] = {address, size, {stream, {}, is_small_request({size.value / 2})}};
  }
  for (const auto& [address, block] : live) {
    MemorySegment* segment = segment_around(segments, address);
    if (segment == nullptr || block.size.value == 0) return std::nullopt;
    segment->blocks.push_back(block);
  }
  if (!std::ranges::all_of(std::views::values(segments), fill_with_free_blocks)) return std::nullopt;
  return segments;
}

class Replayer {
 public:
  Replayer(const MemorySnapshot& snapshot, const SegmentsByAddress& start,
           const CachingAllocator::Settings& settings)
      : m_allocator(settings) {
    for (const MemorySegment& segment : snapshot.segments)
      m_final[segment.address] = {segment.address, segment.size, segment.pool};
    for (const auto& [address, segment] : start) {
      if (!settings.is_expandable) m_allocator.adopt(segment);
      for (const MemoryBlock& block : segment.blocks) {
        if (block.state == MemoryBlock::State::free) continue;
        m_places[block.address] = settings.is_expandable
                                      ? m_allocator.allocate(segment.pool, block.requested)
                                      : CachingAllocator::Place{address, block.address - address};
      }
    }
    note_peaks();
    for (const MemoryEvent& event : snapshot.events) apply(event);
  }

  [[nodiscard]] Replayed outcome(std::string setting) const {
    return {std::move(setting), m_peak_reserved, m_peak_pinned, m_allocator.reserved()};
  }
  [[nodiscard]] Bytes pinned() const { return m_allocator.pinned(); }
  [[nodiscard]] Count at_same_address() const { return m_at_same_address; }

 private:
  void note_peaks() {
    m_peak_reserved = std::max(m_peak_reserved, m_allocator.reserved());
    m_peak_pinned = std::max(m_peak_pinned, m_allocator.pinned());
  }

  /// An event names its stream, and its address tells whether it was in a private pool.
  void apply(const MemoryEvent& event) {
    if (event.action == Action::reserve) m_new_segment = event.address;
    if (event.action == Action::release) m_allocator.empty_cache();
    if (event.action == Action::free) {
      if (const auto place = m_places.extract(event.address)) m_allocator.free(place.mapped());
    }
    if (event.action != Action::allocate) return;
    const MemorySegment* segment = segment_around(m_final, event.address);
    const auto place = m_places[event.address] =
        m_allocator.allocate({event.stream, segment != nullptr ? segment->pool.graph : PoolKey{}.graph},
                             event.size, std::exchange(m_new_segment, {}));
    m_at_same_address += place.first + place.second == event.address ? 1 : 0;
    note_peaks();
  }

  CachingAllocator m_allocator;
  SegmentsByAddress m_final;
  std::map<Count, CachingAllocator::Place> m_places;  ///< by the address in the real run
  std::optional<Count> m_new_segment;
  Bytes m_peak_reserved;
  Bytes m_peak_pinned;
  Count m_at_same_address = 0;
};

}  // namespace

Replay replay(const MemorySnapshot& snapshot) {
  Replay result{.allocations = std::ranges::count(snapshot.events, Action::allocate, &MemoryEvent::action)};
  const auto stop = [&](std::string obstacle) {
    result.obstacle = std::move(obstacle);
    return result;
  };
  if (result.allocations == 0) return stop("the snapshot has no history of allocations");
  if (std::ranges::any_of(snapshot.segments, &MemorySegment::is_expandable))
    return stop("its segments are expandable already");
  if (snapshot.has_other_settings)
    return stop("the model has neither roundup_power2_divisions nor garbage collection");
  const auto start = before_events(snapshot);
  if (!start) return stop("its events contradict its segments");

  const Replayer own(snapshot, *start, {snapshot.max_split});
  Replayed outcome = own.outcome("as recorded");
  result.at_same_address = own.at_same_address();
  Bytes reserved;
  for (const MemorySegment& segment : snapshot.segments) reserved += segment.size;
  if (outcome.final_reserved != reserved) {
    return stop(fmt::format("the model ends with {} bytes reserved, and the snapshot with {}",
                            display(outcome.final_reserved.value), display(reserved.value)));
  }
  result.outcomes = {outcome,
                     Replayer(snapshot, *start, {.is_expandable = true}).outcome("expandable_segments:True")};
  for (const Count mib : {128, 512}) {
    result.outcomes.push_back(
        Replayer(snapshot, *start, {Bytes{mib << 20U}}).outcome(fmt::format("max_split_size_mb:{}", mib)));
  }
  outcome.setting = "empty_cache() at the end";
  outcome.final_reserved = own.pinned();
  result.outcomes.push_back(outcome);
  return result;
}

}  // namespace tierline
