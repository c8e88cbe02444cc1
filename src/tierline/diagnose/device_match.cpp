#include "tierline/diagnose/device_match.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/machine/catalogue.hpp"

namespace tierline {
namespace {

/// The driver keeps a little of the memory.
bool contradicts(const DeviceHints& hints, const Machine& machine) {
  const auto architecture = value_of(machine.compute_capability);
  return (hints.units && machine.units && *hints.units != machine.units->value) ||
         (!hints.architecture.empty() && hints.architecture != architecture) ||
         (hints.memory && std::abs((*hints.memory / memory_capacity(machine)) - 1) > 0.04);
}

bool has_same_roofs(const Machine& a, const Machine& b) {
  return memory_bandwidth(a) == memory_bandwidth(b) &&
         std::ranges::all_of(every<Precision>,
                             [&](Precision each) { return peak(a, each) == peak(b, each); });
}

}  // namespace

MatchedDevice match_device(const DeviceHints& hints, const std::optional<Machine>& named) {
  const Machine* by_name = hints.name.empty() ? nullptr : find_by_driver_name(hints.name);
  // Older drivers leave out the maker.
  if (by_name == nullptr && !hints.name.empty()) by_name = find_by_driver_name("NVIDIA " + hints.name);
  if (named) {
    const bool differs = by_name != nullptr ? by_name->id != named->product : contradicts(hints, *named);
    if (!differs) return {named};
    return {named, "",
            fmt::format("The file was made on {}, but is held against {}.",
                        hints.name.empty() ? "another kind of device" : hints.name, named->name)};
  }
  if (by_name != nullptr) return {*by_name};
  if (!hints.units || !hints.memory) return {};
  std::vector<const Machine*> alike;
  for (const Machine& machine : catalogue()) {
    if (machine.units && !contradicts(hints, machine)) alike.push_back(&machine);
  }
  const auto is_like_first = [&](const Machine* other) { return has_same_roofs(*alike.front(), *other); };
  if (alike.empty() || !std::ranges::all_of(alike, is_like_first)) return {};
  return {*alike.front(),
          fmt::format("The device is taken for {}, which has as many units and as much memory; see --device.",
                      alike.front()->name)};
}

}  // namespace tierline
