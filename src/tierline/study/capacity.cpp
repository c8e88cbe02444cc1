#include "tierline/study/capacity.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/program/residency.hpp"
#include "tierline/study/engine_capacity.hpp"
#include "tierline/study/engine_limits.hpp"
#include "tierline/study/search.hpp"

namespace tierline {
namespace {

/// The prefill pass with the most activations: full of tokens, and at the ends of the prompts.
Step largest_prefill_pass(const SequenceGroup& prompts, std::optional<Count> chunk) {
  if (!chunk) return {{prompts}};
  const Count tokens = std::min(prompts.new_tokens, *chunk);
  const Count whole = std::min(prompts.sequences, *chunk / tokens);
  Step step{{part_of(prompts, whole, tokens, prompts.new_tokens - tokens)}};
  const Count rest = *chunk - (whole * tokens);
  if (whole < prompts.sequences && rest > 0) step.groups.push_back(part_of(prompts, 1, rest, tokens - rest));
  return step;
}

Count surviving_replicas(const Deployment& deployment, Count failed_hosts) {
  const Count replicas = deployment.parallel.data;
  if (failed_hosts == 0) return replicas;
  const Count hosts = host_count(deployment);
  const Count lost = failed_hosts * ceil_div(replicas, hosts);
  if (lost < replicas) return replicas - lost;
  throw InputError(fmt::format("--failed-hosts {}: no replica would be left of {} on {}", failed_hosts,
                               replicas, count_of(hosts, "host")),
                   "add replicas with --dp until they fill more hosts than may fail");
}

/// All the room left by the rest, in sequences of this length.
std::optional<Count> ideal_pool_tokens(const Capacity& capacity, const Step& last) {
  const Bytes cache = capacity.held.kv + capacity.held.index_cache + capacity.reserves.pages;
  if (cache.value == 0) return std::nullopt;
  const Count tokens = exact_count(evaluate({Axis::retained}, last));
  return narrow(WideCount{std::max<Count>((spare(capacity) + cache).value, 0)} * tokens / cache.value);
}

/// The last value of `field` at which the deployment fits, unless it fits all the way to `last`.
std::optional<Count> last_fitting(const Setup& setup, const Deployment& deployment, View view,
                                  Count Workload::* field, Count first, Count last) {
  Workload workload = deployment.workload;
  const auto too_large = first_where(first, last, [&](Count value) {
    workload.*field = value;
    return !fits(capacity_for(setup, deployment, workload, view));
  });
  if (!too_large) return std::nullopt;
  return *too_large == first ? 0 : *too_large - 1;
}

}  // namespace

Holdings holdings_for(const Setup& setup, std::size_t stage, const Deployment& deployment,
                      const Workload& workload) {
  const Program& program = setup.stages[stage];
  const Step last = last_step(setup, deployment, workload);
  auto chunk = chunk_limit(deployment, workload);
  if (!chunk && !deployment.engine && !program.is_eager) chunk = prefill_chunk_tokens;
  Bytes activations =
      peak_activation_bytes(program, largest_prefill_pass(prompts_of(setup, deployment, workload), chunk));
  if (workload.output > 1) activations = std::max(activations, peak_activation_bytes(program, last));

  const Program* draft = draft_on(setup, stage);
  const auto cached = [&](Role role) {
    return resident_bytes(program, role, last) +
           (draft != nullptr ? resident_bytes(*draft, role, last) : Bytes{});
  };
  return {.weights = weight_bytes(program),
          .vision = program.idle.vision,
          .prediction = program.idle.prediction,
          .draft = draft != nullptr ? setup.draft_weights : Bytes{},
          .kv = cached(Role::kv_cache),
          .index_cache = cached(Role::index_cache),
          .state = cached(Role::state),
          .activations = activations};
}

Workload at_peak(const Deployment& deployment, Workload workload, const Headroom& headroom) {
  constexpr double rounding = 1e-9;
  const Count batch =
      workload.batch +
      exact_count(std::ceil((static_cast<double>(workload.batch) * headroom.burst) - rounding));
  workload.batch =
      ceil_div(batch, surviving_replicas(deployment, headroom.failed_hosts)) * deployment.parallel.data;
  return workload;
}

std::vector<Capacity> stage_capacities(const Setup& setup, const Deployment& deployment,
                                       const Workload& workload, View view) {
  const Bytes total = memory_capacity(deployment.machine);
  std::vector<Capacity> stages;
  stages.reserve(setup.stages.size());
  for (std::size_t stage = 0; stage < setup.stages.size(); ++stage) {
    stages.push_back({.stage = stage,
                      .total = total,
                      .held_back = scaled(total, deployment.headroom.share),
                      .held = holdings_for(setup, stage, deployment, workload)});
  }
  if (view == View::engine) add_reserves(stages, setup, deployment, workload);
  return stages;
}

Capacity capacity_for(const Setup& setup, const Deployment& deployment, const Workload& workload, View view) {
  const Workload peak = at_peak(deployment, workload, deployment.headroom);
  const Step last = last_step(setup, deployment, peak);
  std::vector<Capacity> stages = stage_capacities(setup, deployment, peak, view);

  Capacity tightest = std::ranges::min(stages, {}, [](const Capacity& stage) { return spare(stage); });
  const Step allocated = view == View::engine ? allocated_step(setup, deployment, peak) : last;
  std::vector<Bytes> kept_by_host;
  for (Capacity& stage : stages) {
    kept_by_host.push_back(host_bytes(setup.stages[stage.stage], allocated));
    if (view == View::ideal || !deployment.engine) stage.kv_pool_tokens = ideal_pool_tokens(stage, last);
    if (stage.kv_pool_tokens)
      tightest.kv_pool_tokens = std::min(*stage.kv_pool_tokens, tightest.kv_pool_tokens.value_or(max_count));
    tightest.refusal = std::max(tightest.refusal, stage.refusal);
    tightest.is_squeezed |= stage.is_squeezed;
  }
  tightest.kv_per_token = kv_bytes_per_token(setup.stages[tightest.stage]);
  tightest.on_host = on_fullest_host(deployment, kept_by_host) * setup.stages.front().host.sharers;
  if (tightest.on_host > capacity(deployment.machine, Resource::host).value_or(Bytes{max_count}))
    tightest.refusal = Refusal::host;
  return tightest;
}

std::optional<Count> largest_batch(const Setup& setup, const Deployment& deployment, View view) {
  return last_fitting(setup, deployment, view, &Workload::batch, 1, limits::sequences);
}

std::optional<Count> longest_input(const Setup& setup, const Deployment& deployment, View view) {
  const Workload& workload = deployment.workload;
  return last_fitting(setup, deployment, view, &Workload::input, workload.prefix + 1,
                      limits::tokens - workload.output);
}

std::string describe_shortage(const Deployment& deployment, const Capacity& capacity) {
  const Workload peak = at_peak(deployment, deployment.workload, deployment.headroom);
  const EngineFlags& flags = deployment.flags;
  if (spare(capacity).value < 0 && capacity.refusal != Refusal::fraction)
    return fmt::format("a device is {} short", display(Bytes{} - spare(capacity)));
  switch (capacity.refusal) {
    case Refusal::fraction:
      return fmt::format("a memory fraction of {} takes more than {}; lower it",
                         capacity.memory_fraction.value_or(1),
                         capacity.held_back.value > 0 ? "--headroom leaves" : "the driver leaves free");
    case Refusal::sequences:
      return fmt::format("a replica gets {}, and the engine runs at most {}",
                         count_of(peak.batch / deployment.parallel.data, "sequence"),
                         display(most_sequences(deployment).value_or(0)));
    case Refusal::context:
      return fmt::format("a request has {}, and the engine takes at most {}",
                         count_of(peak.input + peak.output, "token"), display(flags.max_context.value_or(0)));
    case Refusal::host:
    case Refusal::none: break;
  }
  return fmt::format("a host needs {} and has {}", display(capacity.on_host),
                     display(tierline::capacity(deployment.machine, Resource::host).value_or(Bytes{})));
}

}  // namespace tierline
