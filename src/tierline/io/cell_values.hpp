#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tierline/core/integer.hpp"

namespace tierline {

/// A number times 10^9. A double would round a Unix time in nanoseconds to the nearest 256.
using Billionths = WideCount;
inline constexpr Count billionths_in_one = 1'000'000'000;

struct DateTime {
  Billionths unix_seconds = 0;
  bool has_zone = false;  ///< without one, it is taken as UTC
};

/// "2024-05-10 08:30:15.25", also with T, without seconds, with AM or PM, or with Z, UTC or an offset. The
/// date may be "10.05.2024" or name its month, but "10/05/2024" has two readings and gives nothing.
std::optional<DateTime> parse_date_time(std::string_view text);

/// Reads the numbers of one file, and learns from them whether its decimal mark is a point or a comma: that
/// decides what "1,250" and "1.000" mean.
class TableNumbers {
 public:
  /// For the cells of a table with this separator; without one, for JSON.
  explicit TableNumbers(std::optional<char> separator = std::nullopt);

  /// Nothing if `text` is no number, or with `is_count` no whole one. Throws InputError if it contradicts an
  /// earlier one.
  std::optional<Billionths> read(std::string_view text, bool is_count, Count line);

  /// After the last number: a sentence on a reading that none confirmed. Throws InputError if that reading
  /// goes against the custom of files with this separator.
  [[nodiscard]] std::optional<std::string> assumption(const std::string& file) const;

 private:
  std::optional<char> m_separator;
  std::optional<char> m_mark;
  bool m_is_certain = false;
  std::string m_witness;  ///< the number that m_mark came from
  Count m_witness_line = 0;
};

}  // namespace tierline
