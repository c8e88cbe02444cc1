#include "tierline/core/names.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

std::string canonical(std::string_view name) {
  constexpr std::string_view separators = "-_. ";
  std::string result;
  bool separated = false;
  for (const char letter : lower_case(name)) {
    if (separators.find(letter) != std::string_view::npos) {
      separated = true;
      continue;
    }
    if (separated && is_digit(letter) && !result.empty() && is_digit(result.back())) result += '.';
    result += letter;
    separated = false;
  }
  return result;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::size_t> find_name(std::string_view text, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, canonical(text), canonical);
  if (found == names.end()) return std::nullopt;
  return static_cast<std::size_t>(found - names.begin());
}

std::optional<std::string> suggest(std::string_view text, std::span<const std::string_view> names) {
  const std::string typed = canonical(text);
  std::size_t best = typed.size() < 3 ? 0 : (typed.size() + 1) / 3;
  std::vector<std::string> nearest;
  for (const std::string_view name : names) {
    const std::string known = canonical(name);
    // Part of a name ("h100"), or a name with more to it ("llama-3.1-8b-instruct"), beats any typing slip.
    const bool overlaps = typed.size() >= 3 && known.size() >= 4 &&
                          (known.find(typed) != std::string::npos || typed.find(known) != std::string::npos);
    const std::size_t distance = overlaps ? 0 : edit_distance(typed, known);
    if (distance > best) continue;
    if (distance < best) nearest.clear();
    best = distance;
    nearest.emplace_back(name);
  }
  if (nearest.empty()) return std::nullopt;
  return fmt::format("did you mean {}?", list_of(nearest, "or"));
}

std::string suggest_or_list(std::string_view text, std::span<const std::string_view> names) {
  const std::vector<std::string> all(names.begin(), names.end());
  return suggest(text, names).value_or("use " + list_of(all, "or"));
}

std::size_t require_name(std::string_view text, std::span<const std::string_view> names,
                         std::string_view kind) {
  if (const auto index = find_name(text, names)) return *index;
  const std::vector<std::string> all(names.begin(), names.end());
  throw InputError(fmt::format("unknown {} {}", kind, in_quotes(text)), "use " + list_of(all, "or"));
}

}  // namespace tierline
