#include "tierline/machine/achieved.hpp"

#include <algorithm>

namespace tierline {
namespace {

template <class Rate>
bool is_probed(const MaybeFigure<Rate>& figure) {
  return figure && figure->confidence == Confidence::probed;
}

}  // namespace

bool has_probed_peaks(const Machine& machine) {
  return std::ranges::any_of(machine.peaks.values, is_probed<FlopRate>) ||
         std::ranges::any_of(machine.tiers.values,
                             [](const auto& tier) { return tier && is_probed(tier->bandwidth); });
}

std::optional<Machine> at_achieved_rates(const Machine& machine) {
  if (has_probed_peaks(machine)) return std::nullopt;
  Machine achieved = machine;
  for (const Precision precision : every<Precision>) {
    const auto& measured = machine.measured_peaks[precision];
    if (is_probed(measured) && machine.peaks[precision]) achieved.peaks[precision] = measured;
  }
  for (const Resource resource : every<Resource>) {
    auto& tier = achieved.tiers[resource];
    if (tier && !is_on_chip(resource) && is_probed(tier->measured_bandwidth))
      tier->bandwidth = tier->measured_bandwidth;
  }
  return has_probed_peaks(achieved) ? std::optional(achieved) : std::nullopt;
}

}  // namespace tierline
