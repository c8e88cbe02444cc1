#include "tierline/model/families.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

/// What a family takes for an absent key. With no default, the value follows from the other sizes.
struct AttentionDefaults {
  std::optional<Count> kv_heads;
  std::optional<Count> head_dim;
};

constexpr Count default_window = 4096;
constexpr Count default_full_layers = 28;

AttentionMixer read_attention(const Config& config, const AttentionDefaults& defaults) {
  const Count hidden = config.count("hidden_size");
  const Count heads = config.count("num_attention_heads", limits::devices);
  const Count kv_heads =
      config.nullable_count("num_key_value_heads", defaults.kv_heads.value_or(heads)).value_or(heads);
  const auto head_dim = config.nullable_count("head_dim", defaults.head_dim);
  if (heads % kv_heads != 0) {
    throw InputError(fmt::format("num_attention_heads ({}) is not a multiple of num_key_value_heads ({}{})",
                                 heads, kv_heads, config.has("num_key_value_heads") ? "" : ", by default"),
                     "restore both from the model's original config.json");
  }
  if (!head_dim && hidden % heads != 0) {
    throw InputError(
        fmt::format("hidden_size ({}) is not a multiple of num_attention_heads ({})", hidden, heads),
        "correct them, or add head_dim");
  }
  return {.heads = heads, .kv_heads = kv_heads, .head_dim = head_dim.value_or(hidden / heads)};
}

GatedMlp read_mlp(const Config& config) { return {.width = config.count("intermediate_size")}; }

/// Which layers have the window: those that `layer_types` names, else all from `first_windowed` on.
std::vector<bool> windowed_layers(const Config& config, Count first_windowed) {
  const Count layers = config.count("num_hidden_layers", limits::layers);
  const auto types = config.find_texts("layer_types");
  if (types && std::ssize(*types) != layers) {
    throw InputError(
        fmt::format("layer_types has {} entries, but num_hidden_layers is {}", types->size(), layers),
        "give one entry for each layer");
  }
  std::vector<bool> windowed;
  for (Count layer = 0; layer < layers; ++layer) {
    if (types && (*types)[layer] != "sliding_attention" && (*types)[layer] != "full_attention") {
      throw InputError(fmt::format("layer_types: {} is not supported", in_quotes((*types)[layer])),
                       "this family has full_attention and sliding_attention layers");
    }
    windowed.push_back(types ? (*types)[layer] == "sliding_attention" : layer >= first_windowed);
  }
  return windowed;
}

/// The layers with full attention, and those with `window` if there is one.
std::vector<LayerGroup> stack_layers(const Config& config, AttentionMixer attention, const GatedMlp& mlp,
                                     std::optional<Count> window = {}, Count first_windowed = 0) {
  std::vector<LayerGroup> groups{{attention, mlp, {}}};
  attention.window = window;
  groups.push_back({attention, mlp, {}});
  Count layer = 0;
  for (const bool windowed : windowed_layers(config, window ? first_windowed : limits::layers)) {
    if (windowed && !window) {
      throw InputError("layer_types has sliding_attention layers, but no sliding window is in effect",
                       "check model_type, sliding_window and use_sliding_window");
    }
    groups[windowed ? 1 : 0].layers.push_back(layer++);
  }
  std::erase_if(groups, [](const LayerGroup& group) { return group.layers.empty(); });
  return groups;
}

/// Qwen configs carry a `sliding_window` that is off unless `use_sliding_window` says otherwise.
std::vector<LayerGroup> stack_qwen_layers(const Config& config, const AttentionMixer& attention) {
  if (!config.flag("use_sliding_window")) return stack_layers(config, attention, read_mlp(config));
  return stack_layers(config, attention, read_mlp(config),
                      config.nullable_count("sliding_window", default_window),
                      config.find_count("max_window_layers", 0).value_or(default_full_layers));
}

std::vector<LayerGroup> llama(const Config& config) {
  AttentionMixer attention = read_attention(config, {});
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  GatedMlp mlp = read_mlp(config);
  mlp.bias = config.flag("mlp_bias");
  return stack_layers(config, attention, mlp);
}

std::vector<LayerGroup> mistral(const Config& config) {
  const AttentionMixer attention = read_attention(config, {.kv_heads = 8});
  return stack_layers(config, attention, read_mlp(config),
                      config.nullable_count("sliding_window", default_window));
}

std::vector<LayerGroup> qwen2(const Config& config) {
  AttentionMixer attention = read_attention(config, {.kv_heads = 32});
  attention.qkv_bias = true;
  return stack_qwen_layers(config, attention);
}

std::vector<LayerGroup> qwen3(const Config& config) {
  AttentionMixer attention = read_attention(config, {.kv_heads = 32, .head_dim = 128});
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  attention.qk_norm = true;
  return stack_qwen_layers(config, attention);
}

}  // namespace

std::span<const Family> families() {
  static const std::array all{
      Family{"llama", {"LlamaForCausalLM", "LLaMAForCausalLM"}, llama},
      Family{"mistral", {"MistralForCausalLM"}, mistral},
      Family{"qwen2", {"Qwen2ForCausalLM"}, qwen2},
      Family{"qwen3", {"Qwen3ForCausalLM"}, qwen3},
  };
  return all;
}

}  // namespace tierline
