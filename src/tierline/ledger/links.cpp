#include "tierline/ledger/links.hpp"

#include <algorithm>
#include <utility>

#include "tierline/machine/topology.hpp"

namespace tierline {
namespace {

/// A staged byte is written to the host's memory and read from it. Over the network that happens at both
/// ends, and `network_ends` of them are in this host.
void add_leg(Journey& journey, Leg leg, const Machine& machine, double network_ends) {
  journey.legs.push_back(leg);
  if (!machine.topology.host_staging || leg.resource == Resource::link || has_unified_memory(machine)) return;
  const bool leaves_host = leg.resource == Resource::network;
  if (leaves_host) journey.legs.push_back({Resource::host_link, leg.bytes});
  journey.legs.push_back({Resource::host, leg.bytes * (2 * (leaves_host ? network_ends : 1))});
}

/// The members of one level of a collective, each of which stands for `inside` ranks.
struct RankLevel {
  Resource link = Resource::link;
  Count members = 1;
  Count inside = 1;
};

/// Of the rows of a routed collective, those that one member of `level` needs.
double share_needed(const Collective& collective, const RankLevel& level) {
  if (!collective.routed) return 1;
  const ExpertBank& bank = *collective.routed;
  const Count parts = ceil_div(level.inside, collective.ranks / bank.parts);
  return chance_of_any(bank, parts * experts_held(bank));
}

/// An all-to-all gives each rank a part of its own, and a ring forwards each by the shorter way round.
Traffic all_to_all_bytes(Traffic part, const RankLevel& level, const Machine& machine) {
  const bool is_forwarded = level.link == Resource::link && fabric_of(machine) == Fabric::ring;
  const Count hops = is_forwarded ? level.members * level.members / 4 : level.members - 1;
  return part * static_cast<double>(hops * level.inside);
}

/// A ring over n members sends (n - 1) / n of its buffer, and an all-reduce goes round twice. Each outer
/// level works on the share that the level inside leaves to one rank.
Traffic ring_bytes(const Collective& collective, Traffic buffer, const RankLevel& level) {
  const double rounds = collective.kind == Collective::Kind::all_reduce ? 2 : 1;
  const Traffic share = buffer / static_cast<double>(level.inside * level.members);
  return share * (rounds * static_cast<double>(level.members - 1) * share_needed(collective, level));
}

}  // namespace

Journey journey_of(const Collective& collective, Traffic buffer, const Machine& machine) {
  const RankLayout layout = lay_out_ranks(machine, collective.ranks, collective.stride);
  Journey journey{.ranks_on_link = layout.on_link};
  for (const RankLevel& level :
       {RankLevel{Resource::link, layout.on_link, 1},
        RankLevel{Resource::host_link, layout.groups_in_host, layout.on_link},
        RankLevel{Resource::network, layout.hosts, layout.on_link * layout.groups_in_host}}) {
    if (level.members == 1) continue;
    const Traffic sent =
        collective.kind == Collective::Kind::all_to_all
            ? all_to_all_bytes(buffer / static_cast<double>(collective.ranks), level, machine)
            : ring_bytes(collective, buffer, level);
    add_leg(journey, {level.link, sent}, machine, 2);
  }
  return journey;
}

Journey journey_of(const StageCopy& copy, Traffic buffer, const Machine& machine) {
  const Resource link = link_after(machine, copy.stage_ranks, copy.stage);
  Journey journey{.ranks_on_link = link == Resource::link ? 2 : 1};
  add_leg(journey, {link, buffer / static_cast<double>(copy.senders)}, machine, 1);
  return journey;
}

}  // namespace tierline
