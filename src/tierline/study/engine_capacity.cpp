#include "tierline/study/engine_capacity.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tierline/engine/overheads.hpp"
#include "tierline/study/engine_limits.hpp"

namespace tierline {
namespace {

CacheDemand demand_of(const Step& step, const StepLimits& limits) {
  const SequenceGroup& group = step.groups.front();
  return {group.sequences, group.cached_tokens + group.new_tokens, group.shared_tokens, limits.tokens};
}

Refusal refusal_by_flags(const Deployment& deployment, const Workload& workload) {
  const EngineFlags& flags = deployment.flags;
  if (workload.input + workload.output > flags.max_context.value_or(max_count)) return Refusal::context;
  const bool is_crowded =
      ceil_div(workload.batch, deployment.parallel.data) > most_sequences(deployment).value_or(max_count);
  return is_crowded ? Refusal::sequences : Refusal::none;
}

/// One stage under an engine.
struct Account {
  Overheads overheads;
  PoolRule rule;
  Bytes room;  ///< what would be left for caches if the engine took all that it may
};

/// To three decimals, as a command line gives it.
double largest_fraction(const Account& account, Bytes margin) {
  if (account.rule.base.value <= 0) return 1;
  return std::floor(1000 * ((account.room - margin + account.rule.charged) / account.rule.base)) / 1000;
}

/// A pool that is larger than the room squeezes what the engine keeps outside its budget: graphs, then
/// workspaces. vLLM's workspaces are inside, and it checks at once that its whole budget is free.
void settle(Capacity& stage, const Account& account, Bytes pool, const EngineProfile& profile) {
  const Overheads& overheads = account.overheads;
  Reserves& kept = stage.reserves;
  kept.workspace = overheads.activations - stage.held.activations;
  kept.graphs = overheads.graphs;
  kept.runtime = overheads.context + overheads.runtime;
  kept.allocator = overheads.allocator;
  kept.unused = std::max(account.room - pool, Bytes{});
  Bytes lacking = std::max(pool - account.room, Bytes{});
  stage.is_squeezed = lacking.value > 0;
  const auto squeeze = [&](Bytes& item) {
    const Bytes taken = std::min(item, lacking);
    item = item - taken;
    lacking = lacking - taken;
  };
  if (!profile.graphs_in_budget) squeeze(kept.graphs);
  if (profile.budget == Budget::weights_and_cache) squeeze(kept.workspace);
  if (lacking.value > 0) stage.refusal = Refusal::fraction;
}

/// The engine's own, unless that would take what the user holds back.
double fraction_for(std::span<const Account> accounts, const EngineProfile& profile,
                    const Deployment& deployment, const StepLimits& limits) {
  if (deployment.flags.memory_fraction) return *deployment.flags.memory_fraction;
  double fraction = default_fraction(profile, deployment.machine, deployment.parallel, limits.tokens,
                                     deployment.speculation.has_value());
  if (deployment.headroom.share == 0 && profile.margin.value == 0) return fraction;
  for (const Account& account : accounts)
    fraction = std::min(fraction, largest_fraction(account, profile.margin));
  return std::max(fraction, 0.0);
}

void add_engine(std::span<Capacity> stages, const EngineProfile& profile, const Setup& setup,
                const Deployment& deployment, const Workload& workload) {
  const StepLimits limits = limits_for(deployment, workload);
  const Paging paging = paging_for(deployment);
  std::vector<Account> accounts;
  for (const Capacity& stage : stages) {
    const auto activations_of = [&](const Program& program) {
      return engine_activations(profile, paging, program, setup.plan, limits);
    };
    Bytes activations = std::max(activations_of(setup.stages[stage.stage]), stage.held.activations);
    // llama.cpp gives a draft a buffer of its own.
    if (const Program* draft = draft_on(setup, stage.stage); draft != nullptr && runs_llama_cpp(deployment))
      activations += activations_of(*draft);
    Overheads overheads = fixed_overheads(profile, deployment.model, setup.plan, deployment.machine);
    overheads.activations = activations;
    const Bytes weights = weights_in(stage.held);
    accounts.push_back({overheads, pool_rule(profile, stage.total, weights, overheads),
                        stage.total - stage.held_back - weights - sum_of(overheads)});
  }
  const bool has_budget = profile.budget != Budget::none;
  const double fraction = fraction_for(accounts, profile, deployment, limits);
  const CacheDemand longest{.tokens = limits.context, .step_tokens = limits.tokens};
  for (Capacity& stage : stages) {
    const Account& account = accounts[stage.stage];
    const CacheShape shape = shape_of(setup, stage.stage);
    const Bytes pool = has_budget ? pool_bytes(account.rule, fraction) : account.room;
    stage.pool = pool;
    if (has_budget) stage.memory_fraction = fraction;
    if (profile.starts_with_longest)
      stage.reserves.pages =
          std::max(stage.reserves.pages, paged_bytes(shape, paging, longest) - caches_in(stage.held));
    stage.kv_pool_tokens = pool_tokens(shape, paging, pool, longest);
    if (stage.kv_pool_tokens && paging.windows == Windows::slots)
      stage.kv_pool_tokens =
          exact_count(evaluate({Axis::retained}, allocated_step(setup, deployment, workload)));
    stage.refusal = refusal_by_flags(deployment, workload);
    settle(stage, account, pool, profile);
  }
}

}  // namespace

CacheShape shape_of(const Setup& setup, std::size_t stage) {
  CacheShape shape;
  add_caches(shape, setup.stages[stage]);
  if (const Program* draft = draft_on(setup, stage)) add_caches(shape, *draft);
  return shape;
}

StepLimits limits_for(const Deployment& deployment, const Workload& workload) {
  const EngineFlags& flags = deployment.flags;
  const Count sequences = sequences_here(deployment, workload);
  const Count usual =
      deployment.engine ? defaults_on(*deployment.engine, deployment.machine).sequences.value_or(1) : 1;
  const Count allowed =
      flags.max_sequences ? ceil_div(*flags.max_sequences, deployment.parallel.attention_data) : usual;
  return {
      .tokens = chunk_limit(deployment, workload).value_or(sequences * (workload.input - workload.prefix)),
      .sequences = std::max(allowed, sequences),
      .context = std::max(flags.max_context.value_or(0), workload.input + workload.output)};
}

Step allocated_step(const Setup& setup, const Deployment& deployment, const Workload& workload) {
  const Paging paging = paging_for(deployment);
  if (paging.windows != Windows::slots) return last_step(setup, deployment, workload);
  const StepLimits limits = limits_for(deployment, workload);
  return prefill_step(limits.sequences, slot_cells({.tokens = limits.context}, no_window, paging));
}

void add_reserves(std::span<Capacity> stages, const Setup& setup, const Deployment& deployment,
                  const Workload& workload) {
  if (!deployment.engine && !deployment.flags.page_tokens && !deployment.flags.full_windows) return;
  const CacheDemand demand =
      demand_of(allocated_step(setup, deployment, workload), limits_for(deployment, workload));
  for (Capacity& stage : stages) {
    const Bytes paged = paged_bytes(shape_of(setup, stage.stage), paging_for(deployment), demand);
    stage.reserves.pages = std::max(paged - caches_in(stage.held), Bytes{});
  }
  if (deployment.engine) add_engine(stages, *deployment.engine, setup, deployment, workload);
}

}  // namespace tierline
