#include "tierline/study/setup.hpp"

#include <algorithm>

#include "tierline/core/error.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

/// A draft model stays on the devices, in its own format, and is split like the model's attention if it can
/// be.
Program lower_draft_model(const Deployment& deployment, const Model& model) {
  Deployment draft{.model = model,
                   .machine = deployment.machine,
                   .kv = deployment.kv,
                   .parallel = {.tensor = attention_ranks(deployment.parallel)},
                   .fusion = deployment.fusion,
                   .attention = deployment.attention,
                   .routing = deployment.routing,
                   .engine = deployment.engine};
  if (!is_splittable(model, draft.parallel)) draft.parallel = {};
  return within("--draft", [&] { return lower(model, plan_for(draft)); });
}

void add_draft(Setup& setup, const Deployment& deployment, const Speculation& speculation) {
  const Model& model = deployment.model;
  if (speculation.drafter == Speculation::Drafter::model) {
    setup.draft = lower_draft_model(deployment, speculation.model);
    setup.draft_weights = weight_bytes(*setup.draft);
  } else if (speculation.drafter == Speculation::Drafter::head && model.prediction) {
    setup.draft = lower_prediction_step(model, *model.prediction, setup.plan);
    // A later stage has no embedding table to lend, unless the head is a copy of it.
    if (setup.stages.size() > 1 && !model.prediction->own_tables && !model.tied_head)
      setup.draft_weights = stored_size(setup.draft->tensors.front(), {});
  }
}

/// The devices in the fullest host that run the same stage.
Count host_sharers(const Deployment& deployment) {
  const Parallelism& parallel = deployment.parallel;
  const Machine& machine = deployment.machine;
  const Count replicas = std::min(parallel.data, groups_per_host(machine, replica_devices(parallel)));
  return replicas * parallel.tensor / hosts_for(machine, parallel.tensor, 1);
}

}  // namespace

Setup set_up(const Deployment& deployment, Coverage coverage) {
  Setup setup{.plan = plan_for(deployment)};
  setup.stages = lower_stages(deployment.model, setup.plan, coverage);
  const Count sharers = host_sharers(deployment);
  CacheShape caches;
  for (Program& stage : setup.stages) {
    stage.host.sharers = sharers;
    add_caches(caches, stage);
  }
  setup.page_tokens = tokens_per_page(caches, paging_for(deployment));
  const auto& speculation = deployment.speculation;
  if (speculation) add_draft(setup, deployment, *speculation);

  // An engine loads prediction layers only to draft with them, and llama.cpp keeps vision in another file.
  const bool runs_head = speculation && speculation->drafter == Speculation::Drafter::head;
  if (deployment.engine && !runs_head) setup.stages.back().idle.prediction = {};
  if (runs_llama_cpp(deployment)) setup.stages.front().idle.vision = {};
  return setup;
}

Count kernels_in(const Setup& setup) {
  Count kernels = 0;
  for (const Program& stage : setup.stages) kernels += kernel_count(stage);
  return kernels;
}

Program listing_of(const Setup& setup, std::size_t stage) {
  const Program* draft = draft_on(setup, stage);
  return draft != nullptr ? joined(setup.stages[stage], *draft, "draft_") : setup.stages[stage];
}

Count sequences_here(const Deployment& deployment, const Workload& workload) {
  return ceil_div(workload.batch, deployment.parallel.data * deployment.parallel.attention_data);
}

SequenceGroup prompts_of(const Setup& setup, const Deployment& deployment, const Workload& workload) {
  const Count here = sequences_here(deployment, workload);
  // Only whole pages are reused. In llama.cpp each sequence has a copy of the prefix in its own slot.
  const bool has_slots = runs_llama_cpp(deployment);
  const Count reused = has_slots ? workload.prefix : workload.prefix / setup.page_tokens * setup.page_tokens;
  return {.sequences = here,
          .new_tokens = workload.input - reused,
          .cached_tokens = reused,
          .shared_tokens = has_slots ? 0 : reused,
          .elsewhere = static_cast<double>(ceil_div(workload.batch, deployment.parallel.data) - here)};
}

SequenceGroup after_prompts(SequenceGroup prompts, Count cached, Count new_tokens) {
  prompts.new_tokens = prompts.outputs = new_tokens;
  prompts.cached_tokens = cached;
  return prompts;
}

SequenceGroup drafted_prompts(SequenceGroup prompts, const Deployment& deployment) {
  if (deployment.speculation && deployment.speculation->drafter == Speculation::Drafter::model)
    prompts.elsewhere = 0;
  return prompts;
}

Step last_step(const Setup& setup, const Deployment& deployment, const Workload& workload) {
  const SequenceGroup prompts = prompts_of(setup, deployment, workload);
  if (workload.output == 1) return {{prompts}};
  return {{after_prompts(prompts, workload.input + workload.output - 2, 1 + drafted_tokens(deployment))}};
}

std::optional<Count> chunk_limit(const Deployment& deployment, const Workload& workload) {
  if (deployment.flags.chunk_tokens || !deployment.engine) return deployment.flags.chunk_tokens;
  const auto usual = defaults_on(*deployment.engine, deployment.machine).chunk_tokens;
  if (usual && deployment.engine->shares_chunk) return ceil_div(*usual, deployment.parallel.attention_data);
  if (!usual || deployment.engine->cuts_prompts) return usual;
  return std::max(*usual, deployment.flags.max_context.value_or(workload.input + workload.output));
}

Paging paging_for(const Deployment& deployment) {
  Paging paging = deployment.engine ? deployment.engine->paging : Paging{};
  paging.page_tokens = deployment.flags.page_tokens.value_or(paging.page_tokens);
  // llama.cpp has a short cache only for models that mix windows with full attention.
  const bool slides_throughout = std::ranges::all_of(deployment.model.groups, [](const LayerGroup& group) {
    const auto* attention = std::get_if<AttentionMixer>(&group.layer.mixer);
    return attention != nullptr && attention->window;
  });
  paging.keeps_every_token =
      deployment.flags.full_windows || (runs_llama_cpp(deployment) && slides_throughout);
  // A rejected draft must be taken back, so an engine keeps the state after each.
  paging.state_copies += drafted_tokens(deployment);
  return paging;
}

}  // namespace tierline
