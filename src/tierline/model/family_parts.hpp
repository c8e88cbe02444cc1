#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/model/config.hpp"
#include "tierline/model/model.hpp"

/// The pieces that families are described with.
namespace tierline {

using LayerTest = std::function<bool(Count layer)>;

/// As many KV heads as query heads, of hidden / heads each.
AttentionMixer read_multi_head(const Config& config);
/// With num_key_value_heads and head_dim. `bias_key` puts a bias on all four projections.
AttentionMixer read_grouped_query(const Config& config, std::string_view bias_key = {});

Mlp read_mlp(const Config& config, std::string_view width_key = "intermediate_size");
Experts read_experts(const Config& config, std::string_view width_key);

/// Sets the model's layers: `describe(i)` for each of num_hidden_layers.
void stack_layers(const Config& config, Model& model, const std::function<Layer(Count)>& describe);

/// The layers that the list under `key` calls `marked`; if there is no list, those that pass `otherwise`.
/// Every other entry must be `rest`.
LayerTest listed_layers(const Config& config, std::string_view key, std::string_view marked,
                        std::string_view rest, LayerTest otherwise);

/// All but the last of each `period` layers.
LayerTest all_but_every(Count period);
bool all_layers(Count layer);

/// The mixer of each layer: `attention`, with `window` in the layers that layer_types names or that pass
/// `otherwise`.
std::function<Mixer(Count)> windowed(const Config& config, const AttentionMixer& attention,
                                     std::optional<Count> window, const LayerTest& otherwise);

/// Qwen configs carry a sliding_window that is off unless use_sliding_window says otherwise.
std::optional<Count> read_switched_window(const Config& config);

Experts read_qwen_experts(const Config& config, bool has_shared_expert);
/// Those in the layers that decoder_sparse_step and mlp_only_layers leave, and a dense network in the rest.
std::function<FeedForward(Count)> qwen_feed_forward(const Config& config, bool has_shared_expert);

/// Adds the prediction layers that `key` counts, shaped like `layer`.
void read_prediction(const Config& config, Model& model, std::string_view key, const Layer& layer,
                     bool own_tables);

/// Refuses a setting that gives the family tensors which are not described.
void refuse_if_set(const Config& config, std::string_view key);

}  // namespace tierline
