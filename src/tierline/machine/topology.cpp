#include "tierline/machine/topology.hpp"

#include <algorithm>

namespace tierline {
namespace {

Count largest_divisor(Count number, Count most) {
  Count divisor = std::min(number, most);
  while (number % divisor != 0) --divisor;
  return divisor;
}

Count domain_of(const Machine& machine) { return value_of(machine.topology.domain).value_or(1); }

}  // namespace

RankLayout lay_out_ranks(const Machine& machine, Count ranks, Count stride) {
  const Topology& topology = machine.topology;
  const auto among = [&](Count devices) { return std::max<Count>(devices / stride, 1); };
  const Count in_host = largest_divisor(ranks, among(topology.devices_per_host));
  const Count on_link =
      largest_divisor(topology.link_spans_hosts ? ranks : in_host, among(domain_of(machine)));
  const Count groups = largest_divisor(ranks / on_link, among(topology.devices_per_host / on_link));
  return {.on_link = on_link, .groups_in_host = groups, .hosts = ranks / on_link / groups};
}

Count groups_per_host(const Machine& machine, Count ranks) {
  return std::max<Count>(machine.topology.devices_per_host / ranks, 1);
}

Resource link_after(const Machine& machine, Count ranks, Count group) {
  const Count on_link = std::max<Count>(domain_of(machine) / ranks, 1);
  const Count next_in_host = (group + 1) % groups_per_host(machine, ranks);
  if ((machine.topology.link_spans_hosts ? group + 1 : next_in_host) % on_link != 0) return Resource::link;
  return next_in_host != 0 ? Resource::host_link : Resource::network;
}

Count hosts_for(const Machine& machine, Count ranks, Count groups) {
  const Count per_host = machine.topology.devices_per_host;
  return ranks <= per_host ? ceil_div(groups, per_host / ranks)
                           : groups * (ranks / largest_divisor(ranks, per_host));
}

bool fills_hosts_unevenly(const Machine& machine, Count ranks, Count groups) {
  const Count hosts = hosts_for(machine, ranks, groups);
  return hosts < groups && groups % hosts != 0;
}

Fabric fabric_of(const Machine& machine) {
  return machine.topology.fabric.value_or(machine.topology.pair_bandwidth ? Fabric::mesh : Fabric::switched);
}

std::string topology_name(const Machine& machine) {
  return domain_of(machine) > 1 ? std::string(name_of(fabric_of(machine))) : "pcie";
}

// Without a switch, a device's rate is divided among its wires, and a group uses only those between its
// members.
std::optional<ByteRate> link_bandwidth(const Machine& machine, Count ranks) {
  const auto total = bandwidth(machine, Resource::link);
  const Fabric fabric = fabric_of(machine);
  if (!total || fabric == Fabric::switched || ranks < 2) return total;
  const auto wires = [&](Count members) {
    return static_cast<double>(fabric == Fabric::ring ? std::min<Count>(members - 1, 2) : members - 1);
  };
  const ByteRate pair =
      value_of(machine.topology.pair_bandwidth).value_or(*total / wires(std::max(domain_of(machine), ranks)));
  return std::min(*total, pair * wires(ranks));
}

}  // namespace tierline
