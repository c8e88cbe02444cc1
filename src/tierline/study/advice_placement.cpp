#include <algorithm>

#include <fmt/core.h>

#include "tierline/lower/sharding.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/study/adviser.hpp"
#include "tierline/study/fit.hpp"
#include "tierline/study/search.hpp"

namespace tierline {
namespace {

std::string cost_of_devices(const Adviser& adviser, const Parallelism& split) {
  const Machine& machine = adviser.base.machine;
  const RankLayout layout = lay_out_ranks(machine, split.tensor);
  const Resource outermost = outermost_link(layout);
  std::string cost = count_of(device_count(split), "device");
  if (split.tensor > 1) cost += " over " + resource_name(machine, outermost);
  if (const auto rate = bandwidth(machine, outermost); rate && layout.hosts > 1)
    cost += " at " + display(*rate);
  if (split.pipeline > 1) cost += fmt::format(", in {}", count_of(split.pipeline, "stage"));
  return split.tensor > adviser.base.parallel.tensor ? cost + "; its latency" : cost;
}

void try_split(Adviser& adviser, const Parallelism& split, const std::string& cost) {
  const std::string flags = flags_between(adviser.base.parallel, split);
  const bool keeps_stages = split.pipeline == adviser.base.parallel.pipeline;
  // A later flag cannot take --stage-layers back.
  if (flags.empty() || std::ranges::count(adviser.advice, flags, &Advice::change) > 0 ||
      (!keeps_stages && !adviser.base.parallel.stage_layers.empty())) {
    return;
  }
  adviser.consider(flags, adviser.changed([&](Deployment& d) {
    const std::vector<Count> stages = d.parallel.stage_layers;
    d.parallel = split;
    d.parallel.stage_layers = stages;
  }),
                   cost);
}

void try_split(Adviser& adviser, const Parallelism& split) {
  try_split(adviser, split, cost_of_devices(adviser, split));
}

/// The fewest more ranks that fit, or else the next; and fewer, if the talk between them is the limit.
void try_tensor_degrees(Adviser& adviser) {
  const Parallelism& now = adviser.base.parallel;
  std::vector<Parallelism> more;
  std::optional<Parallelism> fewer;
  for (const Parallelism& split : tensor_splits(adviser.base, now.pipeline)) {
    if (split.tensor > now.tensor) more.push_back(split);
    if (split.tensor < now.tensor) fewer = split;
  }
  if (fewer && is_link(adviser.limit())) try_split(adviser, *fewer);
  if (more.empty()) return;
  const auto fitting = std::ranges::find_if(more, [&](const Parallelism& split) {
    return would_fit(adviser.changed([&](Deployment& d) { d.parallel = split; }));
  });
  try_split(adviser, fitting != more.end() ? *fitting : more.front());
}

/// The same devices, with stages where tensor parallelism is slow, or the other way round.
void try_stages(Adviser& adviser) {
  const Parallelism& now = adviser.base.parallel;
  const Count devices = replica_devices(now);
  const bool is_slow = outermost_link(lay_out_ranks(adviser.base.machine, now.tensor)) != Resource::link;
  for (const Count stages : {is_slow ? 2 * now.pipeline : 0, now.pipeline > 1 ? Count{1} : 0}) {
    if (stages == 0) continue;
    for (const Parallelism& split : tensor_splits(adviser.base, stages)) {
      if (split.tensor * stages == devices) try_split(adviser, split);
    }
  }
  if (!adviser.needs_room()) return;
  if (const auto fewest = fit(adviser.base, Goal::devices)) try_split(adviser, fewest->deployment.parallel);
}

/// Ranks that hold copies of one cache can serve different sequences instead.
void try_expert_splits(Adviser& adviser) {
  const Deployment& base = adviser.base;
  Parallelism split = base.parallel;
  if (split.tensor == 1 || routed_experts(base.model) == 0) return;
  split.expert = split.tensor;
  try_split(adviser, split, "uneven loads; larger matrices");
  if (base.workload.batch == 1) return;
  split.attention_data = split.tensor;
  try_split(adviser, split, "a copy of all but the experts on each; all-to-all");
}

void try_replicas(Adviser& adviser) {
  Parallelism split = adviser.base.parallel;
  split.data *= 2;
  if (adviser.base.workload.batch >= split.data &&
      adviser.now.capacity.held.weights < adviser.now.capacity.total)
    try_split(adviser, split,
              fmt::format("{}, in {} replicas", count_of(device_count(split), "device"), split.data));
}

void try_host_layers(Adviser& adviser) {
  const EngineFlags& now = adviser.base.flags;
  const std::vector<Goal> goals = goals_for(adviser.base);
  for (const Goal goal : {Goal::gpu_layers, Goal::cpu_moe}) {
    if (std::ranges::count(goals, goal) == 0) continue;
    const Count all = offloadable_layers(adviser.base.model);
    Deployment start = adviser.base;
    // Experts go to the host in place of whole layers, not beside them.
    const bool restores_layers = goal == Goal::cpu_moe && now.gpu_layers.value_or(all) < all;
    if (restores_layers) start.flags.gpu_layers = all;
    const auto best = fit(start, goal);
    const Count present = goal == Goal::cpu_moe ? std::min(now.cpu_moe, layer_count(start.model))
                                                : std::min(now.gpu_layers.value_or(all), all);
    if (!best || (best->value == present && !restores_layers)) continue;
    adviser.consider(
        fmt::format("{}--{} {}", restores_layers ? fmt::format("--gpu-layers {} ", all) : "", name_of(goal),
                    best->value),
        best->deployment,
        best->bound == Bound::memory ? "the CPU computes what does not fit" : "nothing: it all fits");
  }
}

/// The least share that fits, in steps of one percent.
void try_streaming(Adviser& adviser, const char* flag, double Streamed::* share) {
  const auto with = [&](Count percent) {
    return adviser.changed([&](Deployment& d) {
      d.streamed.*share = static_cast<double>(percent) / 100;
      if (share == &Streamed::weight_share) d.streamed.weight_bytes = {};
    });
  };
  const Streamed& now = adviser.base.streamed;
  const bool is_used = now.*share > 0 || (share == &Streamed::weight_share && now.weight_bytes.value > 0);
  if ((!is_used && !adviser.needs_room()) || !would_fit(with(100))) return;
  const Count percent =
      first_where(1, 101, [&](Count and_one) { return would_fit(with(and_one - 1)); }).value_or(101) - 1;
  if (with(percent).streamed.*share == now.*share && now.weight_bytes.value == 0) return;
  adviser.consider(fmt::format("{} {}%", flag, percent), with(percent),
                   percent == 0
                       ? "nothing: it all fits"
                       : "that share crosses " + resource_name(adviser.base.machine, Resource::host_link) +
                             " in every step");
}

}  // namespace

void try_parallelism(Adviser& adviser) {
  try_tensor_degrees(adviser);
  try_stages(adviser);
  try_expert_splits(adviser);
  try_replicas(adviser);
}

void try_offload(Adviser& adviser) {
  try_host_layers(adviser);
  try_streaming(adviser, "--offload-weights", &Streamed::weight_share);
  try_streaming(adviser, "--offload-kv", &Streamed::kv_share);
  if (!adviser.base.streamed.pinned) {
    adviser.consider("--pinned on", adviser.changed([](Deployment& d) { d.streamed.pinned = true; }),
                     "the host cannot page that memory out");
  }
  if (!adviser.base.streamed.prefetched) {
    adviser.consider("--prefetch on", adviser.changed([](Deployment& d) { d.streamed.prefetched = true; }),
                     "a buffer for the next layer");
  }
}

}  // namespace tierline
