#pragma once

#include <optional>
#include <vector>

#include "tierline/study/deployment.hpp"

namespace tierline {

/// A deployment, lowered. None of it depends on the workload.
struct Setup {
  Plan plan;
  std::vector<Program> stages;
  std::optional<Program> draft;  ///< runs on the devices of the last stage
  Bytes draft_weights;  ///< of a draft model; prediction layers are among the last stage's idle weights
};

Setup set_up(const Deployment& deployment);

/// All that the devices of one stage run: the program that the rows of its ledgers point into.
Program listing_of(const Setup& setup, std::size_t stage);

/// The prompts that the busiest attention group of the busiest replica takes.
SequenceGroup prompts_of(const Deployment& deployment, const Workload& workload);

/// The same sequences in a step after the prompts, with `cached` tokens each.
SequenceGroup after_prompts(SequenceGroup prompts, Count cached, Count new_tokens = 1);

/// The step that ends a request. The last token is sampled but never fed back, so it is not cached.
Step last_step(const Deployment& deployment, const Workload& workload);

/// The most tokens in a step, if the user or the engine limits them.
std::optional<Count> chunk_limit(const Deployment& deployment, const Workload& workload);

Paging paging_for(const Deployment& deployment);

}  // namespace tierline
