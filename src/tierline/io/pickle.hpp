#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/core/integer.hpp"
#include "tierline/io/byte_stream.hpp"

namespace tierline {

/// A value of a Pickle. Two references to one list or dictionary are equal.
struct PickleValue {
  /// Booleans are integers, tuples and sets are lists, and bytes are text.
  enum class Type : std::uint8_t { none, integer, real, text, list, dictionary };

  Type type = Type::none;
  std::uint32_t index = 0;

  friend auto operator<=>(PickleValue, PickleValue) = default;
};

/// Plain data, as Python's pickle writes it. Asking a value for what it is not gives nothing.
struct Pickle {
  PickleValue root;
  std::deque<Count> integers;
  std::deque<double> reals;
  std::deque<std::string> texts;
  std::deque<std::vector<PickleValue>> containers;  ///< a dictionary's keys and values in turn
  Count bytes = 0;                                  ///< of the file
};

std::span<const PickleValue> elements_of(const Pickle& pickle, PickleValue list);
/// None where there is no such key.
PickleValue entry_of(const Pickle& pickle, PickleValue dictionary, std::string_view key);
/// The values of a dictionary.
std::vector<PickleValue> entries_of(const Pickle& pickle, PickleValue dictionary);
std::string_view text_in(const Pickle& pickle, PickleValue value);
std::optional<Count> count_in(const Pickle& pickle, PickleValue value);
std::optional<double> number_in(const Pickle& pickle, PickleValue value);

bool starts_like_pickle(std::string_view bytes);

/// Protocols 2 to 5. It has only the opcodes that make data: any that would import or call something is
/// refused, and nothing is ever run. Errors name the file.
Pickle read_pickle(ByteStream& bytes);

}  // namespace tierline
