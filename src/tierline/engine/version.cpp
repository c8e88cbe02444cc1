#include "tierline/engine/version.hpp"

#include <charconv>

#include <fmt/format.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {

Version parse_version(std::string_view text) {
  const std::string_view rest = text.substr(text.find_first_of("vVbB") == 0 ? 1 : 0);
  if (rest.empty() || !is_digit(rest.front()))
    throw InputError(in_quotes(text) + " is not a version", "write it like vllm@0.19.0 or llama.cpp@b9222");
  Version numbers;
  for (const std::string_view part : split(rest, '.')) {
    if (std::from_chars(part.begin(), part.end(), numbers.emplace_back()).ptr != part.end()) break;
  }
  while (!numbers.empty() && numbers.back() == 0) numbers.pop_back();
  return numbers;
}

std::string name_of(const Version& version) { return fmt::format("{}", fmt::join(version, ".")); }

EngineRelease parse_release(std::string_view reference, Purpose purpose) {
  const std::size_t at = reference.find('@');
  std::vector<EngineKind> kinds;
  std::vector<std::string_view> names;
  for (const EngineKind kind : every<EngineKind>) {
    if (purpose_of(kind) == purpose) names.push_back(name_of(kinds.emplace_back(kind)));
  }
  EngineRelease release{kinds[require_name(reference.substr(0, at), names,
                                           purpose == Purpose::training ? "training engine" : "engine")]};
  if (at != std::string_view::npos) release.version = parse_version(trimmed(reference.substr(at + 1)));
  return release;
}

}  // namespace tierline
