#include "tierline/model/config.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/vectors.hpp"

namespace tierline {
namespace {

[[noreturn]] void refuse(std::string_view key, const Json& found, std::string_view expected) {
  throw InputError(fmt::format("{}: found {} where {} belongs", key, describe(found), expected),
                   "restore the value from the model's original config.json");
}

constexpr std::array<std::pair<std::string_view, const char*>, 8> other_names{{
    {"hidden_size", "n_embed"},
    {"hidden_size", "n_embd"},
    {"num_hidden_layers", "n_layer"},
    {"num_attention_heads", "n_head"},
    {"max_position_embeddings", "n_positions"},
    {"num_experts", "num_local_experts"},
    {"num_experts", "n_routed_experts"},
    {"mamba_ssm_cache_dtype", "mamba_ssm_dtype"},
}};

const Json* member_of(const Json& object, std::string_view key) {
  const auto member = object.find(std::string(key));
  return member == object.end() ? nullptr : &*member;
}

}  // namespace

const Json* Config::stated(std::string_view key) const {
  const Json* value = member_of(*m_object, key);
  for (const auto& [name, other_name] : other_names) {
    const Json* other = name == key ? member_of(*m_object, other_name) : nullptr;
    if (value != nullptr && other != nullptr && *value != *other) {
      throw InputError(fmt::format("{} is {}, but {}, which means the same, is {}", key, describe(*value),
                                   other_name, describe(*other)),
                       "remove the wrong one");
    }
    if (value == nullptr) value = other;
  }
  return value;
}

bool Config::has(std::string_view key) const { return stated(key) != nullptr; }

const Json* Config::find(std::string_view key) const {
  if (const Json* value = stated(key)) return value->is_null() ? nullptr : value;
  const Json* fallback = m_defaults == nullptr ? nullptr : member_of(*m_defaults, key);
  if (fallback != nullptr) note_default(key, fallback->dump());
  return fallback;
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
  if (has(key) || find(key) != nullptr) return find_count(key);
  if (if_absent) note_default(key, std::to_string(*if_absent));
  return if_absent;
}

void Config::note_default(std::string_view key, const std::string& value) const {
  add_once(*m_notes, fmt::format("{} = {}", key, value));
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

std::optional<std::vector<Count>> Config::find_counts(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_array() || !std::ranges::all_of(*value, &Json::is_number_integer))
    refuse(key, *value, "a list of whole numbers");
  return value->get<std::vector<Count>>();
}

std::optional<Config> Config::find_object(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) refuse(key, *value, "an object");
  return Config(*value, *m_notes);
}

}  // namespace tierline
