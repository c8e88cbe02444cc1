#include "tierline/model/checkpoint.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/quantization.hpp"
#include "tierline/model/read_config.hpp"

namespace tierline {
namespace {

/// Quantization settings, with the key or the file that holds them.
struct Declaration {
  std::string place;
  Json settings;
};

std::string text_member(const Json& object, const char* key) {
  const auto member = object.find(key);
  return member != object.end() && member->is_string() ? member->get<std::string>() : std::string();
}

std::optional<Declaration> declaration_in(const Json& config) {
  // Early compressed-tensors writes "compression_config". MLX writes "quantization", and may copy it to the
  // usual key, so that is looked for first.
  for (const char* key : {"quantization", "quantization_config", "compression_config"}) {
    const auto member = config.find(key);
    if (member != config.end() && !member->empty() && *member != false) return Declaration{key, *member};
  }
  return std::nullopt;
}

/// Some quantizers leave config.json as it was, and declare themselves in a file beside it.
std::optional<Declaration> declaration_beside(const Folder& folder, const std::string& stem) {
  if (!folder.open || stem == "-") return std::nullopt;  // standard input has nothing beside it
  std::vector<std::string> prefixes;
  if (stem != "config") prefixes.push_back(stem + ".");
  // Where the folder has a config.json, a sidecar without a prefix belongs to that.
  if (stem == "config" || !folder.open("config.json")) prefixes.emplace_back();
  for (const std::string& prefix : prefixes) {
    for (const char* sidecar : {"hf_quant_config.json", "quantize_config.json", "quant_config.json"}) {
      if (const auto file = folder.open(prefix + sidecar)) {
        return Declaration{prefix + sidecar, parse_json_object(read_document(*file, limits::file_bytes))};
      }
    }
  }
  return std::nullopt;
}

/// Sidecars and early configs have no quant_method, but each has keys that only its tool writes.
std::string implied_method(const Declaration& declared) {
  const Json& settings = declared.settings;
  if (settings.contains("quant_algo") || declared.place.ends_with("hf_quant_config.json")) return "modelopt";
  if (settings.contains("w_bit")) return "awq";
  if (settings.contains("desc_act") || declared.place.ends_with("quantize_config.json")) return "gptq";
  if (settings.contains("load_in_8bit") || settings.contains("load_in_4bit")) return "bitsandbytes";
  return settings.contains("config_groups") ? "compressed-tensors" : "";
}

void apply_declaration(Model& model, const Declaration& declared, const QuantizedModel& subject) {
  const std::string stated = text_member(declared.settings, "quant_method");
  const std::string phrase = stated.empty()
                                 ? declared.place
                                 : fmt::format("{} with quant_method {}", declared.place, in_quotes(stated));
  if (!declared.settings.is_object() || declared.place == "quantization") {
    model.unread_quantization = phrase;
    return;
  }
  // Settings that cannot be read are no error yet, since --weights replaces them.
  try {
    const std::string method = stated.empty() ? implied_method(declared) : lower_case(stated);
    const auto quantization = read_quantization(method, Config(declared.settings, model.defaults), subject);
    if (!quantization) {
      model.unread_quantization = phrase;
      return;
    }
    model.stored_as = resolve_quantization(*quantization, subject, model.warnings);
    if (method == "fp8" && quantization->rules.front().encoding.format.tile_bytes > 0) {
      model.defaults.emplace_back("dtype of weight_scale_inv = float32");
    }
  } catch (const InputError& error) {
    model.unread_quantization =
        fmt::format("{} {} {}", phrase, stated.empty() ? "with" : "and", error.cause());
  }
}

}  // namespace

Model read_checkpoint_config(const Document& config, const Folder& folder, const std::string& stem) {
  const Json root = parse_json_object(config);
  Model model = read_config(root, config.name);
  const Json text_config = root.value("text_config", Json());
  auto declared = declaration_in(root);
  if (!declared) declared = declaration_in(text_config);
  if (!declared) declared = declaration_beside(folder, stem);
  if (declared) {
    apply_declaration(
        model, *declared,
        {&model, text_member(text_config, "model_type"), text_member(root, "transformers_version")});
  }
  return model;
}

}  // namespace tierline
