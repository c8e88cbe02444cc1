#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tierline {

constexpr bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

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

}  // namespace tierline
