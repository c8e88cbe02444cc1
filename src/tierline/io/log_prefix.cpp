#include "tierline/io/log_prefix.hpp"

#include <algorithm>

#include "tierline/core/text.hpp"

namespace tierline {
namespace {

constexpr int most_parts = 6;
constexpr std::size_t longest_part = 80;
constexpr std::string_view digits = "0123456789";

/// In `shape`, "0" stands for any digit.
bool starts_like(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text.substr(0, shape.size()), shape, [](char letter, char wanted) {
    return wanted == '0' ? is_digit(letter) : letter == wanted;
  });
}

/// Each of these gives the length of its kind of prefix at the start of `text`, or zero.
std::size_t bracketed(std::string_view text) {
  if (!text.starts_with('[') && !text.starts_with('(')) return 0;
  std::size_t end = text.find_first_of(text.front() == '[' ? "]\"{" : ")");
  if (end == std::string_view::npos || text[end] == '"' || text[end] == '{') return 0;
  for (const std::string_view stream : {"<stdout>", "<stderr>"})
    end += text.substr(end + 1).starts_with(stream) ? stream.size() : 0;
  if (text.substr(end + 1).starts_with(':')) return end + 2;
  return end + 1 == text.size() || text[end + 1] == ' ' ? end + 1 : 0;
}

std::size_t task_number(std::string_view text) {
  const std::size_t start = text.find_first_not_of(' ');
  const std::size_t end = text.find_first_not_of(digits, start);
  if (start > 3 || end == start || end == std::string_view::npos) return 0;
  return text.substr(end) == ":" || text.substr(end).starts_with(": ") ? end + 1 : 0;
}

std::size_t date_and_time(std::string_view text) {
  for (const std::string_view shape : {"0000-00-00T00:00:00", "0000-00-00 00:00:00", "00-00 00:00:00"}) {
    if (!starts_like(text, shape)) continue;
    const std::size_t end = std::min(text.find_first_not_of("0123456789.,:+-Z", shape.size()), text.size());
    const bool ends_a_cell =
        text[end - 1] == ',' || (end < text.size() ? text[end] != ' ' : text.back() != 'Z');
    return ends_a_cell ? 0 : end + (text.substr(end).starts_with(" - ") ? 2 : 0);
  }
  return 0;
}

std::size_t level(std::string_view text) {
  for (const std::string_view word : {"INFO", "WARNING", "ERROR", "DEBUG"}) {
    for (const std::string_view end : {" - ", ": ", " "}) {
      if (text.starts_with(word) && text.substr(word.size()).starts_with(end))
        return word.size() + end.size() - 1;
    }
  }
  return 0;
}

std::size_t service_name(std::string_view text) {
  const std::size_t end = text.find(' ');
  const std::size_t bar = text.find_first_not_of(' ', end);
  if (end == 0 || bar == std::string_view::npos || text[bar] != '|') return 0;
  return is_digit(text[end - 1]) && text.find_first_of("-_") < end ? bar + 1 : 0;
}

std::string_view without_one_part(std::string_view line) {
  for (const auto kind : {bracketed, task_number, date_and_time, level, service_name}) {
    const std::size_t length = kind(line.substr(0, longest_part));
    if (length == 0) continue;
    const bool has_space = line.substr(length).starts_with(' ') && !line.substr(0, length).ends_with(">:");
    return line.substr(length + (has_space ? 1 : 0));
  }
  return line;
}

}  // namespace

std::string_view without_log_prefix(std::string_view line) {
  for (int part = 0; part < most_parts; ++part) {
    const std::string_view rest = without_one_part(line);
    if (rest.size() == line.size()) break;
    line = rest;
  }
  return line;
}

std::string without_shared_prefixes(std::string text) {
  for (int part = 0; part < most_parts; ++part) {
    std::string shorter;
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      const std::string_view kept = without_one_part(line);
      if (kept.size() == line.size() && !trimmed(line).empty()) return text;
      shorter.append(kept).append(rest.substr(line.size(), 1));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    }
    if (trimmed(shorter).empty()) break;
    text = std::move(shorter);
  }
  return text;
}

}  // namespace tierline
