#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tierline/core/names.hpp"
#include "tierline/core/units.hpp"

namespace tierline {

/// What can limit a step. Memories run from the arithmetic units outwards. A memory's traffic is what
/// crosses its inner boundary: `l2` is between L2 and the cores, `memory` between main memory and the caches.
enum class Resource : std::uint8_t {
  compute,
  registers,
  sram,
  l2,
  llc,
  memory,
  link,
  network,
  host_link,
  host,
  storage
};
constexpr auto names_of(Resource /*tag*/) {
  return make_names("compute", "registers", "sram", "l2", "llc", "memory", "link", "network", "host_link",
                    "host", "storage");
}

constexpr bool is_on_chip(Resource resource) {
  return resource > Resource::compute && resource < Resource::memory;
}
constexpr bool is_device_memory(Resource resource) {
  return is_on_chip(resource) || resource == Resource::memory;
}
constexpr bool is_link(Resource resource) {
  return resource >= Resource::link && resource <= Resource::host_link;
}

/// A kind of arithmetic with a peak rate of its own. fp32 is the vector units; `_acc16` accumulates in fp16.
enum class Precision : std::uint8_t { fp32, tf32, fp16, bf16, fp16_acc16, fp8, fp8_acc16, int8, fp4 };
constexpr auto names_of(Precision /*tag*/) {
  return make_names("fp32", "tf32", "fp16", "bf16", "fp16_acc16", "fp8", "fp8_acc16", "int8", "fp4");
}

constexpr bool accumulates_in_fp16(Precision precision) {
  return precision == Precision::fp16_acc16 || precision == Precision::fp8_acc16;
}

enum class Confidence : std::uint8_t {
  user,
  two_sources,
  one_source,
  derived,
  measured,
  assumed,
  unverified
};
constexpr auto names_of(Confidence /*tag*/) {
  return make_names("user", "two-sources", "one-source", "derived", "measured", "assumed", "unverified");
}

/// A value with where it came from. An unknown figure is an empty optional, never zero.
template <class T>
struct Figure {
  T value{};
  std::string source;
  Confidence confidence = Confidence::user;
};
template <class T>
using MaybeFigure = std::optional<Figure<T>>;

/// Who can see the data in a memory. What a thread or a block owns is gone when its kernel ends.
enum class Owner : std::uint8_t { thread, block, chip, host };
constexpr auto names_of(Owner /*tag*/) { return make_names("thread", "block", "chip", "host"); }

/// A memory or a link.
struct Tier {
  std::string name;  ///< the vendor's word, such as "HBM3"
  std::optional<Owner> owner;
  std::string managed_by;
  std::string hidden_costs;
  MaybeFigure<Bytes> capacity;               ///< over the whole device
  MaybeFigure<ByteRate> bandwidth;           ///< the peak; one way on a link
  MaybeFigure<ByteRate> measured_bandwidth;  ///< can be beaten, so never part of a floor
  MaybeFigure<Seconds> latency;
};

/// How devices are joined.
struct Topology {
  MaybeFigure<Count> domain;             ///< devices that the scale-up link reaches
  MaybeFigure<ByteRate> pair_bandwidth;  ///< to one peer, where a mesh or torus limits that
  bool link_spans_hosts = false;
  Count devices_per_host = 8;
};

/// One kind of device and what joins it to others. It has main memory, with a capacity and a bandwidth, and
/// any subset of the other tiers.
struct Machine {
  std::string id;
  std::string name;
  std::string vendor;
  std::string note;
  std::string unit_name = "core";  ///< "SM", "CU"
  MaybeFigure<Count> units;
  MaybeFigure<std::string> compute_capability;
  MaybeFigure<Count> clock_mhz;
  MaybeFigure<Count> tensor_clock_mhz;
  MaybeFigure<Count> power_watts;
  EnumMap<Precision, MaybeFigure<FlopRate>> peaks;  ///< dense
  bool fp4_includes_nvfp4 = false;  ///< otherwise the fp4 peak is for MXFP4, the open standard, alone
  EnumMap<Resource, std::optional<Tier>> tiers;
  Topology topology;
};

/// The device's own word for a resource.
std::string resource_name(const Machine& machine, Resource resource);

Bytes memory_capacity(const Machine& machine);
ByteRate memory_bandwidth(const Machine& machine);
std::optional<Bytes> capacity(const Machine& machine, Resource resource);
std::optional<ByteRate> bandwidth(const Machine& machine, Resource resource);
std::optional<FlopRate> peak(const Machine& machine, Precision precision);

/// Whether `resource` is an on-chip memory whose contents outlive a kernel.
bool is_shared_cache(const Machine& machine, Resource resource);

/// How a group of ranks lies on the machine, innermost level first. The three multiply to the ranks.
struct RankLayout {
  Count on_link = 1;         ///< ranks that share a scale-up link
  Count groups_in_host = 1;  ///< such groups in a host, which talk over its PCIe
  Count hosts = 1;
};
RankLayout lay_out_ranks(const Machine& machine, Count ranks);

constexpr Resource outermost_link(const RankLayout& layout) {
  if (layout.hosts > 1) return Resource::network;
  return layout.groups_in_host > 1 ? Resource::host_link : Resource::link;
}

/// The rate at which one of `ranks` devices on the scale-up link can send to the rest.
std::optional<ByteRate> link_bandwidth(const Machine& machine, Count ranks);

}  // namespace tierline
