#include "tierline/ledger/floor.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/machine/topology.hpp"

namespace tierline {
namespace {

Seconds matrix_time(const Totals& totals, const Machine& machine) {
  Seconds time;
  for (const Precision precision : every<Precision>) {
    const Flops work = totals.matrix_by_precision[precision];
    if (work.value == 0) continue;
    const auto rate = peak(machine, precision);
    if (!rate) {
      throw InputError(fmt::format("{} has no {} peak", machine.name, name_of(precision)),
                       "choose the plan's numerics for this device");
    }
    time += work / *rate;
  }
  return time;
}

/// A link carries both directions at once; a memory shares its rate between them.
Seconds traffic_time(Traffic both, Traffic written, Resource resource, std::optional<ByteRate> rate) {
  if (!rate) return {};
  return (is_link(resource) ? std::max(written, both - written) : both) / *rate;
}

Resource largest(const EnumMap<Resource, Seconds>& times) {
  return static_cast<Resource>(std::ranges::max_element(times.values) - times.values.begin());
}

/// The slowest of what the device waits for, after the slowest of all the rest.
EnumMap<Resource, Seconds> in_turns(const Totals& totals, const Machine& machine, const Floor& floor) {
  EnumMap<Resource, Seconds> waiting;
  EnumMap<Resource, Seconds> working = floor.by_resource;
  for (const Resource resource : {Resource::host_link, Resource::host}) {
    const auto rate = rate_for(totals, machine, resource);
    const Traffic stalled = totals.stalled[resource];
    const Traffic written = totals.stalled_written[resource];
    waiting[resource] = traffic_time(stalled, written, resource, rate);
    working[resource] = traffic_time(totals.compulsory[resource] - stalled,
                                     totals.written[resource] - written, resource, rate);
  }
  EnumMap<Resource, Seconds> turns;
  for (const auto& times : {waiting, working}) turns[largest(times)] += times[largest(times)];
  return turns;
}

}  // namespace

Floor floor_of(const Totals& totals, const Machine& machine, Overlap overlap) {
  Floor floor{.matrix_time = matrix_time(totals, machine)};
  for (const Resource resource : every<Resource>) {
    floor.by_resource[resource] = traffic_time(totals.compulsory[resource], totals.written[resource],
                                               resource, rate_for(totals, machine, resource));
  }
  // Vector units work beside the matrix units.
  const auto vector_peak = peak(machine, Precision::fp32);
  floor.by_resource[Resource::compute] =
      std::max(floor.matrix_time, vector_peak ? totals.vector / *vector_peak : Seconds{});

  if (overlap == Overlap::none) {
    for (const Resource resource : every<Resource>) {
      if (is_on_chip(resource)) continue;  // a kernel cannot compute without using them at the same time
      floor.charged_to[resource] = floor.by_resource[resource];
      floor.time += floor.by_resource[resource];
    }
  } else if (totals.stalled[Resource::host].value > 0) {
    floor.charged_to = in_turns(totals, machine, floor);
    for (const Seconds turn : floor.charged_to.values) floor.time += turn;
  }
  const Resource slowest = largest(floor.by_resource);
  if (floor.by_resource[slowest] > floor.time) {
    floor.charged_to = {};
    floor.time = floor.charged_to[slowest] = floor.by_resource[slowest];
  }
  return floor;
}

Resource limit_of(const Floor& floor) { return largest(floor.charged_to); }

double reachable_share_of_peak(const Floor& floor) {
  return (floor.matrix_time.value > 0 ? floor.matrix_time : floor.by_resource[Resource::compute]) /
         floor.time;
}

std::optional<ByteRate> rate_for(const Totals& totals, const Machine& machine, Resource resource) {
  if (resource == Resource::link) return link_bandwidth(machine, totals.peers.on_link);
  const auto rate = bandwidth(machine, resource);
  return rate && resource == Resource::host ? *rate / static_cast<double>(totals.peers.on_host) : rate;
}

std::optional<FlopRate> peak_for(const Totals& totals, const Machine& machine) {
  if (totals.matrix.value == 0) return peak(machine, Precision::fp32);
  return totals.matrix / matrix_time(totals, machine);
}

void accumulate(Floor& sum, const Floor& term, Weight weight) {
  sum.time += term.time * weight;
  sum.matrix_time += term.matrix_time * weight;
  for (const Resource resource : every<Resource>) {
    sum.by_resource[resource] += term.by_resource[resource] * weight;
    sum.charged_to[resource] += term.charged_to[resource] * weight;
  }
}

}  // namespace tierline
