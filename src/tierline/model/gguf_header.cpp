#include "tierline/model/gguf_header.hpp"

#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/ggml_types.hpp"

namespace tierline {
namespace gguf_format {
namespace {

// A shard without a tokenizer takes one request, and a file with one four or five.
constexpr Count first_chunk = Count{128} << 10U;
constexpr Count largest_chunk = Count{8} << 20U;
constexpr Count longest_name = 65'535;  // the format's own limit on a key

/// The numbers of the format's value types.
enum class Type : std::uint8_t { u8, i8, u16, i16, u32, i32, f32, flag, text, array, u64, i64, f64 };
constexpr std::array<Count, 13> type_bytes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

constexpr Count bytes_of(Type type) { return type_bytes[static_cast<std::size_t>(type)]; }

/// Reads a header from front to back, holding one chunk of it.
class Cursor {
 public:
  explicit Cursor(const ByteSource& source) : m_source(&source) {}

  [[nodiscard]] Count position() const { return m_position; }

  /// Throws unless `count` items of at least `each` bytes can follow.
  void expect(Count count, Count each) const {
    const WideCount end = m_position + (WideCount{count} * each);
    if (end > m_source->size) throw cut_off();
    if (end > limits::header_bytes) {
      throw InputError(fmt::format("the header is over the limit of {} MiB", limits::header_bytes >> 20),
                       "check that it is the right file");
    }
  }

  void skip(Count count, Count each = 1) {
    expect(count, each);
    m_position += count * each;
  }

  /// Valid until the next call.
  std::string_view take(Count length) {
    const Count start = m_position;
    skip(length);
    if (m_position > m_chunk_start + std::ssize(m_chunk)) {
      std::string().swap(m_chunk);  // never hold two chunks
      m_chunk = m_source->read(start, std::max(length, m_next_chunk));
      m_chunk_start = start;
      m_next_chunk = std::min(m_next_chunk * 8, largest_chunk);
      if (std::ssize(m_chunk) < length) throw cut_off();
    }
    return std::string_view(m_chunk).substr(start - m_chunk_start, length);
  }

