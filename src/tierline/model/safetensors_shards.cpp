#include "tierline/model/safetensors_shards.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

constexpr std::string_view shard_suffix = ".safetensors";
constexpr const char* lone_shard = "model.safetensors";
constexpr const char* shard_index = "model.safetensors.index.json";

/// Names are kept as hashes, never zero. A million of them collide in one checkpoint in 30 million.
std::size_t tensor_hash(std::string_view name) {
  return std::max<std::size_t>(std::hash<std::string_view>()(name), 1);
}

/// A flat table, since the nodes of std::unordered_set would cost a quarter of the time on 90,000 tensors.
class TensorHashes {
 public:
  explicit TensorHashes(std::size_t expected) : m_slots(std::bit_ceil((2 * expected) + 2)) {}

  /// False if it was there already.
  bool insert(std::size_t hash) {
    if (2 * (m_size + 1) > std::ssize(m_slots)) {
      for (const std::size_t old : std::exchange(m_slots, std::vector<std::size_t>(2 * m_slots.size()))) {
        if (old != 0) m_slots[slot_of(old)] = old;
      }
    }
    if (std::exchange(m_slots[slot_of(hash)], hash) != 0) return false;
    ++m_size;
    return true;
  }
  [[nodiscard]] bool contains(std::size_t hash) const { return m_slots[slot_of(hash)] != 0; }
  [[nodiscard]] Count size() const { return m_size; }

 private:
  [[nodiscard]] std::size_t slot_of(std::size_t hash) const {
    const std::size_t mask = m_slots.size() - 1;
    std::size_t slot = hash & mask;
    while (m_slots[slot] != 0 && m_slots[slot] != hash) slot = (slot + 1) & mask;
    return slot;
  }

  std::vector<std::size_t> m_slots;
  Count m_size = 0;
};

using ShardNames = std::set<std::string>;

struct ShardSet {
  ShardNames files;
  std::vector<std::size_t> promised;  ///< the tensors that the index lists, if there is one
};

ShardSet indexed_shards(const ByteSource& index) {
  ShardSet shards;
  std::string last;
  read_safetensors_index(index, [&](std::string_view tensor, std::string_view file) {
    shards.promised.push_back(tensor_hash(tensor));
    if (file == last && !last.empty()) return;
    last = file;
    if (!shards.files.insert(last).second) return;
    if (file.empty() || file.starts_with('/') || ("/" + last + "/").find("/../") != std::string::npos) {
      throw InputError(fmt::format("weight_map: {} is not a file in the folder", in_quotes(file)),
                       "download the index again");
    }
  });
  return shards;
}

/// "model-00002-of-00003.safetensors" implies two siblings. Returns the first that `files` lacks. `checked`
/// holds the sets that have been looked at.
std::optional<std::string> absent_sibling(std::string_view file, const ShardNames& files,
                                          ShardNames& checked) {
  const std::size_t of = file.rfind("-of-");
  if (of == std::string_view::npos) return std::nullopt;
  const std::size_t start = file.substr(0, of).find_last_not_of("0123456789") + 1;
  const auto total = whole_text_as<Count>(file.substr(of + 4, file.size() - shard_suffix.size() - of - 4));
  const auto sibling = [&](Count number) {
    return fmt::format("{}{:0{}}{}", file.substr(0, start), number, of - start, file.substr(of));
  };
  if (start == of || !total || !checked.insert(sibling(0)).second) return std::nullopt;
  // gpt-oss also has a shard 0, but its names too end with the number of the last.
  for (Count number = 1; number <= *total; ++number) {
    if (!files.contains(sibling(number))) return sibling(number);
  }
  return std::nullopt;
}

[[noreturn]] void throw_missing_shard(const Folder& folder, std::string_view name) {
  throw InputError(fmt::format("{}: the shard {} is missing", folder.name, printable(name)),
                   "finish the download, or give the checkpoint's config.json alone");
}

ShardSet listed_shards(const Folder& folder) {
  ShardSet own;
  ShardSet consolidated;  // Mistral's second copy of the same weights
  for (const std::string& file : folder.list()) {
    if (!file.ends_with(shard_suffix) || file.starts_with("adapter") || file.starts_with('.')) continue;
    if (file == lone_shard) return {.files = {file}};
    (file.starts_with("consolidated") ? consolidated : own).files.insert(file);
  }
  const ShardSet& shards = own.files.empty() ? consolidated : own;
  ShardNames checked;
  for (const std::string& file : shards.files) {
    if (const auto absent = absent_sibling(file, shards.files, checked)) throw_missing_shard(folder, *absent);
  }
  return shards;
}

ShardSet shards_of(const Folder& folder, const std::optional<ByteSource>& index) {
  ShardSet shards = index ? indexed_shards(*index) : listed_shards(folder);
  // A quantizer that writes one file often copies its source's index too. Transformers then reads the file.
  if (index && !shards.files.contains(lone_shard) && folder.open(lone_shard)) return {.files = {lone_shard}};
  return shards;
}

ByteSource open_shard(const Folder& folder, const std::string& name) {
  auto file = folder.open(name);
  if (!file) throw_missing_shard(folder, name);
  return *std::move(file);
}

[[noreturn]] void throw_unkept_promise(const ByteSource& index, std::size_t missing) {
  std::string cause;
  read_safetensors_index(index, [&](std::string_view tensor, std::string_view file) {
    if (tensor_hash(tensor) != missing) return;
    cause =
        fmt::format("it lists the tensor \"{}\", which {} does not hold", printable(tensor), printable(file));
  });
  throw InputError(cause, "download the index and the shards from one revision").at(index.name);
}

}  // namespace

bool visit_distinct_tensors(const Folder& folder, const std::function<void(const SafetensorsEntry&)>& visit) {
  const auto index = folder.open(shard_index);
  const ShardSet shards = shards_of(folder, index);
  if (shards.files.empty()) return false;

  TensorHashes seen(shards.promised.size());
  for (const std::string& name : shards.files) {
    read_safetensors_header(open_shard(folder, name), [&](const SafetensorsEntry& tensor) {
      if (seen.insert(tensor_hash(tensor.name))) {
        check_safetensors_count(seen.size());
        visit(tensor);
      } else if (shards.promised.empty()) {  // with an index, only one of the copies is loaded
        throw InputError(fmt::format("the tensor {} is in the folder twice", in_quotes(tensor.name)),
                         "keep one set of safetensors files in the folder");
      }
    });
  }
  for (const std::size_t tensor : shards.promised) {
    if (index && !seen.contains(tensor)) throw_unkept_promise(*index, tensor);
  }
  return true;
}

void visit_stored_tensors(const Folder& folder,
                          const std::function<void(const ByteSource&, const SafetensorsEntry&)>& visit) {
  for (const std::string& name : shards_of(folder, folder.open(shard_index)).files) {
    const ByteSource file = open_shard(folder, name);
    read_safetensors_header(file, [&](const SafetensorsEntry& entry) { visit(file, entry); });
  }
}

}  // namespace tierline
