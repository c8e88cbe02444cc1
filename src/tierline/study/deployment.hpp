#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "tierline/engine/profile.hpp"
#include "tierline/estimate/calibration.hpp"
#include "tierline/ledger/floor.hpp"
#include "tierline/lower/plan.hpp"

namespace tierline {

/// A fixed batch of equal requests, over all replicas.
struct Workload {
  Count batch = 1;
  Count input = 1024;
  Count output = 128;
  Count prefix =
      0;  ///< input tokens that all have in common, and that an earlier request has left in the cache
};

/// Drafts some tokens, and checks them all in one step of the model.
struct Speculation {
  enum class Drafter : std::uint8_t { head, ngram, model };

  Drafter drafter = Drafter::head;
  Model model;  ///< for Drafter::model
  Count tokens = 3;
  double acceptance = 0.7;  ///< the chance that a token is kept, if those before it were
};

/// `draft` is "head", "ngram", or a model for `load` to read. The acceptance is a guess that suits it.
Speculation speculation_with(std::string_view draft, const std::function<Model(std::string_view)>& load);

/// "head", "ngram", or the draft model's name.
std::string draft_name(const Speculation& speculation);

/// Room to keep for what the workload does not state.
struct Headroom {
  double share = 0;  ///< of each device's capacity
  double burst = 0;  ///< more sequences, as a share of the batch
  Count failed_hosts = 0;
};

/// Empty ones take the engine's defaults, or what the workload needs.
struct EngineFlags {
  std::optional<double> memory_fraction;
  std::optional<Count> chunk_tokens;
  std::optional<Count> page_tokens;
  std::optional<Count> max_context;
  std::optional<Count> max_sequences;  ///< in one replica
  bool full_windows = false;
  std::optional<Count> gpu_layers;
  Count cpu_moe = 0;
};

/// A model on some devices, as the user states it. Empty formats take their defaults.
struct Deployment {
  Model model;
  Machine machine;
  Workload workload;
  std::optional<WeightScheme> weights;
  std::optional<Format> kv;
  Parallelism parallel;
  Fusion fusion = Fusion::full;
  AttentionKernel attention = AttentionKernel::flash;
  Overlap overlap = Overlap::full;
  Routing routing;
  Streamed streamed;
  std::optional<Speculation> speculation;
  Headroom headroom;
  std::optional<EngineProfile> engine;
  EngineFlags flags;
  std::shared_ptr<const Calibration> calibration;  ///< if empty, the built-in one
};

inline bool runs_llama_cpp(const Deployment& deployment) {
  return deployment.engine && deployment.engine->kind == EngineKind::llama_cpp;
}

/// Throws InputError for values out of range, and for flags that do not go together.
void validate(const Deployment& deployment);
void validate(const Workload& workload);

Plan plan_for(const Deployment& deployment);

/// What --gpu-layers counts up to: the layers, a GGUF file's prediction layers, and the head.
Count offloadable_layers(const Model& model);

Count host_count(const Deployment& deployment);

/// Tokens that a round of speculation yields on average: the model's own, and the drafts up to the first
/// miss.
double tokens_per_round(const Speculation& speculation);

/// Without speculation a round is a plain step of decode, which drafts nothing and yields one token.
inline Count drafted_tokens(const Deployment& deployment) {
  return deployment.speculation ? deployment.speculation->tokens : 0;
}
inline double tokens_per_round(const Deployment& deployment) {
  return deployment.speculation ? tokens_per_round(*deployment.speculation) : 1;
}

}  // namespace tierline
