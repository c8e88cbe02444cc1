#include "tierline/engine/launch_flags.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/core/vectors.hpp"

namespace tierline {
namespace {

bool is_flag_named(const GivenFlag& flag, std::string_view name) {
  return flag.known != nullptr && is_listed(name, flag.known->names);
}

std::optional<double> finite_number(std::string_view text) {
  const auto number = whole_text_as<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

/// What is missed by not using `flag`.
std::string_view effect_of_ignoring(const GivenFlag& flag) {
  if (flag.name.empty()) {
    return flag.values[0].is_unknown ? "is not expanded, so any flags in it are missed"
                                     : "belongs to no flag";
  }
  if (flag.known == nullptr || flag.is_negated) return "";
  return !flag.values.empty() && is_listed(flag.values[0].text, flag.known->harmless) ? ""
                                                                                      : flag.known->effect;
}

}  // namespace

double parse_engine_real(std::string_view text, double most) {
  const std::optional<double> number = finite_number(trimmed(text));
  if (!number || *number < 0 || *number > most) {
    throw InputError(fmt::format("{} is not a number from 0 to {}", in_quotes(text), most),
                     "write it like 0.9");
  }
  return *number;
}

Count parse_engine_count(std::string_view text, Count least, Count most) {
  text = trimmed(text);
  const std::size_t suffix =
      text.empty() ? std::string_view::npos : std::string_view("kmgKMG").find(text.back());
  const bool has_suffix = suffix != std::string_view::npos;
  const std::optional<double> number = finite_number(text.substr(0, text.size() - (has_suffix ? 1 : 0)));
  // As in vLLM, only a power of 1,000 may follow a fraction.
  if (!number || (suffix >= 3 && text.find('.') != std::string_view::npos)) {
    throw InputError(fmt::format("{} is not a whole number", in_quotes(text)), "write it like 8 or 32768");
  }
  const double scale = has_suffix ? std::pow(suffix < 3 ? 1000.0 : 1024.0, (suffix % 3) + 1) : 1;
  return require_range(exact_count(std::round(*number * scale)), least, most);
}

std::string FlagReader::value_of(const GivenFlag& flag) {
  if (flag.values.empty()) throw InputError(flag.name + " has no value", "give it one, or leave it out");
  if (flag.values[0].is_unknown) {
    throw InputError(
        flag.name + " is given by a variable, a command or a placeholder, and nothing is expanded",
        "write the value itself");
  }
  return flag.values[0].text;
}

std::vector<GivenFlag> FlagReader::take_all(std::string_view name) {
  std::vector<GivenFlag> uses;
  for (GivenFlag& flag : m_given) {
    if (!is_flag_named(flag, name)) continue;
    flag.is_used = true;
    uses.push_back(flag);
  }
  return uses;
}

std::optional<bool> FlagReader::is_on(std::string_view name) {
  const std::vector<GivenFlag> uses = take_all(name);
  if (uses.empty()) return std::nullopt;
  const GivenFlag& flag = uses.back();
  const std::string state = flag.values.empty() ? "on" : lower_case(value_of(flag));
  const bool is_off = is_listed(state, "off 0 false disabled");
  if (!is_off && !is_listed(state, "on 1 true enabled auto -1")) {
    throw InputError(fmt::format("{}: {} is neither on nor off", flag.name, in_quotes(state)),
                     "write on or off");
  }
  return is_off == flag.is_negated;
}

std::optional<std::string> FlagReader::text(std::string_view name) {
  return value(name, [](const std::string& found) { return found; });
}

std::optional<Count> FlagReader::count(std::string_view name, Count least, Count most,
                                       std::string_view automatic) {
  if (is_listed(lower_case(text(name).value_or("")), automatic)) return std::nullopt;
  return value(name, [&](const std::string& found) { return parse_engine_count(found, least, most); });
}

void FlagReader::put_back(std::string_view name, std::string_view effect) {
  const GivenFlag* last = nullptr;
  for (GivenFlag& flag : m_given) {
    if (!is_flag_named(flag, name)) continue;
    flag.is_used = false;
    last = &flag;
  }
  if (last != nullptr && !effect.empty()) note(fmt::format("{} {}.", shown_flag(*last), effect));
}

void FlagReader::note(std::string_view sentence) { m_notes.push_back(printable(sentence)); }

ReadLaunch FlagReader::finish(Launch launch) const {
  ReadLaunch read{.launch = std::move(launch), .notes = m_notes};
  for (const GivenFlag& flag : m_given) {
    if (flag.is_used) continue;
    if (!flag.is_variable) read.ignored.push_back(shown_flag(flag));
    const std::string_view effect = effect_of_ignoring(flag);
    if (effect.empty()) continue;
    std::string sentence =
        fmt::format("{} {}.", flag.name.empty() ? shown_flag(flag) : printable(flag.name), effect);
    add_once(read.notes, std::move(sentence));
  }
  return read;
}

}  // namespace tierline
