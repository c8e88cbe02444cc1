// What torch.cuda.memory._dump_snapshot() writes.
#include "tierline/profile/snapshot.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/io/pickle.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/profile/readers.hpp"

namespace tierline {
namespace {

constexpr const char* snapshot_remedy = "give it what torch.cuda.memory._dump_snapshot() writes";

class SnapshotReader {
 public:
  explicit SnapshotReader(const Pickle& pickle) : m_pickle(pickle), m_steps_left(4 * pickle.bytes) {}

  MemorySnapshot read(Warnings& warnings) && {
    // memory_snapshot() gives the segments alone.
    const PickleValue root = m_pickle.root;
    const PickleValue all = root.type == PickleValue::Type::list ? root : at(root, "segments");
    refuse_if(all.type != PickleValue::Type::list, "this pickle has no segments of memory", snapshot_remedy);
    std::map<Count, Bytes> reserved;
    for (const PickleValue segment : list(all))
      reserved[number(segment, "device")] += size(segment, "total_size");
    if (!reserved.empty())
      m_snapshot.device =
          std::ranges::max_element(reserved, {}, [](const auto& each) { return each.second; })->first;
    if (reserved.size() > 1) {
      warnings.push_back(
          fmt::format("The snapshot has memory on {} devices. This is device {}, which has most.",
                      reserved.size(), m_snapshot.device));
    }
    for (const PickleValue segment : list(all)) {
      if (number(segment, "device") == m_snapshot.device) add_segment(segment);
    }
    std::ranges::sort(m_snapshot.segments, {}, &MemorySegment::address);
    const auto traces = list(at(root, "device_traces"));
    if (m_snapshot.device >= 0 && m_snapshot.device < std::ssize(traces)) {
      for (const PickleValue event : list(traces[m_snapshot.device])) add_event(event);
    }
    read_settings(at(root, "allocator_settings"));
    return std::move(m_snapshot);
  }

 private:
  [[nodiscard]] PickleValue at(PickleValue record, std::string_view key) const {
    return entry_of(m_pickle, record, key);
  }
  [[nodiscard]] std::string_view text(PickleValue record, std::string_view key) const {
    return text_in(m_pickle, at(record, key));
  }
  [[nodiscard]] Count number(PickleValue record, std::string_view key) const {
    return count_in(m_pickle, at(record, key)).value_or(0);
  }

  /// Of an address too. The limit keeps their sums from overflowing.
  [[nodiscard]] Bytes size(PickleValue record, std::string_view key) const {
    const auto bytes = count_in(m_pickle, at(record, key));
    if (bytes && *bytes >= 0 && *bytes < Count{1} << 58U) return {*bytes};
    throw InputError(fmt::format("a record of the snapshot has no sound \"{}\"", key), snapshot_remedy);
  }

  /// Lists that share their elements could make a small file take for ever.
  std::span<const PickleValue> list(PickleValue value) {
    const auto elements = elements_of(m_pickle, value);
    m_steps_left -= std::ssize(elements);
    if (m_steps_left >= 0) return elements;
    throw InputError("the snapshot repeats its own parts far more than it is long", snapshot_remedy);
  }

  /// The innermost line of Python that is not PyTorch's own, or else its innermost.
  std::uint32_t holder_of(PickleValue frames) {
    const auto [known, is_new] = m_holder_of_frames.try_emplace(frames, 0);
    if (!is_new) return known->second;
    std::optional<PickleValue> chosen;
    for (const PickleValue frame : list(frames)) {
      const std::string_view file = text(frame, "filename");
      if (!file.ends_with(".py")) continue;
      const bool is_own = !mentions_any(file, {"/torch/", "\\torch\\"}) || mentions(file, "/optim/");
      if (!chosen || is_own) chosen = frame;
      if (is_own) break;
    }
    if (!chosen) return 0;
    constexpr std::size_t longest = 80;
    const std::string place =
        fmt::format("{}:{} {}", last_part_of(text(*chosen, "filename")).substr(0, longest),
                    number(*chosen, "line"), text(*chosen, "name").substr(0, longest));
    const auto [id, is_first] = m_holder_ids.try_emplace(place, m_snapshot.holders.size());
    if (is_first) m_snapshot.holders.push_back(place);
    return known->second = id->second;
  }

