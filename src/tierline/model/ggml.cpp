// Finds where each weight of a Model stands in the GGUF file that llama.cpp's converter would make of it.
#include "tierline/model/ggml.hpp"

#include <algorithm>
#include <array>

#include "tierline/model/ggml_mixes.hpp"
#include "tierline/model/ggml_types.hpp"
#include "tierline/model/model.hpp"

namespace tierline {
namespace converted {
namespace {

bool family_among(const Model& model, std::initializer_list<std::string_view> families) {
  return std::ranges::find(families, model.family) != families.end();
}

/// Where the converter keeps prediction layers, they count as blocks, which moves the eighths that mixes
/// favour.
Count prediction_blocks(const Model& model) {
  const bool kept =
      family_among(model, {"deepseek_v32", "glm4_moe", "nemotron_h", "qwen3_5", "qwen3_5_moe", "qwen3_next"});
  return model.prediction && kept ? model.prediction->count : 0;
}

/// The sum of `tensors(layer)` over the blocks before `end`.
template <class Tensors>
Count tensors_before(const Model& model, Count end, const Tensors& tensors) {
  Count sum = 0;
  for (const auto& [layer, indices] : model.groups) {
    sum += tensors(layer) * (std::ranges::lower_bound(indices, end) - indices.begin());
  }
  if (!model.prediction) return sum;
  const Count blocks = std::clamp<Count>(end - layer_count(model), 0, prediction_blocks(model));
  return sum + (tensors(model.prediction->layer) * blocks);
}

/// llama.cpp looks at the first layer alone, and there a Mamba hybrid usually has no key heads.
bool has_grouped_heads(const Model& model) {
  const auto* attention = has_any_part<DeltaMixer>(model)
                              ? first_part<AttentionMixer>(model)
                              : std::get_if<AttentionMixer>(&model.groups.front().layer.mixer);
  return attention != nullptr && attention->heads >= 4 * attention->kv_heads;
}

bool is_70b(const Model& model) {
  const auto* attention = first_part<AttentionMixer>(model);
  if (attention == nullptr || layer_count(model) != 80) return false;
  return model.family == "qwen2" || (family_among(model, {"llama", "llava", "mistral", "mixtral"}) &&
                                     attention->heads != attention->kv_heads);
}

MixRole role_of(const Model& model, WeightKind kind) {
  using enum WeightKind;
  // A joined Q, K and V is treated as V.
  const auto unless_joined = [&](MixRole role) {
    return family_among(model, {"bloom", "falcon", "gpt2", "gpt_neox", "phi3"}) ? MixRole::value : role;
  };
  switch (kind) {
    case embedding: return model.tied_head ? MixRole::head : MixRole::embedding;
    case head: return MixRole::head;
    case q: return unless_joined(MixRole::query);
    case k: return unless_joined(MixRole::key);
    case v: return MixRole::value;
    case state_in: return has_any_part<DeltaMixer>(model) ? MixRole::value : MixRole::other;
    case o: return MixRole::output;
    case gate:
    case up:
    case expert_gate:
    case expert_up:
    case shared_gate:
    case shared_up: return MixRole::up;
    case down:
    case expert_down:
    case shared_down: return MixRole::down;
    default: return MixRole::other;
  }
}

Count value_tensors(const Layer& layer) {
  return std::holds_alternative<AttentionMixer>(layer.mixer) ||
                 std::holds_alternative<DeltaMixer>(layer.mixer)
             ? 1
             : 0;
}

Count down_tensors(const Layer& layer) {
  if (const auto* experts = std::get_if<Experts>(&layer.feed_forward)) return experts->shared ? 2 : 1;
  return std::holds_alternative<Mlp>(layer.feed_forward) ? 1 : 0;
}

MixPlace place_of(const Model& model, const WeightSite& site) {
  if (model.groups.empty()) return {};  // an operator on its own has the mix's main type
  const auto* experts = first_part<Experts>(model);
  MixPlace place{.role = role_of(model, site.kind),
                 .count = layer_count(model) + prediction_blocks(model),
                 .experts = experts != nullptr ? experts->count : 0,
                 .routed = site.kind >= WeightKind::expert_gate && site.kind <= WeightKind::expert_down,
                 .grouped = has_grouped_heads(model),
                 .large = is_70b(model),
                 .falcon = model.family == "falcon"};
  // A prediction layer's own tables go by other names, which get no special treatment.
  if (!is_layer_matrix(site.kind) && site.layer > 0) place.role = MixRole::other;
  if (place.role == MixRole::value) {
    place.index = tensors_before(model, site.layer, value_tensors);
    place.count = tensors_before(model, place.count, value_tensors);
  } else {
    place.ordinal =
        tensors_before(model, site.layer, down_tensors) + (site.kind == WeightKind::shared_down ? 1 : 0);
    place.index = place.experts > 1 ? site.layer : place.ordinal;
  }
  return place;
}

/// The converter cuts kv_b_proj in two and transposes the key half, whose short rows often need another type.
Format latent_up_type(const GgmlMix& mix, const LatentMixer& mixer) {
  const Format keys = mix_type(mix, {}, mixer.plain_dim);
  const Format values = mix_type(mix, {}, mixer.latent);
  if (keys == values) return keys;
  const Bytes head =
      stored_size(keys, mixer.latent, mixer.plain_dim) + stored_size(values, mixer.value_dim, mixer.latent);
  return mixed_format(head * mixer.heads, checked_multiply(mixer.heads, mixer.plain_dim + mixer.value_dim),
                      mixer.latent);
}

Format type_of(const GgmlMix& mix, const Model& model, const WeightSite& site) {
  using enum WeightKind;
  const bool is_table = site.kind == positions && site.layer == 0;  // else a prediction layer's projection
  if (site.kind == vector || site.kind == router || is_table) return formats::fp32;
  const auto* latent = site.kind == kv_up ? first_part<LatentMixer>(model) : nullptr;
  return latent != nullptr ? latent_up_type(mix, *latent)
                           : mix_type(mix, place_of(model, site), site.columns);
}

}  // namespace
}  // namespace converted

Encoding ggml_encoding(const Format& type) {
  const bool quantized = type.block_elements > 1 || type.name == "mixed";
  return {type, quantized ? std::optional(formats::q8_1) : std::nullopt};
}

std::span<const WeightScheme> ggml_schemes() {
  static const auto schemes = [] {
    std::vector<WeightScheme> all;
    for (const GgmlMix& mix : ggml_mixes()) {
      const auto encode = [&mix](const Model& model, const WeightSite& site) {
        return std::optional(ggml_encoding(converted::type_of(mix, model, site)));
      };
      all.push_back({.name = std::string(mix.name), .encode = encode, .plain = formats::fp16});
    }
    return all;
  }();
  return schemes;
}

std::span<const Format> ggml_cache_formats() {
  static constexpr std::array all{ggml::q8_0, ggml::q5_1, ggml::q5_0, ggml::q4_1, ggml::q4_0, ggml::iq4_nl};
  return all;
}

}  // namespace tierline
