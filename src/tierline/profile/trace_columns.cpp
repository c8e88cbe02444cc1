#include "tierline/profile/trace_columns.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

struct SpeltUnit {
  TraceTimeUnit unit;
  std::string_view spellings;
};
constexpr std::array<SpeltUnit, 4> time_units{{
    {{"seconds", {1}}, "s sec secs seconds"},
    {{"milliseconds", {1e-3}}, "ms msec millis milliseconds"},
    {{"microseconds", {1e-6}}, "us µs μs usec micros microseconds"},
    {{"nanoseconds", {1e-9}}, "ns nsec nanos nanoseconds"},
}};

struct PublishedFormat {
  std::string_view name;
  std::string_view syntax;
  std::array<std::string_view, 3> columns;
  std::optional<TraceTimeUnit> unit;
};
constexpr std::array<PublishedFormat, 3> published_formats{{
    {"azure", "csv", {"timestamp", "contexttokens", "generatedtokens"}, std::nullopt},
    {"burstgpt", "csv", {"timestamp", "requesttokens", "responsetokens"}, time_units[0].unit},
    {"mooncake", "jsonl", {"timestamp", "inputlength", "outputlength"}, time_units[1].unit},
}};

bool is_one_of(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

/// "arrivalTime (ms)" has the words arrival, time and ms.
std::vector<std::string> words_in_name(std::string_view name) {
  const auto is_small = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  std::vector<std::string> words;
  char last = ' ';
  const auto is_separator = [](char letter) {
    return std::string_view(" _-./:@#()[]").find(letter) != std::string_view::npos;
  };
  for (const char letter : name) {
    const bool is_hump = is_small(last) && letter >= 'A' && letter <= 'Z';
    if (!is_separator(letter)) {
      if (is_separator(last) || is_hump) words.emplace_back();
      words.back() += lower_case({&letter, 1});
    }
    last = letter;
  }
  return words;
}

std::string joined(std::span<const std::string> words) {
  std::string text;
  for (const std::string& word : words) text += word;
  return text;
}

std::string squeezed(std::string_view name) { return joined(words_in_name(name)); }

/// Only a word of its own is a unit, so that "status" is not in microseconds.
std::optional<TraceTimeUnit> unit_at_end(std::span<const std::string> words) {
  for (const auto& [unit, spellings] : time_units) {
    if (words.size() > 1 && is_one_of(words.back(), spellings)) return unit;
  }
  return std::nullopt;
}

/// A bare "prompt" may be the text itself, so it gives way to "prompt_tokens".
enum class NameFit : std::uint8_t { none, loose, close };

NameFit fit_as_time(std::string_view name) {
  std::vector<std::string> words = words_in_name(name);
  if (unit_at_end(words)) words.pop_back();
  const std::string stem = joined(words);
  if (is_one_of(stem, "timestamp timestamps time datetime arrival arrivaltime arrivaltimestamp arrivedat"))
    return NameFit::close;
  return is_one_of(stem, "t ts start starttime startedat created createdat") ? NameFit::loose : NameFit::none;
}

NameFit fit_as_length(std::string_view name, TraceField field) {
  const bool is_input = field == TraceField::input;
  const std::string text = squeezed(name);
  if (is_one_of(text, is_input ? "isl tokensin" : "osl tokensout")) return NameFit::close;
  if (is_one_of(text, is_input ? "input prompt" : "output completion")) return NameFit::loose;
  std::string_view rest = text;
  const auto take = [&](std::string_view words) {
    for (const std::string_view word : split(words, ' ')) {
      if (!rest.starts_with(word)) continue;
      rest.remove_prefix(word.size());
      return true;
    }
    return false;
  };
  take("num n");
  const bool fits =
      take(is_input ? "input prompt context request prefill"
                    : "output completion generated generation response decode") &&
      is_one_of(rest, "tokens token toks tokencount tokenlength length len sequencelength seqlen");
  return fits ? NameFit::close : NameFit::none;
}

NameFit fit_of(std::string_view name, TraceField field, std::span<const std::string> wanted) {
  constexpr std::size_t longest_name = 256;
  if (name.size() > longest_name) return NameFit::none;
  if (!wanted.empty()) {
    const std::string_view typed = trimmed(wanted[static_cast<std::size_t>(field)]);
    if (name == typed) return NameFit::close;
    return squeezed(name) == squeezed(typed) ? NameFit::loose : NameFit::none;
  }
  const auto fit = [&](std::string_view part) {
    return field == TraceField::time ? fit_as_time(part) : fit_as_length(part, field);
  };
  // A key within an object, such as usage.prompt_tokens, gives way to one at the top.
  return std::max(fit(name), std::min(fit(name.substr(name.rfind('.') + 1)), NameFit::loose));
}

/// The places of the names that fit `field` best.
std::vector<std::size_t> candidates_for(TraceField field, std::span<const std::string> names,
                                        std::span<const std::string> wanted) {
  std::vector<std::size_t> places;
  NameFit best = NameFit::loose;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const NameFit fit = fit_of(names[i], field, wanted);
    if (fit > best) places.clear();
    if (fit >= best) places.push_back(i);
    best = std::max(best, fit);
  }
  return places;
}

