#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "tierline/core/format.hpp"
#include "tierline/model/weight_scheme.hpp"

namespace tierline {

/// The half of a layer that some hybrids leave out.
struct Absent {
  friend bool operator==(Absent, Absent) = default;
};

enum class QkNorm : std::uint8_t {
  none,
  per_head,    ///< one weight of head_dim for all query heads, and one for all key heads
  projection,  ///< a weight as wide as each projection
};

/// Softmax attention. Multi-head and multi-query are values of `kv_heads`.
struct AttentionMixer {
  Count heads = 0;
  Count kv_heads = 0;
  Count head_dim = 0;
  std::optional<Count> window;  ///< tokens that a query sees, itself included
  bool chunked = false;         ///< the window does not slide, but starts afresh when it is full
  bool qkv_bias = false;
  bool output_bias = false;
  QkNorm qk_norm = QkNorm::none;
  bool rotary = true;
  bool gated = false;  ///< the query projection is twice as wide, and its second half gates the result
  bool sinks = false;  ///< a learned score for each head

  friend bool operator==(const AttentionMixer&, const AttentionMixer&) = default;
};

/// Picks the `top_k` tokens that a query attends to, with keys of its own.
struct Indexer {
  Count heads = 0;
  Count head_dim = 0;
  Count top_k = 0;

  friend bool operator==(const Indexer&, const Indexer&) = default;
};

/// DeepSeek's attention, which caches one latent and one rotary key for all heads.
struct LatentMixer {
  Count heads = 0;
  std::optional<Count> query_rank;  ///< without it, queries are one plain projection
  Count latent = 0;
  Count plain_dim = 0;  ///< the part of a key head without positions
  Count rotary_dim = 0;
  Count value_dim = 0;
  bool bias = false;  ///< on the two down-projections and the output
  std::optional<Indexer> indexer;
  /// Whole keys and values are cached instead, as llama.cpp does for older files.
  bool expanded_cache = false;

  friend bool operator==(const LatentMixer&, const LatentMixer&) = default;
};

/// Mamba 1: `state` elements for each of `width` channels.
struct MambaMixer {
  Count width = 0;
  Count state = 0;
  Count step_rank = 0;
  Count kernel = 0;
  bool bias = false;
  bool convolution_bias = true;
  bool rate_norms = false;  ///< Jamba normalizes dt, B and C

  friend bool operator==(const MambaMixer&, const MambaMixer&) = default;
};

/// Mamba 2: a head_dim x state matrix for each head, with B and C shared within a group.
struct Mamba2Mixer {
  Count heads = 0;
  Count head_dim = 0;
  Count groups = 0;
  Count state = 0;
  Count kernel = 0;
  bool bias = false;
  bool convolution_bias = true;

  friend bool operator==(const Mamba2Mixer&, const Mamba2Mixer&) = default;
};

/// The inputs of all heads, then B and C.
constexpr Count convolved_channels(const Mamba2Mixer& mixer) {
  return (mixer.heads * mixer.head_dim) + (2 * mixer.groups * mixer.state);
}

/// Gated DeltaNet, a linear attention: a key_dim x value_dim matrix for each value head.
struct DeltaMixer {
  Count key_heads = 0;
  Count value_heads = 0;
  Count key_dim = 0;
  Count value_dim = 0;
  Count kernel = 0;

  friend bool operator==(const DeltaMixer&, const DeltaMixer&) = default;
};

/// Queries, keys and values.
constexpr Count convolved_channels(const DeltaMixer& mixer) {
  return (2 * mixer.key_heads * mixer.key_dim) + (mixer.value_heads * mixer.value_dim);
}

/// down(activation(up(x))), or if gated down(activation(gate(x)) * up(x)).
struct Mlp {
  Count width = 0;
  bool bias = false;
  bool gated = true;

