#pragma once

#include <optional>
#include <vector>

#include "tierline/lower/numerics.hpp"
#include "tierline/program/operators.hpp"

namespace tierline {

/// `data` replicas, each of `pipeline` stages, each of `tensor` ranks. The other two degrees divide `tensor`.
struct Parallelism {
  Count tensor = 1;
  Count pipeline = 1;
  Count data = 1;
  Count expert = 1;          ///< groups of a stage's ranks that hold different routed experts
  Count attention_data = 1;  ///< groups that serve different sequences, and share only the routed experts
  std::vector<Count> stage_layers;  ///< if empty, as even as they can be
};

inline Count replica_devices(const Parallelism& parallel) { return parallel.tensor * parallel.pipeline; }
inline Count device_count(const Parallelism& parallel) { return replica_devices(parallel) * parallel.data; }
/// The ranks that split all but the routed experts.
inline Count attention_ranks(const Parallelism& parallel) {
  return parallel.tensor / parallel.attention_data;
}
/// The ranks that split one routed expert.
inline Count expert_ranks(const Parallelism& parallel) { return parallel.tensor / parallel.expert; }

/// With another tensor-parallel degree. An expert or attention degree that covers all ranks goes on doing so.
inline Parallelism with_ranks(Parallelism parallel, Count ranks) {
  for (Count* degree : {&parallel.expert, &parallel.attention_data}) {
    if (*degree > 1 && *degree == parallel.tensor) *degree = ranks;
  }
  parallel.tensor = ranks;
  return parallel;
}

/// What the host keeps, and the device fetches each time that it needs it.
struct Streamed {
  double weight_share = 0;  ///< of the layers' weights
  Bytes weight_bytes;       ///< or so much of them, for each device
  double kv_share = 0;
  bool pinned = true;
  bool prefetched = true;
};

inline bool streams_weights(const Streamed& streamed) {
  return streamed.weight_share > 0 || streamed.weight_bytes.value > 0;
}
inline bool streams_anything(const Streamed& streamed) {
  return streams_weights(streamed) || streamed.kv_share > 0;
}

/// What the host keeps and computes, as in llama.cpp. It always has the embedding table.
struct HostLayers {
  Count layers = 0;         ///< from the first
  Count expert_layers = 0;  ///< the routed experts of so many, from the first
  bool head = false;
  bool attention = false;  ///< with every cache
};

/// A forward pass that is there to be differentiated: it keeps no cache, and ends in a loss.
struct ForTraining {
  bool splits_sequence = false;  ///< between the branches, each tensor-parallel rank has a part of the stream
  bool hides_tensor_collectives = false;
  Fusion loss = Fusion::full;
  Count context_ranks = 1;  ///< each has a part of every sequence
  Count adapter_rank = 0;   ///< of LoRA, on every matrix of the layers
};

/// The choices that turn a Model into Programs.
struct Plan {
  Numerics numerics;
  Parallelism parallel;
  Fusion fusion = Fusion::full;
  AttentionKernel attention = AttentionKernel::flash;
  Routing routing;
  bool expands_latents = false;  ///< latent attention caches whole keys and values
  Streamed streamed;
  std::optional<HostLayers> on_host;
  std::optional<ForTraining> training;
};

/// Eager PyTorch runs some operators as several, and autograd saves what passes between those.
inline bool trains_eagerly(const Plan& plan) { return plan.training && plan.fusion == Fusion::none; }

}  // namespace tierline
