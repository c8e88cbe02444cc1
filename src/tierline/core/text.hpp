#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tierline {

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

using Markers = std::initializer_list<std::string_view>;

inline bool mentions(std::string_view text, std::string_view marker) {
  return text.find(marker) != std::string_view::npos;
}
inline bool mentions_any(std::string_view text, Markers markers) {
  return std::ranges::any_of(markers, [&](std::string_view marker) { return mentions(text, marker); });
}

/// Nothing unless all of `text` is one number. An integer may be given its base.
template <class Number, class... Base>
std::optional<Number> whole_text_as(std::string_view text, Base... base) {
  Number value{};
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, value, base...);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

/// Changes ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);
std::string capitalized(std::string text);

std::string_view trimmed(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

/// The length of the well-formed UTF-8 sequence that `text` starts with, or 0 if there is none.
std::size_t utf8_length(std::string_view text);

/// `text` with each control character and stray byte replaced by "?", so that it cannot steer a terminal.
std::string printable(std::string_view text);

/// `text` in quotes, cut short if it is long: for showing a user what was found.
std::string in_quotes(std::string_view text);

/// `word` as a POSIX shell must be given it to take it for one word, unchanged.
std::string shell_word(std::string_view word);

}  // namespace tierline