  std::uint64_t bits(Count bytes) {
    std::uint64_t value = 0;
    unsigned shift = 0;
    for (const char byte : take(bytes)) {
      value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return value;
  }

  /// An unsigned number. One too large for a Count becomes the largest, which every limit refuses.
  Count count(Count bytes = 8) { return static_cast<Count>(std::min<std::uint64_t>(bits(bytes), max_count)); }

 private:
  [[nodiscard]] InputError cut_off() const {
    return {fmt::format("the header is cut off: the file ends after {}", count_of(m_source->size, "byte")),
            "download it again"};
  }

  const ByteSource* m_source;
  std::string m_chunk;
  Count m_chunk_start = 0;
  Count m_next_chunk = first_chunk;
  Count m_position = 0;
};

std::string read_name(Cursor& cursor) {
  const Count length = cursor.count();
  cursor.expect(length, 1);
  if (length > longest_name) throw InputError(fmt::format("a name is {} bytes long", length), damaged_gguf);
  return std::string(cursor.take(length));
}

Type read_type(Cursor& cursor) {
  const Count id = cursor.count(4);
  if (id >= std::ssize(type_bytes)) throw InputError(fmt::format("unknown value type {}", id), damaged_gguf);
  return static_cast<Type>(id);
}

bool is_whole(Type type) { return bytes_of(type) > 0 && type != Type::f32 && type != Type::f64; }

Count read_whole(Cursor& cursor, Type type) {
  const Count bytes = bytes_of(type);
  if (type != Type::i8 && type != Type::i16 && type != Type::i32 && type != Type::i64)
    return cursor.count(bytes);
  const Count spare = 64 - (8 * bytes);
  return static_cast<Count>(cursor.bits(bytes) << spare) >> spare;
}

void skip_values(Cursor& cursor, Type type, Count count) {
  std::vector<Count> arrays_left;  // at each level of nesting
  while (true) {
    cursor.expect(count, std::max<Count>(bytes_of(type), 1));
    if (type == Type::array) {
      arrays_left.push_back(count);
    } else if (type == Type::text) {
      for (Count i = 0; i < count; ++i) cursor.skip(cursor.count());
    } else {
      cursor.skip(count, bytes_of(type));
    }
    if (std::ssize(arrays_left) >= limits::nesting) {
      throw InputError(fmt::format("arrays nest deeper than the limit of {} levels", limits::nesting),
                       damaged_gguf);
    }
    while (!arrays_left.empty() && arrays_left.back() == 0) arrays_left.pop_back();
    if (arrays_left.empty()) return;
    --arrays_left.back();
    type = read_type(cursor);
    count = cursor.count();
  }
}

GgufValue read_value(Cursor& cursor) {
  const Type type = read_type(cursor);
  if (is_whole(type)) return read_whole(cursor, type);
  if (type == Type::f32) return double{std::bit_cast<float>(static_cast<std::uint32_t>(cursor.bits(4)))};
  if (type == Type::f64) return std::bit_cast<double>(cursor.bits(8));
  if (type == Type::text) {
    const Count length = cursor.count();
    if (length <= longest_name) return std::string(cursor.take(length));
    cursor.skip(length);
    return {};
  }
  const Type item = read_type(cursor);
  const Count count = cursor.count();
  if (!is_whole(item) || count > limits::layers) {
    skip_values(cursor, item, count);
    return {};
  }
  std::vector<Count> items(count);
  for (Count& value : items) value = read_whole(cursor, item);
  return items;
}

void read_version(Cursor& cursor, Count file_size) {
  if (file_size < 4 || cursor.take(4) != "GGUF") {
    throw InputError("it is not a GGUF file: it does not start with \"GGUF\"",
                     "check that the download finished, and is not a Git LFS pointer");
  }
  const Count version = cursor.count(4);
  if (version == 2 || version == 3) return;
  const bool swapped = version != 0 && version % (Count{1} << 24U) == 0;
  throw InputError(
      swapped ? "big-endian GGUF is not supported" : fmt::format("GGUF version {} is not supported", version),
      "tierline reads little-endian files of versions 2 and 3");
}

GgufTensor read_tensor(Cursor& cursor) {
  GgufTensor tensor;
  const Count dimensions = cursor.count(4);
  if (dimensions > std::ssize(tensor.shape)) {
    throw InputError(fmt::format("it has {} dimensions", dimensions), damaged_gguf);
  }
  for (Count i = 0; i < dimensions; ++i) {
    const Count length = tensor.shape[i] = cursor.count();
    if (length < 1 || length > limits::width) {
      throw InputError(
          fmt::format("a dimension of {} is outside the limits of 1 to {}", length, display(limits::width)),
          damaged_gguf);
    }
  }
  const Count id = cursor.count(4);
  const auto type = ggml_type(id);
  if (!type) {
    throw InputError(
        fmt::format("unknown tensor type {}", id),
        "it is withdrawn, newer than this tierline, or from a fork of llama.cpp; use another quantization");
  }
  const auto [columns, rows, planes, stacks] = tensor.shape;
  if (columns % type->block_elements != 0) {
    throw InputError(fmt::format("a row of {} is not whole blocks of {}", columns, type->name), damaged_gguf);
  }
  tensor.type = *type;
  tensor.size = stored_size(*type, rows, columns) * planes * stacks;
  return tensor;
}

struct Extent {
  Count offset = 0;
  Count size = 0;
  std::string_view tensor;
};

void check_data(std::vector<Extent> extents, Count start, Count file_size) {
  std::ranges::sort(extents, {}, &Extent::offset);
  WideCount end = 0;
  for (const auto& [offset, size, tensor] : extents) {
    if (offset < end) {
      throw InputError(fmt::format("tensor {} overlaps the one before it", in_quotes(tensor)), damaged_gguf);
    }
    end = WideCount{offset} + size;
    if (start + end > file_size) {
      throw InputError(fmt::format("the data is cut off: the file ends after {}, before the end of tensor {}",
                                   count_of(file_size, "byte"), in_quotes(tensor)),
                       "download it again");
    }
  }
}

GgufHeader read_header(const ByteSource& source) {
  Cursor cursor(source);
  read_version(cursor, source.size);
  const Count tensors = cursor.count();
  const Count values = cursor.count();
  if (std::max(tensors, values) > limits::tensors) {
    throw InputError(fmt::format("{} {} are over the limit of {}", display(std::max(tensors, values)),
                                 tensors > values ? "tensors" : "keys", display(limits::tensors)),
                     "check that it is the right file");
  }
  GgufHeader header;
  for (Count i = 0; i < values; ++i) {
    const std::string key = read_name(cursor);
    GgufValue value = within("key " + in_quotes(key), [&] { return read_value(cursor); });
    if (!key.starts_with("tokenizer.") && !header.values.emplace(key, std::move(value)).second) {
      throw InputError(fmt::format("key {} appears twice", in_quotes(key)), damaged_gguf);
    }
  }
  std::vector<Extent> extents;
  for (Count i = 0; i < tensors; ++i) {
    const std::string name = read_name(cursor);
    const GgufTensor tensor = within("tensor " + in_quotes(name), [&] { return read_tensor(cursor); });
    const auto [entry, fresh] = header.tensors.emplace(name, tensor);
    if (!fresh) throw InputError(fmt::format("tensor {} appears twice", in_quotes(name)), damaged_gguf);
    extents.push_back({cursor.count(), tensor.size.value, entry->first});
  }
  const Count alignment = gguf_count(header, "general.alignment", limits::width).value_or(32);
  if (!std::has_single_bit(static_cast<std::uint64_t>(alignment))) {
    throw InputError(fmt::format("general.alignment is {}, not a power of two", alignment), damaged_gguf);
  }
  check_data(std::move(extents), round_up(cursor.position(), alignment), source.size);
  return header;
}

}  // namespace
}  // namespace gguf_format

GgufHeader read_gguf_header(const ByteSource& source) {
  return within(source.name, [&] { return gguf_format::read_header(source); });
}

std::optional<Count> gguf_count(const GgufHeader& header, std::string_view key, Count most) {
  const auto found = header.values.find(key);
  if (found == header.values.end()) return std::nullopt;
  const auto* value = std::get_if<Count>(&found->second);
  if (value == nullptr) throw InputError(fmt::format("{} is not a whole number", key), damaged_gguf);
  if (*value < 0 || *value > most) {
    throw InputError(
        fmt::format("{} is {}, outside the limits of 0 to {}", key, display(*value), display(most)),
        "check that it is the right file");
  }
  return *value;
}

std::optional<std::string> gguf_text(const GgufHeader& header, std::string_view key) {
  const auto found = header.values.find(key);
  if (found == header.values.end()) return std::nullopt;
  const auto* value = std::get_if<std::string>(&found->second);
  if (value == nullptr) throw InputError(fmt::format("{} is not text", key), damaged_gguf);
  return *value;
}

}  // namespace tierline
