#pragma once

#include "tierline/machine/machine.hpp"

namespace tierline {

/// How a group of ranks lies on the machine, innermost level first. The three multiply to the ranks.
struct RankLayout {
  Count on_link = 1;         ///< ranks that share a scale-up link
  Count groups_in_host = 1;  ///< such groups in a host, which talk over its PCIe
  Count hosts = 1;
};
/// `stride` leads from one of their devices to the next.
RankLayout lay_out_ranks(const Machine& machine, Count ranks, Count stride = 1);

constexpr Resource outermost_link(const RankLayout& layout) {
  if (layout.hosts > 1) return Resource::network;
  return layout.groups_in_host > 1 ? Resource::host_link : Resource::link;
}

// Groups of `ranks` devices, such as pipeline stages, stand side by side. None that would fit in a host or on
// a scale-up link straddles two.

/// What joins group number `group` to the next.
Resource link_after(const Machine& machine, Count ranks, Count group);
/// The groups that one host takes; one if a group needs a host or more.
Count groups_per_host(const Machine& machine, Count ranks);
Count hosts_for(const Machine& machine, Count ranks, Count groups);
/// Whether hosts share groups, and cannot all take the same number.
bool fills_hosts_unevenly(const Machine& machine, Count ranks, Count groups);

Fabric fabric_of(const Machine& machine);
/// The fabric, or "pcie" if there is no scale-up link.
std::string topology_name(const Machine& machine);

/// The rate at which one of `ranks` devices on the scale-up link can send to the rest.
std::optional<ByteRate> link_bandwidth(const Machine& machine, Count ranks);

}  // namespace tierline