  friend bool operator==(const Mlp&, const Mlp&) = default;
};

/// A router sends each token to `top_k` of `count` experts. Every token also passes through `shared`.
struct Experts {
  Count count = 0;
  Count top_k = 0;
  Mlp expert;
  std::optional<Mlp> shared;  ///< several shared experts are one wider one
  bool shared_gate = false;   ///< one more router row, which scales the shared expert
  bool router_bias = false;

  friend bool operator==(const Experts&, const Experts&) = default;
};

/// What mixes information across tokens, and what transforms each token alone.
using Mixer = std::variant<AttentionMixer, LatentMixer, MambaMixer, Mamba2Mixer, DeltaMixer, Absent>;
using FeedForward = std::variant<Mlp, Experts, Absent>;

struct Layer {
  Mixer mixer;
  FeedForward feed_forward;

  friend bool operator==(const Layer&, const Layer&) = default;
};

/// Layers of one shape, wherever they stand in the stack.
struct LayerGroup {
  Layer layer;
  std::vector<Count> indices;
};

/// Where a layer's norms stand.
enum class Wiring : std::uint8_t {
  norm_before,     ///< each half in turn, with a norm before it
  norm_after,      ///< ... after it
  norm_both,       ///< ... before and after it
  parallel,        ///< both halves read the same stream, each through its own norm
  parallel_shared  ///< ... through one norm
};

/// Layers that predict further tokens. Each joins a token's embedding to the last hidden state.
struct Prediction {
  Layer layer;
  Count count = 0;
  bool own_tables = false;  ///< each has its own embedding and head
};

/// The bytes in a checkpoint's table of tensors.
struct StoredSizes {
  Bytes decoder;
  Bytes vision;
  Bytes prediction;
};

/// A decoder-only language model. Nothing past this type knows a config key.
struct Model {
  std::string name;
  std::string family;
  Count hidden = 0;
  Count vocabulary = 0;
  std::vector<LayerGroup> groups;
  Wiring wiring = Wiring::norm_before;
  bool norm_weight = true;
  bool norm_bias = false;
  bool embedding_norm = false;
  bool final_norm = true;
  Count positions = 0;                   ///< rows of a learned table
  std::optional<Count> embedding_width;  ///< if not `hidden`; a projection then stands at each end
  bool tied_head = false;                ///< the output head reuses the embedding table
  bool head_bias = false;
  std::optional<Count> max_context;  ///< the longest sequence that it was made for

  Count rotary_positions = 0;  ///< that its rotary embedding is stretched to, which can be more

  Count vision_parameters = 0;  ///< the tower and its projector
  std::optional<Prediction> prediction;

  std::optional<Format> dtype;        ///< of the checkpoint's unquantized tensors
  std::optional<Format> state_dtype;  ///< of recurrent state, where that differs
  /// How a quantized checkpoint stores its weights.
  std::optional<WeightScheme> stored_as;
  /// Set instead if it is quantized in a way that cannot be read: says how, and where that is declared.
  std::optional<std::string> unread_quantization;
  /// Set if its table of tensors was read.
  std::optional<StoredSizes> stored_sizes;

  /// Such as "sliding_window = 4096": what the config left out, where that shapes the model.
  std::vector<std::string> defaults;
  /// Sentences on anything else that its reader was unsure of.
  std::vector<std::string> warnings;
};

Count layer_count(const Model& model);

/// The first mixer or feed-forward part of this kind in the model's layers, or null.
template <class Part>
const Part* first_part(const Model& model) {
  for (const LayerGroup& group : model.groups) {
    if constexpr (std::is_constructible_v<Mixer, Part>) {
      if (const auto* part = std::get_if<Part>(&group.layer.mixer)) return part;
    } else {
      if (const auto* part = std::get_if<Part>(&group.layer.feed_forward)) return part;
    }
  }
  return nullptr;
}

template <class... Parts>
bool has_any_part(const Model& model) {
  return ((first_part<Parts>(model) != nullptr) || ...);
}

/// Groups equal layers, in order of first appearance.
std::vector<LayerGroup> group_layers(const std::vector<Layer>& layers);

}  // namespace tierline
