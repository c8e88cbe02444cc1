#include "tierline/machine/figures.hpp"

#include <fmt/core.h>

namespace tierline {

std::vector<NamedFigure> figures_of(const Machine& machine) {
  std::vector<NamedFigure> figures;
  const auto add = [&](std::string_view section, std::string_view key, const auto& figure) {
    if (!figure) return;
    figures.push_back(
        {fmt::format("{}.{}", section, key), {figure->value, figure->source, figure->confidence}});
  };
  add("chip", "units", machine.units);
  add("chip", "compute_capability", machine.compute_capability);
  add("chip", "clock_mhz", machine.clock_mhz);
  add("chip", "tensor_clock_mhz", machine.tensor_clock_mhz);
  add("chip", "power_watts", machine.power_watts);
  for (const Precision precision : every<Precision>)
    add("peak", name_of(precision), machine.peaks[precision]);
  for (const Precision precision : every<Precision>)
    add("measured_peak", name_of(precision), machine.measured_peaks[precision]);
  for (const Resource resource : every<Resource>) {
    const auto& tier = machine.tiers[resource];
    if (!tier) continue;
    add(name_of(resource), "capacity", tier->capacity);
    add(name_of(resource), "bandwidth", tier->bandwidth);
    add(name_of(resource), "measured_bandwidth", tier->measured_bandwidth);
    add(name_of(resource), "latency", tier->latency);
    if (resource != Resource::link) continue;
    add("link", "pair_bandwidth", machine.topology.pair_bandwidth);
    add("link", "domain", machine.topology.domain);
  }
  return figures;
}

}  // namespace tierline
