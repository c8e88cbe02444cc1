#pragma once

#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "tierline/profile/snapshot.hpp"

namespace tierline {

/// To the multiple in which the allocator hands out memory.
Bytes rounded_request(Bytes request);
bool is_small_request(Bytes request);

/// Of the pages that an expandable segment maps, in a block at `offset`.
Bytes whole_pages_in(const PoolKey& pool, Count offset, Bytes size);

/// A model of PyTorch's caching allocator, on a device that never runs out.
class CachingAllocator {
 public:
  struct Settings {
    std::optional<Bytes> max_split;
    bool is_expandable = false;
  };
  /// The address of a block's segment, and its offset in that.
  using Place = std::pair<Count, Count>;

  explicit CachingAllocator(const Settings& settings) : m_settings(settings) {}

  /// As it already stands. Not for expandable segments.
  void adopt(const MemorySegment& segment);

  /// A new segment goes to `address`, if that is given and free: the order of addresses breaks ties.
  Place allocate(PoolKey pool, Bytes request, std::optional<Count> address = {});
  void free(Place place);
  void empty_cache();

  [[nodiscard]] Bytes reserved() const { return m_reserved; }
  [[nodiscard]] Bytes allocated() const { return m_allocated; }
  /// What it could not give back to the driver, even in need.
  [[nodiscard]] Bytes pinned() const { return m_reserved - m_releasable; }

 private:
  struct Block {
    Bytes size;
    bool is_free = true;
  };
  struct Span {
    Bytes size;
    PoolKey pool;
  };

  [[nodiscard]] Bytes releasable_in(Place place, Bytes size) const;
  void list_free(Place place, Bytes size);
  void unlist(Place place);
  [[nodiscard]] std::optional<Place> best_fit(const PoolKey& pool, Bytes size) const;
  Place add_segment(const PoolKey& pool, Bytes size, std::optional<Count> address);
  Place expand(const PoolKey& pool, Bytes size);
  Place merge_and_list(Place place);

  Settings m_settings;
  std::map<Count, Span> m_segments;
  std::map<PoolKey, Count> m_expandable;  ///< the one segment of each pool
  std::map<Place, Block> m_blocks;
  std::set<std::tuple<PoolKey, Bytes, Place>> m_free;
  Count m_unused_address = Count{1} << 59U;
  Bytes m_reserved;
  Bytes m_allocated;
  Bytes m_releasable;
};

}  // namespace tierline
