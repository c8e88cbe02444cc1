#include "tierline/diagnose/allocator_state.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <span>

#include "tierline/diagnose/caching_allocator.hpp"

namespace tierline {
namespace {

/// Of an expandable segment, the whole pages in a free block can be unmapped.
Bytes reusable_in(const MemorySegment& segment, const MemoryBlock& block) {
  if (block.size == segment.size) return block.size;
  if (!segment.is_expandable) return {};
  return whole_pages_in(segment.pool, block.address - segment.address, block.size);
}

void add_blocks(AllocatorState& state, const MemorySnapshot& snapshot) {
  using enum MemoryBlock::State;
  for (const MemorySegment& segment : snapshot.segments) {
    state.reserved += segment.size;
    for (const MemoryBlock& block : segment.blocks) {
      if (block.state == awaiting_free) state.awaiting_free += block.size;
      if (block.state == allocated) {
        state.allocated += block.size;
        state.requested += block.requested;
        state.holders[block.holder].at_dump += block.size;
      }
      if (block.state != free) continue;
      if (segment.pool.graph != PoolKey{}.graph) {
        state.in_private_pools += block.size;
        continue;
      }
      state.largest_free = std::max(state.largest_free, block.size);
      state.reusable += reusable_in(segment, block);
      state.fragmented += block.size - reusable_in(segment, block);
    }
  }
}

/// Goes back through the events from the dump, as far as `first`.
struct Rewind {
  std::map<Count, std::pair<Bytes, std::uint32_t>> live;  ///< sizes and holders, by address
  Bytes allocated;
  Bytes reserved;
  Bytes peak_allocated;
  Bytes peak_reserved;
  std::size_t peak_after = 0;  ///< so many events
};

Rewind rewind_to(const MemorySnapshot& snapshot, std::size_t first) {
  using enum MemoryEvent::Action;
  Rewind state{.peak_after = snapshot.events.size()};
  for (const MemorySegment& segment : snapshot.segments) {
    state.reserved += segment.size;
    for (const MemoryBlock& block : segment.blocks) {
      if (block.state == MemoryBlock::State::free) continue;
      state.live[block.address] = {block.size, block.holder};
      state.allocated += block.size;
    }
  }
  state.peak_allocated = state.allocated;
  state.peak_reserved = state.reserved;
  for (std::size_t place = snapshot.events.size(); place-- > first;) {
    const MemoryEvent& event = snapshot.events[place];
    if (event.action == reserve) state.reserved = state.reserved - event.size;
    if (event.action == release) state.reserved += event.size;
    if (event.action == allocate) {
      if (const auto block = state.live.extract(event.address))
        state.allocated = state.allocated - block.mapped().first;
    } else if (event.action == free &&
               state.live.try_emplace(event.address, rounded_request(event.size), 0).second) {
      state.allocated += rounded_request(event.size);
    }
    state.peak_reserved = std::max(state.peak_reserved, state.reserved);
    if (state.allocated <= state.peak_allocated) continue;
    state.peak_allocated = state.allocated;
    state.peak_after = place;
  }
  return state;
}

/// A block's holder is known from the event that allocated it, if that was recorded.
void add_peak(AllocatorState& state, const MemorySnapshot& snapshot) {
  const Rewind all = rewind_to(snapshot, 0);
  state.peak_allocated = all.peak_allocated;
  state.peak_reserved = all.peak_reserved;
  auto live = rewind_to(snapshot, all.peak_after).live;
  for (const MemoryEvent& event : std::span(snapshot.events).first(all.peak_after)) {
    const auto block = live.find(event.address);
    if (event.action == MemoryEvent::Action::allocate && block != live.end())
      block->second.second = event.holder;
  }
  for (const auto& [size, holder] : std::views::values(live)) state.holders[holder].at_peak += size;
}

}  // namespace

AllocatorState state_of(const MemorySnapshot& snapshot) {
  AllocatorState state{.replay = replay(snapshot)};
  for (const std::string& place : snapshot.holders) state.holders.push_back({place});
  add_blocks(state, snapshot);
  if (state.replay.allocations > 0) add_peak(state, snapshot);
  const auto most = [](const MemoryHolder& holder) { return std::max(holder.at_dump, holder.at_peak); };
  std::erase_if(state.holders, [&](const MemoryHolder& holder) { return most(holder).value == 0; });
  std::ranges::stable_sort(state.holders, std::greater{}, most);
  return state;
}

PastMemory memory_after(const MemorySnapshot& snapshot, std::size_t events) {
  const Rewind then = rewind_to(snapshot, events);
  return {then.allocated, then.reserved};
}

}  // namespace tierline
