#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tierline/core/format.hpp"

namespace tierline {

/// Softmax attention with rotary positions. Multi-head and multi-query are values of `kv_heads`.
struct AttentionMixer {
  Count heads = 0;
  Count kv_heads = 0;
  Count head_dim = 0;
  std::optional<Count> window;  ///< tokens that a query sees, itself included
  bool qkv_bias = false;
  bool output_bias = false;
  bool qk_norm = false;  ///< an RMS norm over each query and key head
};

/// down(activation(gate(x)) * up(x)).
struct GatedMlp {
  Count width = 0;
  bool bias = false;
};

/// What mixes information across tokens, and what transforms each token alone.
using Mixer = std::variant<AttentionMixer>;
using FeedForward = std::variant<GatedMlp>;

/// Layers of one shape, wherever they stand in the stack.
struct LayerGroup {
  Mixer mixer;
  FeedForward feed_forward;
  std::vector<Count> layers;
};

/// A decoder-only language model. Nothing past this type knows a config key.
struct Model {
  std::string name;
  std::string family;
  Count hidden = 0;
  Count vocabulary = 0;
  std::vector<LayerGroup> groups;
  bool tied_head = false;            ///< the output head reuses the embedding table
  std::optional<Count> max_context;  ///< the longest sequence that it was made for
  std::optional<Format> dtype;       ///< of the checkpoint's unquantized tensors
  /// Such as "sliding_window = 4096": what the config left out, where that shapes the model.
  std::vector<std::string> defaults;
  /// Set if the checkpoint is quantized: says how, and where that is declared.
  std::optional<std::string> quantization;
};

inline Count layer_count(const Model& model) {
  Count layers = 0;
  for (const LayerGroup& group : model.groups) layers += std::ssize(group.layers);
  return layers;
}

}  // namespace tierline
