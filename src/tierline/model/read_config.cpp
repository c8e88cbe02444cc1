#include "tierline/model/read_config.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/names.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/families.hpp"

namespace tierline {
namespace {

const Family* find_family(std::string_view type) {
  for (const auto table : {dense_families(), expert_families(), recurrent_families()}) {
    if (const auto index = find_name(type, names_in(table, &Family::model_type))) return &table[*index];
  }
  return nullptr;
}

const Family& require_family(std::string_view type) {
  if (const Family* family = find_family(type)) return *family;
  throw InputError(fmt::format("model_type {} is not supported", in_quotes(type)),
                   "tierline reads decoder-only language models of the types in docs/models.md");
}

void require_architecture(const Config& config, std::string_view expected) {
  for (const std::string& name : config.find_texts("architectures").value_or(std::vector<std::string>())) {
    if (lower_case(name) == lower_case(expected)) continue;
    throw InputError(
        fmt::format("architectures: {} is not supported", in_quotes(name)),
        fmt::format(
            R"(of this type, tierline reads {}; remove "architectures" only if this model has the same tensors)",
            expected));
  }
}

std::optional<Format> read_format(const Config& config, std::string_view key) {
  const auto text = config.find_text(key);
  if (!text || *text == "auto") return std::nullopt;
  const std::string name = lower_case(split(*text, '.').back());  // "torch.float16"
  if (name == "bfloat16" || name == "bf16") return formats::bf16;
  if (name == "float16" || name == "fp16" || name == "half") return formats::fp16;
  if (name == "float32" || name == "fp32" || name == "float") return formats::fp32;
  throw InputError(fmt::format("{}: {} is not supported", key, in_quotes(*text)),
                   "set it to bfloat16, float16 or float32, and choose other formats with --weights");
}

std::optional<Format> read_dtype(const Config& config) {
  return read_format(config, config.find("dtype") != nullptr ? "dtype" : "torch_dtype");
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

/// Transformers leaves a size out of a nested config when it equals the default. At the top it never does,
/// so there a missing one means a damaged file.
Json defaults_from(std::string_view members, bool is_nested) {
  Json defaults = Json::parse(fmt::format("{{{}}}", members));
  if (!defaults.contains("tie_word_embeddings")) defaults["tie_word_embeddings"] = false;
  if (is_nested) return defaults;
  for (const char* key :
       {"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "vocab_size"})
    defaults.erase(key);
  return defaults;
}

void read_decoder(const Config& config, const Family& family, Model& model) {
  model.hidden = config.count("hidden_size");
  model.vocabulary = config.count("vocab_size");
  family.describe(config, model);
  model.max_context = read_max_context(config);
  model.rotary_positions = model.max_context.value_or(0);
  // Gemma 3 states its length with the stretch already applied.
  if (std::string_view(family.model_type).starts_with("gemma3"))
    model.max_context = config.find_count("max_position_embeddings");
  model.dtype = read_dtype(config);
  model.state_dtype = read_format(config, "mamba_ssm_cache_dtype");
}

/// The decoder is under text_config, or at the top. Its dtype and whether its head is tied may be at either
/// level.
void read_wrapped(const Config& whole, const Json& root, const Wrapper& wrapper, Model& model) {
  const auto nested = whole.find_object("text_config");
  const bool has_own_type = wrapper.text_defaults.empty() && nested;
  const std::string type = (has_own_type ? nested->find_text("model_type") : std::nullopt)
                               .value_or(std::string(wrapper.text_type));
  const Family& family = require_family(type);
  const Json defaults = defaults_from(wrapper.text_defaults.empty() ? family.defaults : wrapper.text_defaults,
                                      nested.has_value());
  const Config text(nested ? root["text_config"] : root, model.defaults, &defaults);
  read_decoder(text, family, model);

  constexpr std::string_view tie = "tie_word_embeddings";
  if (whole.has(tie) || text.has(tie)) {
    const bool text_decides = text.has(tie) && (wrapper.tying == Tying::either || !whole.has(tie));
    model.tied_head = whole.flag(tie) || (text_decides && text.flag(tie));
  } else {
    model.tied_head = wrapper.tying == Tying::outer_tied;
    model.defaults.push_back(fmt::format("{} = {}", tie, model.tied_head));
  }
  if (!model.dtype) model.dtype = read_dtype(whole);
  model.vision_parameters = wrapper.vision_parameters(whole, model.hidden);
}

}  // namespace

Model read_config(const Document& document) {
  return read_config(parse_json_object(document), document.name);
}

Model read_config(const Json& root, const std::string& name) {
  return within(name, [&] {
    Model model{.name = name};
    const Config whole(root, model.defaults);
    const auto type = whole.find_text("model_type");
    if (!type) throw InputError("model_type is missing", "give the config.json of a language model");

    if (const auto index = find_name(*type, names_in(wrappers(), &Wrapper::model_type))) {
      const Wrapper& wrapper = wrappers()[*index];
      require_architecture(whole, wrapper.architecture);
      model.family = wrapper.model_type;
      read_wrapped(whole, root, wrapper, model);
      return model;
    }
    const Family& family = require_family(*type);
    require_architecture(whole, family.architecture);
    model.family = family.model_type;
    const Json defaults = defaults_from(family.defaults, false);
    const Config config(root, model.defaults, &defaults);
    read_decoder(config, family, model);
    model.tied_head = config.flag("tie_word_embeddings");
    return model;
  });
}

}  // namespace tierline
