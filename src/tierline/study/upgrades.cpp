#include "tierline/study/upgrades.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/machine/topology.hpp"

namespace tierline {
namespace {

/// The least step in the limiting rate that makes another device worth naming.
constexpr double worthwhile_upgrade = 1.25;
/// Datasheets round one rate differently for sibling parts.
constexpr double rounding_allowance = 0.99;

/// How the rate of `resource` on `other` compares with this device's; zero if it has none.
double speed_of(const Shortfall& shortfall, const Machine& other, Resource resource) {
  const Machine& own = shortfall.machine;
  if (resource == Resource::compute) {
    const auto rate = [&](const Machine& machine) {
      return peak(machine, choose_numerics(shortfall.storage, machine).matrices.precision)
          .value_or(FlopRate{});
    };
    return rate(other) / rate(own);
  }
  // Traffic that one device sends over PCIe or the network may stay on another's scale-up link.
  const Count ranks = shortfall.ranks;
  const auto rate = [&](const Machine& machine) {
    const RankLayout layout = lay_out_ranks(machine, ranks);
    const Resource used = is_link(resource) && ranks > 1 ? outermost_link(layout) : resource;
    return used == Resource::link ? link_bandwidth(machine, layout.on_link) : bandwidth(machine, used);
  };
  const auto present = rate(own);
  return present ? rate(other).value_or(ByteRate{}) / *present : 0;
}

/// The catalogue as the user's flags would change it, since they stay on the command line. Flags for a host
/// or a fabric do not go with a device that has none.
std::vector<Machine> alternatives_to(const Machine& own) {
  const auto changes = [&](std::string_view key) {
    return std::ranges::any_of(own.overrides,
                               [&](const std::string& change) { return change.starts_with(key); });
  };
  std::vector<Machine> machines;
  for (const Machine& other : catalogue()) {
    if ((changes("host.") && has_unified_memory(other)) ||
        (changes("link.") && value_of(other.topology.domain) <= 1))
      continue;
    Machine& machine = machines.emplace_back(other);
    for (const std::string& change : own.overrides) override_figure(machine, change, "--set");
  }
  return machines;
}

}  // namespace

std::optional<Machine> least_upgrade(const Shortfall& shortfall,
                                     const std::function<bool(const Machine&)>& suits) {
  const Machine& own = shortfall.machine;
  const auto speed = [&](const Machine& other, Resource resource) {
    return speed_of(shortfall, other, resource);
  };
  const std::vector<Machine> changed = own.overrides.empty() ? std::vector<Machine>() : alternatives_to(own);
  const std::span<const Machine> others =
      own.overrides.empty() ? std::span<const Machine>(catalogue()) : changed;
  std::vector<const Machine*> upgrades;
  for (const Machine& other : others) {
    const bool is_no_worse = memory_capacity(other) / memory_capacity(own) >= rounding_allowance &&
                             speed(other, Resource::memory) >= rounding_allowance &&
                             speed(other, Resource::compute) >= rounding_allowance;
    if (is_no_worse && (shortfall.needs_room || speed(other, shortfall.limit) >= worthwhile_upgrade))
      upgrades.push_back(&other);
  }
  std::ranges::stable_sort(upgrades, {}, [&](const Machine* other) {
    return std::pair(other->vendor != own.vendor,
                     speed(*other, Resource::memory) * speed(*other, Resource::compute));
  });
  const auto found = std::ranges::find_if(upgrades, [&](const Machine* other) { return suits(*other); });
  return found == upgrades.end() ? std::nullopt : std::optional(**found);
}

std::string cost_of_moving(const Machine& own, const Machine& other) {
  std::string cost =
      other.vendor == own.vendor || own.vendor.empty() ? "other hardware" : "other hardware and software";
  if (other.power_watts && own.power_watts && other.power_watts->value != own.power_watts->value) {
    cost += fmt::format("; {} W instead of {}", display(other.power_watts->value),
                        display(own.power_watts->value));
  }
  return cost;
}

}  // namespace tierline
