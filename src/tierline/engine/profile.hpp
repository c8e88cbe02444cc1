#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/engine/paging.hpp"
#include "tierline/engine/version.hpp"
#include "tierline/lower/recompute.hpp"
#include "tierline/lower/stages.hpp"

namespace tierline {

/// What an engine's memory fraction has to cover.
enum class Budget : std::uint8_t {
  none,               ///< it has no such setting, and takes what it needs
  everything,         ///< a share of the total, for weights, activations and cache
  weights_and_cache,  ///< a share of what is free before loading
  cache,              ///< a share of what everything else leaves
};
constexpr auto names_of(Budget /*tag*/) {
  return make_names("none", "everything", "weights-and-cache", "cache");
}

/// An engine's defaults on devices of at least some size.
struct EngineDefaults {
  Bytes from;
  std::vector<std::string> except;  ///< compute capabilities
  std::optional<Count> chunk_tokens;
  std::optional<Count> sequences;
  Count graph_batch = 0;
  Count wide_graph_batch = 0;  ///< from four tensor-parallel ranks on
  Bytes least_reserve;
};

/// What SGLang keeps outside its default memory fraction.
struct ReserveRule {
  Bytes fixed;
  Bytes per_token;
  Bytes per_graph;
  Bytes per_graph_and_group;  ///< with attention data parallelism
  Bytes per_rank;
  Bytes speculation;
};

/// What an engine can be started with.
struct EngineLimits {
  std::optional<Count> sequences;
  std::optional<Count> devices;      ///< in one replica
  std::vector<std::string> vendors;  ///< if empty, any
  bool has_ranks = true;
  bool has_stages = true;
  bool drafts_in_stages = true;
  bool needs_even_hosts = false;  ///< each host takes the same number of stages
  bool joins_hosts = true;        ///< by itself, without Ray
  bool streams_weights = true;
  bool streams_cache = true;
  Count spare_context = 0;  ///< tokens by which its longest context must exceed a request
};

/// How an engine's server picks the work of a step.
struct Scheduling {
  bool is_continuous = true;  ///< otherwise it has no such server, and one is imagined
  bool mixes = true;          ///< prompts share a step with decoding; otherwise they go first
  bool looks_ahead = false;   ///< it plans a step while the one before is running
  bool caches_prefixes = false;
  bool splits_batches = false;  ///< so that every stage of a pipeline has work in decode
  double reserved_output = 0;   ///< the share of its output for which a request must find room to be admitted
};

/// What changes how an engine trains so much that runs without it say little.
enum class Technique : std::uint8_t {
  flash_attention,
  naive_attention,
  sharding,
  tensor_parallelism,
  tp_overlap,
  context_parallelism,
  expert_parallelism,
  pipelines,
  adapters,
  eager_kernels
};
constexpr auto names_of(Technique /*tag*/) {
  return make_names("flash attention", "naive attention", "ZeRO", "tensor parallelism",
                    "overlapped tensor parallelism", "context parallelism", "expert parallelism", "pipelines",
                    "adapters", "eager kernels");
}

/// How one release of an engine, and those up to the next profile, use a device's memory.
struct EngineProfile {
  EngineKind kind = EngineKind::vllm;
  Version version;  ///< the one that was asked for
  std::string title;
  std::string since;
  std::string source;

  Budget budget = Budget::none;
  std::vector<double> memory_fraction;  ///< for 1, 2, 4 ... tensor-parallel ranks; if empty, from `reserve`
  ReserveRule reserve;
  std::vector<EngineDefaults> defaults;  ///< by rising size
  Dealing dealing = Dealing::before_last;
  bool cuts_prompts = true;          ///< otherwise a step takes a whole prompt, however long
  bool shares_chunk = false;         ///< its default chunk is divided among the attention groups
  bool starts_with_longest = false;  ///< it starts only if one sequence of its longest length fits
  bool graphs_in_budget = false;
  bool expands_latents = false;
  bool has_rotary_table = false;  ///< for every position that the model was made for
  Paging paging;
  EngineLimits limits;
  Scheduling scheduling;
  std::vector<Keeping> keeps;       ///< in training: with no, selective and full recomputation
  std::string timed_on;             ///< a sentence on the runs behind its estimates
  std::vector<Technique> measured;  ///< those that they used

  Bytes context;  ///< the driver's, there before the engine looks
  Bytes runtime;  ///< libraries, outside the allocator
  Bytes collectives;
  Bytes switch_collectives;  ///< instead, on a switched scale-up link
  Bytes workspace;
  Bytes graphs;
  Bytes allocator;
  double allocator_share = 0;  ///< in training: what is reserved beyond the tensors that come and go
  Bytes margin;                ///< left free unless a fraction is given
  Count sampler_bytes = 0;     ///< for each logit of as many sequences as it may run, beside the logit itself
};

/// NAME or NAME@VERSION. Without a version it is the latest profile; with one, the last that is not later, or
/// else the first.
EngineProfile find_profile(std::string_view reference, Purpose purpose = Purpose::inference);

/// "vllm@0.21".
std::string name_of(const EngineProfile& profile);

const EngineDefaults& defaults_on(const EngineProfile& profile, const Machine& machine);

}  // namespace tierline