[[noreturn]] void refuse_columns(const std::string& cause, std::span<const std::string> names) {
  constexpr std::size_t most_shown = 40;
  std::vector<std::string> shown;
  for (const std::string& name : names.first(std::min(names.size(), most_shown)))
    shown.push_back(in_quotes(name));
  if (names.size() > most_shown) shown.push_back(fmt::format("{} more", names.size() - most_shown));
  throw InputError(fmt::format("{} (found {})", cause, shown.empty() ? "none" : list_of(shown, "and")),
                   "name the three columns with --trace-columns TIME,INPUT,OUTPUT");
}

}  // namespace

int count_trace_fields(std::span<const std::string> names, std::span<const std::string> wanted) {
  return static_cast<int>(std::ranges::count_if(
      every<TraceField>, [&](TraceField field) { return !candidates_for(field, names, wanted).empty(); }));
}

TraceColumns find_trace_columns(std::span<const std::string> names, std::span<const std::string> wanted,
                                std::string_view syntax) {
  TraceColumns columns;
  for (const TraceField field : every<TraceField>) {
    const auto places = candidates_for(field, names, wanted);
    if (places.empty() && !wanted.empty())
      refuse_columns("no column is called " + in_quotes(wanted[static_cast<std::size_t>(field)]), names);
    if (places.empty())
      refuse_columns(fmt::format("no column has a usual name for the {}", name_of(field)), names);
    if (places.size() > 1) {
      refuse_columns(fmt::format("the {} could be {} or {}", name_of(field), in_quotes(names[places[0]]),
                                 in_quotes(names[places[1]])),
                     names);
    }
    if (std::ranges::count(columns.names.values, names[places.front()]) > 0)
      refuse_columns(in_quotes(names[places.front()]) + " is named twice", names);
    columns.places[field] = places.front();
    columns.names[field] = names[places.front()];
  }
  columns.format = syntax;
  columns.unit = unit_at_end(words_in_name(columns.names[TraceField::time]));
  for (const PublishedFormat& format : published_formats) {
    if (format.syntax != syntax || !std::ranges::equal(columns.names.values, format.columns, {}, squeezed))
      continue;
    columns.format = format.name;
    columns.is_published = true;
    columns.unit = format.unit;
  }
  return columns;
}

std::optional<TraceTimeUnit> unix_time_unit(double earliest, double latest) {
  for (const auto& [unit, spellings] : time_units) {
    if (earliest * unit.length.value >= 1e9 && latest * unit.length.value < 4e9) return unit;
  }
  return std::nullopt;
}

}  // namespace tierline
