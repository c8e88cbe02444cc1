#pragma once

#include <array>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tierline/core/format.hpp"
#include "tierline/io/source.hpp"

namespace tierline {

/// Lengths, with that of a row first, as ggml orders them. Unused ones are 1.
using GgufShape = std::array<Count, 4>;

struct GgufTensor {
  GgufShape shape{1, 1, 1, 1};
  Format type;
  Bytes size;
};

/// Whole numbers and flags are Counts. What no reader needs, such as a long array, is a monostate.
using GgufValue = std::variant<std::monostate, Count, double, std::string, std::vector<Count>>;

/// The metadata and the table of tensors of one file, or of a split set. It holds nothing of the tokenizer.
struct GgufHeader {
  std::map<std::string, GgufValue, std::less<>> values;
  std::map<std::string, GgufTensor, std::less<>> tensors;
};

/// Reads one file's header, and checks that the file holds all the data that it describes.
GgufHeader read_gguf_header(const ByteSource& source);

/// These give nothing for an absent key, and throw InputError for a value of another kind or out of range.
std::optional<Count> gguf_count(const GgufHeader& header, std::string_view key, Count most);
std::optional<std::string> gguf_text(const GgufHeader& header, std::string_view key);

/// The remedy for a file that contradicts itself.
inline constexpr const char* damaged_gguf = "the file is damaged: download or convert it again";

}  // namespace tierline
