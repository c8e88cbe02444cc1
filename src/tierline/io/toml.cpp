#include "tierline/io/toml.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/names.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

/// toml++ limits the nesting of values, but recurses without a limit along a key like a.a.a.a.
void require_shallow_keys(const Document& document) {
  for (const std::string_view line : split(document.text, '\n')) {
    int dots = 0;
    char previous = 0;
    for (const char letter : line) {
      if (letter == '.' && previous != '.') ++dots;  // a rule of dots in a comment is no key
      previous = letter;
    }
    if (dots > limits::nesting) {
      throw InputError(fmt::format("{}: a line has more dotted parts than the nesting limit of {} levels",
                                   document.name, limits::nesting),
                       "break the line up, or check that it is the right file");
    }
  }
}

std::string describe(const toml::node& node) {
  if (const auto* text = node.as_string()) return "the text " + in_quotes(text->get());
  if (const auto* integer = node.as_integer()) return fmt::format("the integer {}", integer->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("the float {:#}", real->get());
  if (const auto* boolean = node.as_boolean()) return fmt::format("the boolean {}", boolean->get());
  if (node.is_table()) return "a table";
  return node.is_array() ? "a list" : "a date or time";
}

}  // namespace

toml::table parse_toml(const Document& document) {
  require_shallow_keys(document);
  try {
    return toml::parse(document.text, document.name);
  } catch (const toml::parse_error& error) {
    const std::string_view reason = error.description();
    const bool overflows = reason.find("not representable in 64 bits") != std::string_view::npos;
    throw InputError(fmt::format("{}:{}: {}: {}", document.name, error.source().begin.line,
                                 overflows ? "overflow" : "not valid TOML", reason),
                     "correct that line; if it is the last, the file may be truncated");
  }
}

Count TomlField::integer(Count least, Count most) const {
  const auto* value = m_node->as_integer();
  if (value == nullptr) refuse("an integer", "write digits alone, such as 2_000_000");
  return within(place(), [&] { return require_range(value->get(), least, most); });
}

double TomlField::number(double least, double most) const {
  const auto value = m_node->is_number() ? m_node->value<double>() : std::nullopt;
  if (!value) refuse("a number", "write it like 1.25, without quotes");
  if (*value >= least && *value <= most) return *value;
  throw InputError(fmt::format("{}: {} is out of range", place(), *value),
                   fmt::format("use a number from {} to {}", least, most));
}

bool TomlField::boolean() const {
  const auto* value = m_node->as_boolean();
  if (value == nullptr) refuse("a boolean", "write true or false");
  return value->get();
}

std::string TomlField::text() const {
  const auto* value = m_node->as_string();
  if (value == nullptr) refuse("text", "write it in quotes");
  return value->get();
}

std::vector<TomlField> TomlField::list() const {
  const auto* array = m_node->as_array();
  if (array == nullptr) refuse("a list", fmt::format("start each entry with [[{}]]", m_path));
  std::vector<TomlField> items;
  for (const toml::node& item : *array) items.emplace_back(item, m_path);
  return items;
}

std::optional<TomlField> TomlField::find(std::string_view key) const {
  const toml::node* member = table().get(key);
  if (member == nullptr) return std::nullopt;
  return TomlField(*member, m_path.empty() ? std::string(key) : fmt::format("{}.{}", m_path, key));
}

TomlField TomlField::at(std::string_view key) const {
  if (auto member = find(key)) return *std::move(member);
  throw InputError(fmt::format("{}: {} is missing", place(), key),
                   fmt::format("add \"{} = ...\", and check that the file is not truncated", key));
}

std::vector<std::string> TomlField::keys() const {
  std::vector<std::string> keys;
  for (const auto& member : table()) keys.emplace_back(member.first.str());
  return keys;
}

void TomlField::allow_only(std::span<const std::string_view> keys) const {
  for (const auto& [key, value] : table()) {
    if (std::ranges::find(keys, key.str()) != keys.end()) continue;
    throw InputError(at(key.str()).place() + ": unknown key", suggest_or_list(key.str(), keys));
  }
}

void TomlField::require_version(Count latest) const {
  const auto version = find("format_version");
  if (version && version->integer(1) > latest) {
    throw InputError(fmt::format("{}: version {} is newer than version {}, which this release reads",
                                 version->place(), version->integer(), latest),
                     "upgrade tierline");
  }
}

std::string TomlField::place() const {
  const toml::source_region& source = m_node->source();
  std::string file = source.path ? *source.path : "";
  if (m_path.empty()) return file;
  if (file.empty()) return m_path;
  return fmt::format("{}:{}: {}", file, source.begin.line, m_path);
}

const toml::table& TomlField::table() const {
  const auto* value = m_node->as_table();
  if (value == nullptr) refuse("a table", fmt::format("put its keys under a line [{}]", m_path));
  return *value;
}

void TomlField::refuse(std::string_view expected, std::string remedy) const {
  throw InputError(fmt::format("{}: found {} where {} belongs", place(), describe(*m_node), expected),
                   std::move(remedy));
}

}  // namespace tierline
