#include "tierline/study/launch_settings.hpp"

#include <algorithm>

#include "tierline/program/residency.hpp"
#include "tierline/study/engine_capacity.hpp"

namespace tierline {

Launch launch_for(const Deployment& deployment, const Evaluation& evaluation) {
  const EngineProfile engine = deployment.engine.value_or(EngineProfile{.defaults = {{}}});
  const EngineDefaults& usual = defaults_on(engine, deployment.machine);
  const EngineFlags& flags = deployment.flags;
  const Parallelism& parallel = deployment.parallel;
  const Storage& storage = evaluation.setup.plan.numerics.storage;
  const StepLimits limits =
      limits_for(deployment, at_peak(deployment, deployment.workload, deployment.headroom));
  Launch launch{.engine = engine.kind,
                .tensor = parallel.tensor,
                .pipeline = parallel.pipeline,
                .data = parallel.data,
                .expert = parallel.expert,
                .attention_data = parallel.attention_data,
                .stage_layers = parallel.stage_layers,
                .hosts = host_count(deployment),
                .max_context = limits.context,
                .page_tokens = flags.page_tokens,
                .memory_fraction = evaluation.capacity.memory_fraction,
                .full_windows = flags.full_windows,
                .naive_attention = deployment.attention == AttentionKernel::naive,
                .gpu_layers = flags.gpu_layers,
                .cpu_moe = flags.cpu_moe,
                .kv_on_host = deployment.streamed.kv_share > 0};

  if (deployment.kv) launch.kv = storage.kv.name;
  if (limits.sequences != usual.sequences) launch.max_sequences = limits.sequences * parallel.attention_data;
  if (flags.chunk_tokens || limits.tokens > usual.chunk_tokens) launch.chunk_tokens = limits.tokens;
  if (!runs_llama_cpp(deployment)) {
    if (!storage.is_checkpoints) launch.weights = storage.weights.name;
    for (const Program& stage : evaluation.setup.stages)
      launch.offloaded_weights = std::max(launch.offloaded_weights, host_bytes(stage));
  }
  if (const auto& speculation = deployment.speculation) {
    launch.draft = draft_name(*speculation);
    launch.draft_tokens = speculation->tokens;
  }
  return launch;
}

}  // namespace tierline
