#include "tierline/model/module_list.hpp"

#include <algorithm>
#include <array>
#include <regex>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {

struct ModuleList::Expression {
  std::regex regex;
};

namespace {

constexpr std::string_view regex_mark = "re:";

/// "model.layers.0." and "lm_head.weight" name modules too.
std::string_view bare_entry(std::string_view entry) {
  if (entry.ends_with(".weight")) entry.remove_suffix(7);
  while (entry.starts_with('.')) entry.remove_prefix(1);
  while (entry.ends_with('.')) entry.remove_suffix(1);
  return entry;
}

/// std::regex backtracks, so a repeated group or many repeats could run for hours; and it reads a few of
/// Python's escapes as plain letters.
std::regex compile_module_regex(const std::string& text) {
  const auto holds = [&](std::string_view part) { return text.find(part) != std::string::npos; };
  const auto repeats = std::ranges::count_if(text, [](char c) { return c == '*' || c == '+' || c == '{'; });
  const bool is_safe = text.size() <= 2000 && repeats <= 8 && std::ranges::count(text, '?') <= 16 &&
                       std::ranges::none_of(std::array{")*", ")+", "){", "\\A", "\\Z"}, holds);
  const auto refusal = [&] {
    return InputError(fmt::format("the pattern {} cannot be evaluated", in_quotes(text)), "simplify it");
  };
  if (!is_safe) throw refusal();
  try {
    return std::regex(text, std::regex::ECMAScript | std::regex::nosubs);
  } catch (const std::regex_error&) {
    throw refusal();
  }
}

/// The words that any match must hold, up to the first group or class. They spare most names the slow test.
std::vector<std::string> required_words(std::string_view regex) {
  if (regex.find('|') != std::string_view::npos) return {};
  std::vector<std::string> words(1);
  for (std::size_t i = 0; i < regex.size(); ++i) {
    const char letter = regex[i];
    if (is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z')) {
      words.back() += letter;
      continue;
    }
    const bool is_optional = letter == '*' || letter == '?' || letter == '{';
    if (is_optional && !words.back().empty()) words.back().pop_back();
    if (letter == '(' || letter == '[' || letter == '{') break;
    if (letter == '\\' && regex.substr(++i, 1).find_first_of(".d") != 0) break;
    if (!words.back().empty()) words.emplace_back();
  }
  return words;
}

bool holds_in_order(std::string_view text, const std::vector<std::string>& pieces) {
  for (const std::string& piece : pieces) {
    const std::size_t found = text.find(piece);
    if (found == std::string_view::npos) return false;
    text.remove_prefix(found + piece.size());
  }
  return true;
}

bool picks_experts_by_number(std::string_view entry) {
  const std::size_t experts = entry.find("experts");
  if (experts == std::string_view::npos) return false;
  for (std::size_t i = experts + 1; i < entry.size(); ++i) {
    if (is_digit(entry[i]) && entry[i - 1] != 'w') return true;  // "w1" is a matrix
  }
  return false;
}

}  // namespace

ModuleList::ModuleList(std::vector<std::string> entries, NameMatching matching)
    : m_entries(std::move(entries)), m_matching(matching), m_matched(m_entries.size()) {
  for (std::size_t i = 0; i < m_entries.size(); ++i) {
    const std::string& entry = m_entries[i];
    m_numbers_experts = m_numbers_experts || picks_experts_by_number(entry);
    if (entry.starts_with(regex_mark)) {
      const std::string text = entry.substr(regex_mark.size());
      m_patterns.push_back(
          {i, required_words(text), std::make_shared<Expression>(Expression{compile_module_regex(text)})});
    } else if (matching == NameMatching::fragments && entry.find('*') != std::string::npos) {
      // With a dot at each end, of this and of the name, only whole components match.
      const std::string glob = fmt::format(".{}.", bare_entry(entry));
      const auto pieces = split(glob, '*');
      m_patterns.push_back({i, {pieces.begin(), pieces.end()}, nullptr});
    } else {
      m_plain.emplace(std::hash<std::string_view>()(bare_entry(entry)), i);
    }
  }
}

std::optional<std::size_t> ModuleList::find(std::string_view name, std::string_view type) {
  std::optional<std::size_t> first;
  const auto note = [&](std::size_t entry) {
    m_matched[entry] = true;
    first = std::min(first.value_or(entry), entry);
  };
  const auto look_up = [&](std::string_view text) {
    const auto [begin, end] = m_plain.equal_range(std::hash<std::string_view>()(text));
    for (auto plain = begin; plain != end; ++plain) {
      if (!text.empty() && bare_entry(m_entries[plain->second]) == text) note(plain->second);
    }
  };

  const std::string dotted = std::string(".").append(name).append(".weight.");
  if (m_matching == NameMatching::exact) {
    look_up(name);
    look_up(type);
  } else if (!m_plain.empty()) {
    for (std::size_t start = 0; start <= name.size(); start = dotted.find('.', start + 1)) {
      for (std::size_t end = start; end <= name.size();) {
        end = dotted.find('.', end + 1);
        look_up(name.substr(start, end - start - 1));
      }
    }
  }
  for (const Pattern& pattern : m_patterns) {
    if (!holds_in_order(dotted, pattern.pieces)) continue;
    // As Python's re.match: tied to the start of the name, but not to its end.
    if (!pattern.expression || std::regex_search(name.begin(), name.end(), pattern.expression->regex,
                                                 std::regex_constants::match_continuous)) {
      note(pattern.entry);
    }
  }
  return first;
}

std::vector<std::string> ModuleList::unmatched() const {
  std::vector<std::string> entries;
  for (std::size_t i = 0; i < m_entries.size(); ++i) {
    if (!m_matched[i]) entries.push_back(m_entries[i]);
  }
  return entries;
}

}  // namespace tierline
