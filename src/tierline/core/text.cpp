#include "tierline/core/text.hpp"

#include <algorithm>

namespace tierline {

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string capitalized(std::string text) {
  if (!text.empty() && text[0] >= 'a' && text[0] <= 'z') text[0] = static_cast<char>(text[0] - 'a' + 'A');
  return text;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  const std::size_t first = text.find_first_not_of(spaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(spaces) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::size_t utf8_length(std::string_view text) {
  const auto byte_within = [&](std::size_t i, unsigned low, unsigned high) {
    if (i >= text.size()) return false;
    const unsigned byte = static_cast<unsigned char>(text[i]);
    return byte >= low && byte <= high;
  };
  const auto lead = [&](unsigned value) { return byte_within(0, value, value); };
  const auto tail = [&](std::size_t i) { return byte_within(i, 0x80, 0xBF); };
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF (RFC 3629).
  if (byte_within(0, 0x00, 0x7F)) return 1;
  if (byte_within(0, 0xC2, 0xDF)) return tail(1) ? 2 : 0;
  if (byte_within(0, 0xE0, 0xEF)) {
    return byte_within(1, lead(0xE0) ? 0xA0 : 0x80, lead(0xED) ? 0x9F : 0xBF) && tail(2) ? 3 : 0;
  }
  if (byte_within(0, 0xF0, 0xF4)) {
    return byte_within(1, lead(0xF0) ? 0x90 : 0x80, lead(0xF4) ? 0x8F : 0xBF) && tail(2) && tail(3) ? 4 : 0;
  }
  return 0;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view letter = text.substr(0, utf8_length(text));
    const bool is_control = letter < " " || (letter >= "\x7F" && letter < "\xC2\xA0");
    result += is_control ? "?" : letter;
    text.remove_prefix(std::max<std::size_t>(letter.size(), 1));
  }
  return result;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 120;
  return "\"" + printable(text.substr(0, longest)) + (text.size() > longest ? "...\"" : "\"");
}

}  // namespace tierline
