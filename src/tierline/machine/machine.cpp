#include "tierline/machine/machine.hpp"

#include <algorithm>

namespace tierline {
namespace {

template <class T>
std::optional<T> value_of(const MaybeFigure<T>& figure) {
  return figure ? std::optional(figure->value) : std::nullopt;
}

Count largest_divisor(Count number, Count most) {
  Count divisor = std::min(number, most);
  while (number % divisor != 0) --divisor;
  return divisor;
}

}  // namespace

std::string resource_name(const Machine& machine, Resource resource) {
  const auto& tier = machine.tiers[resource];
  return tier && !tier->name.empty() ? tier->name : std::string(name_of(resource));
}

Bytes memory_capacity(const Machine& machine) {
  return capacity(machine, Resource::memory).value_or(Bytes{});
}

ByteRate memory_bandwidth(const Machine& machine) {
  return bandwidth(machine, Resource::memory).value_or(ByteRate{});
}

std::optional<Bytes> capacity(const Machine& machine, Resource resource) {
  const auto& tier = machine.tiers[resource];
  return tier ? value_of(tier->capacity) : std::nullopt;
}

std::optional<ByteRate> bandwidth(const Machine& machine, Resource resource) {
  const auto& tier = machine.tiers[resource];
  return tier ? value_of(tier->bandwidth) : std::nullopt;
}

std::optional<FlopRate> peak(const Machine& machine, Precision precision) {
  return value_of(machine.peaks[precision]);
}

bool is_shared_cache(const Machine& machine, Resource resource) {
  const auto& tier = machine.tiers[resource];
  return is_on_chip(resource) && tier && tier->owner == Owner::chip;
}

RankLayout lay_out_ranks(const Machine& machine, Count ranks) {
  const Topology& topology = machine.topology;
  const Count domain = value_of(topology.domain).value_or(1);
  const Count in_host = largest_divisor(ranks, topology.devices_per_host);
  const Count on_link = largest_divisor(topology.link_spans_hosts ? ranks : in_host, domain);
  const Count groups =
      largest_divisor(ranks / on_link, std::max<Count>(topology.devices_per_host / on_link, 1));
  return {.on_link = on_link, .groups_in_host = groups, .hosts = ranks / on_link / groups};
}

std::optional<ByteRate> link_bandwidth(const Machine& machine, Count ranks) {
  const auto total = bandwidth(machine, Resource::link);
  const auto pair = value_of(machine.topology.pair_bandwidth);
  if (!total || !pair || ranks < 2) return total;
  return std::min(*total, *pair * static_cast<double>(ranks - 1));
}

}  // namespace tierline
