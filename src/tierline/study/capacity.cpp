#include "tierline/study/capacity.hpp"

#include <algorithm>
#include <cmath>

#include "tierline/core/limits.hpp"
#include "tierline/program/residency.hpp"
#include "tierline/study/search.hpp"

namespace tierline {
namespace {

/// The prefill pass with the most activations: full of tokens, and at the ends of the prompts.
Step largest_prefill_pass(const Program& program, const Workload& workload) {
  if (program.is_eager) return prefill_step(workload.batch, workload.input);
  const Count tokens = std::min(workload.input, prefill_chunk_tokens);
  const Count whole = std::min(workload.batch, prefill_chunk_tokens / tokens);
  Step step{{{whole, tokens, workload.input - tokens}}};
  const Count rest = prefill_chunk_tokens - (whole * tokens);
  if (whole < workload.batch && rest > 0) step.groups.push_back({1, rest, tokens - rest});
  return step;
}

/// The last value of `field` at which the deployment fits, unless it fits all the way to `most`.
std::optional<Count> last_fitting(const Program& program, const Deployment& deployment,
                                  Count Workload::* field, Count most) {
  Workload workload = deployment.workload;
  const auto too_large = first_where(1, most, [&](Count value) {
    workload.*field = value;
    return !fits(capacity_for(program, workload, deployment));
  });
  return too_large ? std::optional(*too_large - 1) : std::nullopt;
}

}  // namespace

Capacity capacity_for(const Program& program, const Workload& workload, const Deployment& deployment) {
  const Bytes total = memory_capacity(deployment.machine);
  const Step last = last_step(workload);
  Bytes activations = peak_activation_bytes(program, largest_prefill_pass(program, workload));
  if (workload.output > 1) activations = std::max(activations, peak_activation_bytes(program, last));
  return {.total = total,
          .held_back = {exact_count(std::round(as_traffic(total).value * deployment.headroom))},
          .weights = weight_bytes(program),
          .vision = program.idle.vision,
          .prediction = program.idle.prediction,
          .kv = resident_bytes(program, Role::kv_cache, last),
          .index_cache = resident_bytes(program, Role::index_cache, last),
          .state = resident_bytes(program, Role::state, last),
          .activations = activations,
          .kv_per_token = kv_bytes_per_token(program),
          .tokens = exact_count(evaluate({Axis::retained}, last))};
}

std::optional<Count> kv_pool_tokens(const Capacity& capacity) {
  const Bytes cache = capacity.kv + capacity.index_cache;
  if (cache.value == 0) return std::nullopt;
  return narrow(WideCount{std::max<Count>((spare(capacity) + cache).value, 0)} * capacity.tokens /
                cache.value);
}

std::optional<Count> largest_batch(const Program& program, const Deployment& deployment) {
  return last_fitting(program, deployment, &Workload::batch, limits::sequences);
}

std::optional<Count> longest_input(const Program& program, const Deployment& deployment) {
  return last_fitting(program, deployment, &Workload::input, limits::tokens - deployment.workload.output);
}

}  // namespace tierline
