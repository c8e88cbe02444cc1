#include "tierline/engine/overheads.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tierline/machine/topology.hpp"

namespace tierline {
namespace {

/// A cosine and a sine for each pair of a head's elements, at each position.
Bytes rotary_table(const Model& model, const Format& format) {
  Count width = 0;
  for (const LayerGroup& group : model.groups) {
    if (const auto* attention = std::get_if<AttentionMixer>(&group.layer.mixer);
        attention != nullptr && attention->rotary)
      width = std::max(width, attention->head_dim);
    if (const auto* latent = std::get_if<LatentMixer>(&group.layer.mixer)) width = latent->rotary_dim;
  }
  return stored_size(format, model.rotary_positions, width);
}

}  // namespace

Bytes collective_buffers(const EngineProfile& profile, Count ranks, const Machine& machine) {
  if (ranks == 1) return {};
  const bool has_switch = lay_out_ranks(machine, ranks).on_link > 1 &&
                          fabric_of(machine) == Fabric::switched && value_of(machine.topology.domain) > 2;
  return has_switch ? profile.switch_collectives : profile.collectives;
}

Overheads fixed_overheads(const EngineProfile& profile, const Model& model, const Plan& plan,
                          const Machine& machine) {
  return {
      .graphs = profile.graphs,
      .context = profile.context,
      .runtime = profile.runtime + collective_buffers(profile, plan.parallel.tensor, machine),
      .allocator = profile.allocator +
                   (profile.has_rotary_table ? rotary_table(model, plan.numerics.storage.plain) : Bytes{})};
}

PoolRule pool_rule(const EngineProfile& profile, Bytes total, Bytes weights, const Overheads& overheads) {
  const Bytes loaded = weights + overheads.allocator;
  if (profile.budget == Budget::everything) {
    return {total, loaded + overheads.activations + overheads.runtime +
                       (profile.graphs_in_budget ? overheads.graphs : Bytes{})};
  }
  if (profile.budget == Budget::weights_and_cache)
    return {total - overheads.context - overheads.runtime, loaded};
  const Bytes rest = total - weights - sum_of(overheads);
  return {std::max(rest, Bytes{}), std::max(Bytes{} - rest, Bytes{})};
}

double default_fraction(const EngineProfile& profile, const Machine& machine, const Parallelism& parallel,
                        Count chunk_tokens, bool speculates) {
  if (profile.budget == Budget::none) return 1;
  if (const std::vector<double>& by_ranks = profile.memory_fraction; !by_ranks.empty()) {
    const std::size_t doublings = std::bit_width(static_cast<std::uint64_t>(parallel.tensor)) - 1;
    return by_ranks[std::min(doublings, by_ranks.size() - 1)];
  }
  const ReserveRule& rule = profile.reserve;
  const EngineDefaults& defaults = defaults_on(profile, machine);
  const Count graphs = parallel.tensor < 4 ? defaults.graph_batch : defaults.wide_graph_batch;
  const Count groups = parallel.attention_data > 1 ? parallel.attention_data : 0;
  const Bytes reserve = rule.fixed +
                        (rule.per_token * std::max<Count>(chunk_tokens * parallel.attention_data, 2048)) +
                        ((rule.per_graph + (rule.per_graph_and_group * groups)) * graphs) +
                        (rule.per_rank * replica_devices(parallel));
  const Bytes kept = std::max(reserve, defaults.least_reserve) + (speculates ? rule.speculation : Bytes{});
  return std::max(std::round(1000 * (1 - (kept / memory_capacity(machine)))) / 1000, 0.0);
}

}  // namespace tierline
