#include "tierline/model/family_parts.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

Count layers_in(const Config& config) { return config.count("num_hidden_layers", limits::layers); }

Count heads_in(const Config& config) { return config.count("num_attention_heads", limits::devices); }

Count implied_head_dim(const Config& config) {
  const Count hidden = config.count("hidden_size");
  const Count heads = heads_in(config);
  if (hidden % heads != 0) {
    throw InputError(
        fmt::format("hidden_size ({}) is not a multiple of num_attention_heads ({})", hidden, heads),
        "correct them, or add head_dim");
  }
  return hidden / heads;
}

}  // namespace

AttentionMixer read_multi_head(const Config& config) {
  return {.heads = heads_in(config), .kv_heads = heads_in(config), .head_dim = implied_head_dim(config)};
}

AttentionMixer read_grouped_query(const Config& config, std::string_view bias_key) {
  const Count heads = heads_in(config);
  const Count kv_heads = config.nullable_count("num_key_value_heads", heads).value_or(heads);
  if (heads % kv_heads != 0) {
    throw InputError(fmt::format("num_attention_heads ({}) is not a multiple of num_key_value_heads ({}{})",
                                 heads, kv_heads, config.has("num_key_value_heads") ? "" : ", by default"),
                     "restore both from the model's original config.json");
  }
  const auto head_dim = config.find_count("head_dim");
  const bool bias = !bias_key.empty() && config.flag(bias_key);
  return {.heads = heads,
          .kv_heads = kv_heads,
          .head_dim = head_dim ? *head_dim : implied_head_dim(config),
          .qkv_bias = bias,
          .output_bias = bias};
}

Mlp read_mlp(const Config& config, std::string_view width_key) { return {.width = config.count(width_key)}; }

Experts read_experts(const Config& config, std::string_view width_key) {
  const Count count = config.count("num_experts", limits::devices);
  return {.count = count,
          .top_k = config.count("num_experts_per_tok", count),
          .expert = read_mlp(config, width_key)};
}

void stack_layers(const Config& config, Model& model, const std::function<Layer(Count)>& describe) {
  std::vector<Layer> layers;
  for (Count layer = 0, count = layers_in(config); layer < count; ++layer) layers.push_back(describe(layer));
  model.groups = group_layers(layers);
}

LayerTest listed_layers(const Config& config, std::string_view key, std::string_view marked,
                        std::string_view rest, LayerTest otherwise) {
  const auto names = config.find_texts(key);
  if (!names) return otherwise;
  if (std::ssize(*names) != layers_in(config)) {
    throw InputError(
        fmt::format("{} has {} entries, but num_hidden_layers is {}", key, names->size(), layers_in(config)),
        "give one entry for each layer");
  }
  std::vector<bool> marks;
  for (const std::string& name : *names) {
    if (name != marked && name != rest) {
      throw InputError(fmt::format("{}: {} is not supported", key, in_quotes(name)),
                       fmt::format("this family has {} and {} layers", rest, marked));
    }
    marks.push_back(name == marked);
  }
  return [marks](Count layer) { return marks[layer]; };
}

LayerTest all_but_every(Count period) {
  return [period](Count layer) { return (layer + 1) % period != 0; };
}

bool all_layers(Count /*layer*/) { return true; }

std::function<Mixer(Count)> windowed(const Config& config, const AttentionMixer& attention,
                                     std::optional<Count> window, const LayerTest& otherwise) {
  const LayerTest slides = listed_layers(config, "layer_types", "sliding_attention", "full_attention",
                                         [=](Count layer) { return window && otherwise(layer); });
  return [=](Count layer) {
    AttentionMixer mixer = attention;
    if (!slides(layer)) return mixer;
    if (!window) {
      throw InputError("layer_types has sliding_attention layers, but no sliding window is in effect",
                       "check model_type, sliding_window and use_sliding_window");
    }
    mixer.window = window;
    return mixer;
  };
}

std::optional<Count> read_switched_window(const Config& config) {
  return config.flag("use_sliding_window") ? config.find_count("sliding_window") : std::nullopt;
}

Experts read_qwen_experts(const Config& config, bool has_shared_expert) {
  Experts experts = read_experts(config, "moe_intermediate_size");
  experts.shared_gate = has_shared_expert;
  if (has_shared_expert && config.find_count("shared_expert_intermediate_size", 0) != 0) {
    experts.shared = read_mlp(config, "shared_expert_intermediate_size");
  }
  return experts;
}

std::function<FeedForward(Count)> qwen_feed_forward(const Config& config, bool has_shared_expert) {
  const std::vector<Count> dense = config.find_counts("mlp_only_layers").value_or(std::vector<Count>());
  const Count period = config.find_count("decoder_sparse_step").value_or(1);
  const bool has_experts = config.find_count("num_experts", 0) != 0;
  return [=](Count layer) -> FeedForward {
    if (!has_experts || (layer + 1) % period != 0 || std::ranges::find(dense, layer) != dense.end())
      return read_mlp(config);
    return read_qwen_experts(config, has_shared_expert);
  };
}

void read_prediction(const Config& config, Model& model, std::string_view key, const Layer& layer,
                     bool own_tables) {
  const Count count = config.find_count(key, 0, limits::layers).value_or(0);
  if (count > 0) model.prediction = {layer, count, own_tables};
}

void refuse_if_set(const Config& config, std::string_view key) {
  const Json* value = config.find(key);
  if (value == nullptr || *value == false || *value == 0) return;
  throw InputError(fmt::format("{}: {} is not supported", key, describe(*value)),
                   "it changes the model's tensors, so no exact answer can be given");
}

}  // namespace tierline
