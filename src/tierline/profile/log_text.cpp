#include "tierline/profile/log_text.hpp"

#include <cmath>

#include "tierline/core/text.hpp"

namespace tierline {
namespace {

constexpr std::string_view word_breaks = " \t";

/// Without what a sentence puts around it.
std::optional<double> number_in_word(std::string_view word) {
  while (!word.empty() && mentions("([:", word.substr(0, 1))) word.remove_prefix(1);
  while (!word.empty() && mentions(")],;.%", word.substr(word.size() - 1))) word.remove_suffix(1);
  return printed_number(word);
}

}  // namespace

std::string_view text_after(std::string_view text, std::string_view marker) {
  const std::size_t place = text.find(marker);
  return place == std::string_view::npos ? "" : text.substr(place + marker.size());
}

std::string_view text_before(std::string_view text, std::string_view marker) {
  const std::size_t place = text.find(marker);
  return place == std::string_view::npos ? "" : text.substr(0, place);
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t start = text.find_first_not_of(word_breaks); start != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(word_breaks, start);
    words.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(word_breaks, end);
  }
  return words;
}

std::optional<double> printed_number(std::string_view word) {
  const std::size_t last = word.find_last_of(".,");
  const bool is_grouped = last != std::string_view::npos && word.size() - last == 4 && last > 0 &&
                          word[0] != '0' && std::ranges::all_of(word.substr(last + 1), is_digit) &&
                          word.find_first_of(".,") <= 3 && word[word.find_first_of(".,")] == word[last];
  std::string plain;
  for (std::size_t i = 0; i < word.size(); ++i) {
    if (word[i] != '.' && word[i] != ',' && word[i] != '\'' && word[i] != ' ') plain += word[i];
    if (i == last && !is_grouped) plain += '.';
  }
  const auto value = whole_text_as<double>(plain);
  return value && std::abs(*value) < 1e30 ? value : std::nullopt;
}

std::optional<double> number_after(std::string_view text, std::string_view marker) {
  const std::string_view rest = trimmed(text_after(text, marker));
  return number_in_word(rest.substr(0, rest.find_first_of(word_breaks)));
}

std::optional<double> number_before(std::string_view text, std::string_view marker) {
  const std::string_view start = trimmed(text_before(text, marker));
  return number_in_word(start.substr(start.find_last_of(word_breaks) + 1));
}

std::optional<Count> as_count(std::optional<double> number) {
  return number && *number >= 0 && *number < 0x1p53 ? std::optional(std::llround(*number)) : std::nullopt;
}

std::optional<Bytes> as_bytes(std::optional<double> number, double factor) {
  const auto count = as_count(number ? std::optional(*number * factor) : std::nullopt);
  return count ? std::optional(Bytes{*count}) : std::nullopt;
}

std::optional<Bytes> printed_size(std::string_view number, std::string_view unit) {
  const std::string name = lower_case(unit);
  double factor = 1;
  for (const std::string_view each : {"byte", "kib", "mib", "gib", "tib"}) {
    if (name.starts_with(each)) return as_bytes(number_in_word(number), factor);
    factor *= 1024;
  }
  return std::nullopt;
}

std::string last_part_of(std::string_view path) {
  while (path.ends_with('/') || path.ends_with('\\')) path.remove_suffix(1);
  return std::string(path.substr(path.find_last_of("/\\") + 1));
}

}  // namespace tierline
