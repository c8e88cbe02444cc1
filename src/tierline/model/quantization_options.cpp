#include "tierline/model/quantization_options.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {

void throw_uncounted(const std::string& option) {
  throw InputError(option, "choose a format with --weights");
}

void throw_uncounted_value(const Config& settings, std::string_view key) {
  const Json* value = settings.find(key);
  if (value == nullptr) throw_uncounted(fmt::format("no {}", key));
  throw_uncounted(value->is_structured() ? std::string(key) : fmt::format("{} {}", key, describe(*value)));
}

void require_option(const Config& settings, std::string_view key,
                    std::initializer_list<std::string_view> allowed) {
  const auto text = settings.find_text(key);
  if (text && std::ranges::find(allowed, lower_case(*text)) == allowed.end())
    throw_uncounted_value(settings, key);
}

void require_no_option(const Config& settings, std::string_view key) {
  const Json* value = settings.find(key);
  if (value != nullptr && !value->empty() && *value != false) throw_uncounted_value(settings, key);
}

std::optional<Format> read_cache_scheme(const Config& settings) {
  const std::string_view key =
      settings.find("kv_cache_scheme") != nullptr ? "kv_cache_scheme" : "kv_cache_quant_algo";
  const Json* scheme = settings.find(key);
  if (scheme == nullptr) return std::nullopt;
  if (scheme->is_object()) {
    if (scheme->value("num_bits", Json()) != 8 || scheme->value("type", Json()) != "float") {
      throw_uncounted(fmt::format("a {} other than 8-bit float", key));
    }
    return formats::fp8;
  }
  require_option(settings, key, {"fp8", "static", "none"});  // AutoFP8 writes "static"
  return lower_case(scheme->get<std::string>()) == "none" ? std::nullopt : std::optional(formats::fp8);
}

Format grouped_integers(Count bits, std::optional<Count> group, Count scale_bits) {
  constexpr auto names =
      std::to_array<std::string_view>({"int2", "int3", "int4", "int5", "int6", "int7", "int8"});
  const std::string_view name = names.at(bits - 2);
  if (!group) return {.name = name, .block_bits = bits, .row_bits = scale_bits};
  return {.name = name, .block_elements = *group, .block_bits = (*group * bits) + scale_bits};
}

std::optional<Count> read_block_side(const Config& settings, std::string_view key) {
  const Json* sides = settings.find(key);
  if (sides == nullptr) return std::nullopt;
  if (!sides->is_array() || sides->size() != 2 || sides->front() != sides->back() ||
      !sides->front().is_number_integer() || sides->front() < 1 || sides->front() > limits::width) {
    throw_uncounted(fmt::format("a {} that is not a square", key));
  }
  return sides->front().get<Count>();
}

}  // namespace tierline
