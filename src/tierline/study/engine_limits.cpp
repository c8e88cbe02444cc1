#include "tierline/study/engine_limits.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/lower/sharding.hpp"
#include "tierline/machine/topology.hpp"

namespace tierline {
namespace {

void validate_llama_cpp(const Deployment& deployment) {
  const double kv_share = deployment.streamed.kv_share;
  refuse_if(kv_share > 0 && kv_share < 1,
            "--offload-kv: llama.cpp moves the whole cache to the host or none of it",
            "use --offload-kv 100%, or --gpu-layers");
  refuse_if(deployment.kv == formats::fp8 || deployment.kv == formats::int8,
            "--kv: llama.cpp has no such cache format", "use --kv q8_0");
  refuse_if(deployment.flags.cpu_moe > 0 && routed_experts(deployment.model) == 0,
            fmt::format("--cpu-moe: {} has no routed experts", deployment.model.name), "use --gpu-layers");
  refuse_if(deployment.flags.page_tokens.has_value(), "--page-tokens: llama.cpp's cache has no pages",
            "leave it out");
}

void validate_limits(const EngineProfile& engine, const Deployment& deployment) {
  const bool is_llama = runs_llama_cpp(deployment);
  refuse_if(!engine.limits.streams_weights && streams_weights(deployment.streamed),
            fmt::format("--offload-weights: {} does not stream weights from the host", engine.title),
            is_llama ? "use --gpu-layers or --cpu-moe" : "use --engine vllm");
  refuse_if(!engine.limits.streams_cache && deployment.streamed.kv_share > 0,
            fmt::format("--offload-kv: {} keeps the caches of running sequences on the device", engine.title),
            "use --engine transformers or llama.cpp, or no engine");
  refuse_if(!is_llama && deployment.kv && deployment.kv->block_elements > 1,
            "--kv: that cache format is llama.cpp's", "use --kv fp8, or --engine llama.cpp");
  if (const auto objection = objection_to_split(deployment, deployment.parallel))
    throw InputError(*objection);
}

}  // namespace

std::optional<InputError> objection_to_split(const Deployment& deployment, const Parallelism& parallel) {
  if (!deployment.engine) return std::nullopt;
  const EngineProfile& engine = *deployment.engine;
  const EngineLimits& limits = engine.limits;
  const Count devices = replica_devices(parallel);
  if (!limits.has_ranks && parallel.tensor > 1) {
    return InputError(
        fmt::format("--tp {}: {} is priced with its layer split only", parallel.tensor, engine.title),
        fmt::format("use --pp {}", devices));
  }
  if (parallel.pipeline == 1) return std::nullopt;
  const auto object = [&](const std::string& cause, std::string remedy) {
    return InputError(fmt::format("--pp {}: {} {}", parallel.pipeline, engine.title, cause),
                      std::move(remedy));
  };
  if (const Count most = limits.devices.value_or(max_count); devices > most)
    return object(fmt::format("takes at most {} devices", most), fmt::format("use --pp 1 to {}", most));
  if (!limits.has_stages) return object("has no stages in this release", "use --tp, or a later release");
  if (!limits.drafts_in_stages && deployment.speculation)
    return object("cannot draft in stages", "use --tp, or no --draft");
  if (limits.needs_even_hosts &&
      fills_hosts_unevenly(deployment.machine, parallel.tensor, parallel.pipeline)) {
    const Count hosts = hosts_for(deployment.machine, parallel.tensor, parallel.pipeline);
    return object(fmt::format("cannot deal them evenly to {} hosts", hosts),
                  fmt::format("use --pp {}", round_up(parallel.pipeline, hosts)));
  }
  return std::nullopt;
}

void validate_engine(const Deployment& deployment) {
  const EngineFlags& flags = deployment.flags;
  refuse_if(flags.memory_fraction && (!deployment.engine || deployment.engine->budget == Budget::none),
            "--memory-fraction is a setting of vllm, sglang and tensorrt-llm",
            "name one with --engine, or hold room back with --headroom");
  refuse_if(flags.memory_fraction == 0, "--memory-fraction 0 leaves no room", "use a share such as 0.9");
  refuse_if((flags.max_context || flags.max_sequences) && !deployment.engine,
            "--max-context and --max-sequences are an engine's settings", "name one with --engine");
  refuse_if(!runs_llama_cpp(deployment) && (flags.gpu_layers || flags.cpu_moe > 0),
            "--gpu-layers and --cpu-moe are llama.cpp's",
            "use --engine llama.cpp, or stream weights with --offload-weights");
  if (deployment.engine) validate_limits(*deployment.engine, deployment);
  if (runs_llama_cpp(deployment)) validate_llama_cpp(deployment);
}

std::optional<Count> most_sequences(const Deployment& deployment) {
  const auto own = deployment.engine ? deployment.engine->limits.sequences : std::nullopt;
  const auto given = deployment.flags.max_sequences;
  return own && given ? std::min(own, given) : std::max(own, given);
}

}  // namespace tierline
