#include "tierline/model/read_config.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/names.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/families.hpp"

namespace tierline {
namespace {

const Family& find_family(const Config& config) {
  const auto names = names_in(families(), &Family::model_type);
  const std::vector<std::string> supported(names.begin(), names.end());
  const auto type = config.find_text("model_type");
  if (!type) {
    throw InputError("model_type is missing",
                     "give the config.json of a language model whose type is " + list_of(supported, "or"));
  }
  const auto index = find_name(*type, names);
  if (!index) {
    throw InputError(fmt::format("model_type {} is not supported", in_quotes(*type)),
                     "tierline reads the types " + list_of(supported, "and"));
  }
  const Family& family = families()[*index];
  for (const std::string& name : config.find_texts("architectures").value_or(std::vector<std::string>())) {
    if (find_name(name, family.architectures)) continue;
    throw InputError(fmt::format("architectures: {} is not supported", in_quotes(name)),
                     fmt::format("of the type {}, tierline reads {}; remove \"architectures\" only if this "
                                 "model has the same tensors",
                                 family.model_type, family.architectures.front()));
  }
  return family;
}

std::optional<Format> read_dtype(const Config& config) {
  const std::string_view key = config.find("dtype") != nullptr ? "dtype" : "torch_dtype";
  const auto text = config.find_text(key);
  if (!text || *text == "auto") return std::nullopt;
  const std::string name = lower_case(split(*text, '.').back());  // "torch.float16"
  if (name == "bfloat16" || name == "bf16") return formats::bf16;
  if (name == "float16" || name == "fp16" || name == "half") return formats::fp16;
  if (name == "float32" || name == "fp32" || name == "float") return formats::fp32;
  throw InputError(fmt::format("{}: {} is not supported", key, in_quotes(*text)),
                   "set it to bfloat16, float16 or float32, and choose other formats with --weights");
}

/// Linear, dynamic and YaRN scaling stretch the length that the config states; Llama 3's is already in it.
std::optional<Count> read_max_context(const Config& config) {
  const auto stated = config.find_count("max_position_embeddings");
  auto rope = config.find_object("rope_scaling");
  if (!rope) rope = config.find_object("rope_parameters");
  if (!stated || !rope) return stated;
  const std::string type = rope->find_text("rope_type").value_or(rope->find_text("type").value_or(""));
  if (type != "linear" && type != "dynamic" && type != "yarn") return stated;
  const auto original =
      static_cast<double>(rope->find_count("original_max_position_embeddings").value_or(*stated));
  const double stretched = original * rope->find_number("factor").value_or(1);
  return static_cast<Count>(std::clamp<double>(stretched, static_cast<double>(*stated), limits::tokens));
}

std::optional<std::string> read_quantization(const Config& config) {
  // MLX writes "quantization", and early compressed-tensors "compression_config".
  for (const std::string_view key : {"quantization_config", "compression_config", "quantization"}) {
    const Json* declared = config.find(key);
    if (declared == nullptr || declared->empty()) continue;
    const auto settings = declared->is_object() ? config.find_object(key) : std::nullopt;
    const auto method = settings ? settings->find_text("quant_method") : std::nullopt;
    return method ? fmt::format("{} with quant_method {}", key, in_quotes(*method)) : std::string(key);
  }
  return std::nullopt;
}

}  // namespace

Model read_config(const Document& document) {
  const Json root = parse_json_object(document);
  return within(document.name, [&] {
    std::vector<std::string> defaults;
    const Config config(root, defaults);
    const Family& family = find_family(config);
    return Model{.name = document.name,
                 .family = std::string(family.model_type),
                 .hidden = config.count("hidden_size"),
                 .vocabulary = config.count("vocab_size"),
                 .groups = family.read_layers(config),
                 .tied_head = config.stated_flag("tie_word_embeddings", false),
                 .max_context = read_max_context(config),
                 .dtype = read_dtype(config),
                 .defaults = defaults,
                 .quantization = read_quantization(config)};
  });
}

}  // namespace tierline
