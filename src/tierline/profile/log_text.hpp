#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/core/text.hpp"
#include "tierline/core/units.hpp"
#include "tierline/io/lines.hpp"

/// For the lines that tools print. Markers are looked for anywhere in a line, so a log's prefixes do no harm.
namespace tierline {

/// Around the first `marker`. Both are empty if there is none.
std::string_view text_after(std::string_view text, std::string_view marker);
std::string_view text_before(std::string_view text, std::string_view marker);

std::vector<std::string_view> words_of(std::string_view text);

/// A finite number from a tool that never prints three decimals: so a last point or comma before three digits
/// groups them, and before any other number of them it starts the fraction.
std::optional<double> printed_number(std::string_view word);

/// Such a number as the word that follows `marker`, or that comes before it.
std::optional<double> number_after(std::string_view text, std::string_view marker);
std::optional<double> number_before(std::string_view text, std::string_view marker);

/// To the nearest whole number. Nothing for what is negative, or larger than any count or size of a real run.
std::optional<Count> as_count(std::optional<double> number);

template <class Unit>
std::optional<Unit> as_unit(std::optional<double> number, double factor = 1) {
  return number ? std::optional(Unit{*number * factor}) : std::nullopt;
}
std::optional<Bytes> as_bytes(std::optional<double> number, double factor = 1);

/// "12.50" and "MiB", or "0" and "bytes".
std::optional<Bytes> printed_size(std::string_view number, std::string_view unit);

/// Without its folders, which can name a user.
std::string last_part_of(std::string_view path);

}  // namespace tierline