  /// The old layout has no addresses in blocks, and keeps their frames in a history.
  MemoryBlock block_of(PickleValue record, Count address) {
    using enum MemoryBlock::State;
    const std::string_view state = text(record, "state");
    MemoryBlock block{.address = address, .size = size(record, "size")};
    if (state == "inactive") return block;
    block.state = state == "active_allocated" ? allocated : awaiting_free;
    const Bytes requested{number(record, "requested_size")};
    block.requested = requested.value > 0 ? std::min(requested, block.size) : block.size;
    const auto history = elements_of(m_pickle, at(record, "history"));
    block.holder = holder_of(at(history.empty() ? record : history.front(), "frames"));
    return block;
  }

  void add_segment(PickleValue record) {
    MemorySegment segment{.address = size(record, "address").value,
                          .size = size(record, "total_size"),
                          .pool = {number(record, "stream"), {}, text(record, "segment_type") == "small"},
                          .is_expandable = number(record, "is_expandable") != 0};
    if (const auto id = list(at(record, "segment_pool_id")); id.size() == 2)
      segment.pool.graph = {count_in(m_pickle, id[0]).value_or(0), count_in(m_pickle, id[1]).value_or(0)};
    Bytes filled;
    for (const PickleValue block : list(at(record, "blocks")))
      filled += segment.blocks.emplace_back(block_of(block, (Bytes{segment.address} + filled).value)).size;
    if (filled != segment.size) {
      throw InputError(
          fmt::format("a segment of {} bytes has blocks of {} in all", segment.size.value, filled.value),
          snapshot_remedy);
    }
    m_snapshot.segments.push_back(std::move(segment));
  }

  /// A block can be used again only when its free is completed.
  void add_event(PickleValue record) {
    using enum MemoryEvent::Action;
    static const std::map<std::string_view, MemoryEvent::Action> actions{{"alloc", allocate},
                                                                         {"free_completed", free},
                                                                         {"segment_alloc", reserve},
                                                                         {"segment_map", reserve},
                                                                         {"segment_free", release},
                                                                         {"segment_unmap", release},
                                                                         {"oom", fail}};
    const auto action = actions.find(text(record, "action"));
    if (action == actions.end()) return;
    const bool has_holder = action->second == allocate || action->second == fail;
    m_snapshot.events.push_back({action->second, has_holder ? holder_of(at(record, "frames")) : 0,
                                 size(record, action->second == fail ? "device_free" : "addr").value,
                                 size(record, "size"), number(record, "stream")});
  }

  void read_settings(PickleValue settings) {
    if (const Count most = number(settings, "max_split_size"); most > 0) m_snapshot.max_split = Bytes{most};
    const auto is_set = [&](PickleValue value) { return number_in(m_pickle, value) > 0; };
    m_snapshot.has_other_settings =
        is_set(at(settings, "garbage_collection_threshold")) ||
        std::ranges::any_of(entries_of(m_pickle, at(settings, "roundup_power2_divisions")), is_set);
  }

  const Pickle& m_pickle;
  Count m_steps_left;
  MemorySnapshot m_snapshot{.holders = {"(no stack was recorded)"}};
  std::map<PickleValue, std::uint32_t> m_holder_of_frames;
  std::map<std::string, std::uint32_t> m_holder_ids;
};

}  // namespace

MemorySnapshot read_snapshot(ByteStream& bytes, Warnings& warnings) {
  const Pickle pickle = read_pickle(bytes);
  return within(bytes.name(), [&] { return SnapshotReader(pickle).read(warnings); });
}

}  // namespace tierline
