#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "tierline/core/format.hpp"

namespace tierline {

struct Model;

/// What a weight is for. Matrices that a checkpoint stores joined, such as Q, K and V, are apart here.
enum class WeightKind : std::uint8_t {
  vector,  ///< norms, biases, convolutions and other small tensors
  embedding,
  positions,  ///< also the few projections outside the layers
  head,
  router,
  indexer_weights,

  // From here on: the matrices of the layers, which are what quantization usually covers.
  q,
  k,
  v,
  o,
  q_down,  ///< latent attention: q_a_proj, q_b_proj, kv_a_proj_with_mqa, kv_b_proj
  q_up,
  kv_down,
  kv_up,
  indexer_q,
  indexer_k,
  gate,
  up,
  down,
  expert_gate,
  expert_up,
  expert_down,
  shared_gate,
  shared_up,
  shared_down,
  state_in,     ///< in_proj of a Mamba layer; q, k and v of a gated delta layer
  state_gate,   ///< z of a gated delta layer
  state_rates,  ///< x_proj of Mamba 1; b and a of a gated delta layer
  state_step,   ///< dt_proj of Mamba 1
  state_out,
};

constexpr bool is_layer_matrix(WeightKind kind) { return kind >= WeightKind::q; }

struct WeightSite {
  WeightKind kind = WeightKind::vector;
  Count layer = 0;    ///< prediction layers count on from the last; zero outside the layers
  Count columns = 1;  ///< inputs of the whole matrix, before any sharding
};

/// How one weight is stored and multiplied.
struct Encoding {
  Format format;
  std::optional<Format> inputs;  ///< what activations are quantized to, where the device can multiply them

  friend bool operator==(const Encoding&, const Encoding&) = default;
};

/// How a checkpoint, or a value of --weights, stores each weight.
struct WeightScheme {
  std::string name;
  /// Nothing for a weight that stays in the plain format. A tied table is asked for as the embedding.
  /// Lowering calls this for every weight of every layer, so it must be quick. For an operator on its own,
  /// the model is empty.
  std::function<std::optional<Encoding>(const Model&, const WeightSite&)> encode;
  std::optional<Format> plain;  ///< also of the activations; if empty, the model's 16-bit type
  std::optional<Format> kv;     ///< the cache format that the checkpoint asks for
};

}  // namespace tierline
