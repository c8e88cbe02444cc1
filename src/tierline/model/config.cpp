#include "tierline/model/config.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/parse.hpp"

namespace tierline {
namespace {

[[noreturn]] void refuse(std::string_view key, const Json& found, std::string_view expected) {
  throw InputError(fmt::format("{}: found {} where {} belongs", key, describe(found), expected),
                   "restore the value from the model's original config.json");
}

}  // namespace

bool Config::has(std::string_view key) const { return m_object->contains(std::string(key)); }

const Json* Config::find(std::string_view key) const {
  const auto member = m_object->find(std::string(key));
  return member == m_object->end() || member->is_null() ? nullptr : &*member;
}

Count Config::count(std::string_view key, Count most) const {
  if (const auto value = find_count(key, 1, most)) return *value;
  throw InputError(fmt::format("{} is {}", key, has(key) ? "null" : "missing"),
                   "add it from the model's original config.json; no size is guessed");
}

std::optional<Count> Config::find_count(std::string_view key, Count least, Count most) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  // Some tools save every number as a float: 4096.0 is still 4096.
  if (!value->is_number() || std::fmod(value->get<double>(), 1) != 0) {
    refuse(key, *value, "a whole number");
  }
  return within(std::string(key),
                [&] { return require_range(exact_count(value->get<double>()), least, most); });
}

std::optional<Count> Config::nullable_count(std::string_view key, std::optional<Count> if_absent) const {
  if (has(key)) return find_count(key);
  if (if_absent) note_default(key, std::to_string(*if_absent));
  return if_absent;
}

void Config::note_default(std::string_view key, const std::string& value) const {
  m_defaults->push_back(fmt::format("{} = {}", key, value));
}

bool Config::stated_flag(std::string_view key, bool if_absent) const {
  if (has(key)) return flag(key);
  note_default(key, if_absent ? "true" : "false");
  return if_absent;
}

std::optional<double> Config::find_number(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || !std::isfinite(value->get<double>())) refuse(key, *value, "a number");
  return value->get<double>();
}

bool Config::flag(std::string_view key) const {
  const Json* value = find(key);
  if (value != nullptr && !value->is_boolean()) refuse(key, *value, "true or false");
  return value != nullptr && value->get<bool>();
}

std::optional<std::string> Config::find_text(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) refuse(key, *value, "text");
  return value->get<std::string>();
}

std::optional<std::vector<std::string>> Config::find_texts(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_array() || !std::ranges::all_of(*value, &Json::is_string)) {
    refuse(key, *value, "a list of names");
  }
  return value->get<std::vector<std::string>>();
}

std::optional<Config> Config::find_object(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) refuse(key, *value, "an object");
  return Config(*value, *m_defaults);
}

}  // namespace tierline
