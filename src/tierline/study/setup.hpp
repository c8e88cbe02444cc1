#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "tierline/ledger/phase.hpp"
#include "tierline/lower/lower.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/study/deployment.hpp"

namespace tierline {

/// A deployment, lowered. None of it depends on the workload.
struct Setup {
  Plan plan;
  std::vector<Program> stages;
  Count page_tokens = 1;
  std::optional<Program> draft;  ///< runs on the devices of the last stage
  Bytes draft_weights;           ///< beyond prediction layers, which are among the last stage's idle weights
};

Setup set_up(const Deployment& deployment, Coverage coverage = Coverage::all);

/// The draft, if it runs on the devices of `stage`; otherwise null.
inline const Program* draft_on(const Setup& setup, std::size_t stage) {
  return setup.draft && stage + 1 == setup.stages.size() ? &*setup.draft : nullptr;
}

/// Of a step through all the stages, without a draft's.
Count kernels_in(const Setup& setup);

/// All that the devices of one stage run: the program that the rows of its ledgers point into.
Program listing_of(const Setup& setup, std::size_t stage);

/// The largest sum of `per_stage` over the stages that share a host.
template <class T>
T on_fullest_host(const Deployment& deployment, const std::vector<T>& per_stage) {
  const Count together = groups_per_host(deployment.machine, deployment.parallel.tensor);
  std::vector<T> hosts(ceil_div<Count>(std::ssize(per_stage), together));
  for (std::size_t stage = 0; stage < per_stage.size(); ++stage) hosts[stage / together] += per_stage[stage];
  return std::ranges::max(hosts);
}

/// Of the busiest attention group of the busiest replica.
Count sequences_here(const Deployment& deployment, const Workload& workload);

/// Their prompts.
SequenceGroup prompts_of(const Setup& setup, const Deployment& deployment, const Workload& workload);

/// The same sequences in a step after the prompts, with `cached` tokens each.
SequenceGroup after_prompts(SequenceGroup prompts, Count cached, Count new_tokens = 1);

/// A step at each length that decoding passes. A round of speculation can start at any of them.
inline Run decode_run(const SequenceGroup& prompts, const Workload& workload, Count new_tokens) {
  return {after_prompts(prompts, workload.input, new_tokens), workload.output - 1};
}

/// As the draft sees them. A prediction head shares its experts as the model does; a draft model shares
/// nothing.
SequenceGroup drafted_prompts(SequenceGroup prompts, const Deployment& deployment);

/// The step that ends a request. The last token is sampled but never fed back, so it is not cached.
Step last_step(const Setup& setup, const Deployment& deployment, const Workload& workload);

/// The most tokens in a step, if the user or the engine limits them.
std::optional<Count> chunk_limit(const Deployment& deployment, const Workload& workload);

Paging paging_for(const Deployment& deployment);

}  // namespace tierline
