#include <algorithm>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "tierline/machine/catalogue.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/study/adviser.hpp"

namespace tierline {
namespace {

/// The least step in the limiting rate that makes another device worth naming.
constexpr double worthwhile_upgrade = 1.25;
/// Datasheets round one rate differently for sibling parts.
constexpr double rounding_allowance = 0.99;

/// How the rate of `resource` on `other` compares with this device's; zero if it has none.
double speed_of(const Adviser& adviser, const Machine& other, Resource resource) {
  const Machine& own = adviser.base.machine;
  if (resource == Resource::compute) {
    const auto rate = [&](const Machine& machine) {
      return peak(machine,
                  choose_numerics(adviser.now.setup.plan.numerics.storage, machine).matrices.precision)
          .value_or(FlopRate{});
    };
    return rate(other) / rate(own);
  }
  // Traffic that one device sends over PCIe or the network may stay on another's scale-up link.
  const Count ranks = adviser.base.parallel.tensor;
  const auto rate = [&](const Machine& machine) {
    const RankLayout layout = lay_out_ranks(machine, ranks);
    const Resource used = is_link(resource) && ranks > 1 ? outermost_link(layout) : resource;
    return used == Resource::link ? link_bandwidth(machine, layout.on_link) : bandwidth(machine, used);
  };
  const auto present = rate(own);
  return present ? rate(other).value_or(ByteRate{}) / *present : 0;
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

/// The smallest step up in the catalogue that fits: no worse in capacity, bandwidth or arithmetic, and
/// clearly better at what limits the deployment. The same vendor goes first, since the software carries over.
/// Where the limit is the host, it is room that is lacking, not another host.
void try_another_device(Adviser& adviser) {
  const Machine& own = adviser.base.machine;
  if (adviser.limit() == Resource::host && !adviser.needs_room()) return;
  const auto speed = [&](const Machine& other, Resource resource) {
    return speed_of(adviser, other, resource);
  };
  const std::vector<Machine> changed = own.overrides.empty() ? std::vector<Machine>() : alternatives_to(own);
  const std::span<const Machine> others =
      own.overrides.empty() ? std::span<const Machine>(catalogue()) : changed;
  std::vector<const Machine*> upgrades;
  for (const Machine& other : others) {
    const bool is_no_worse = memory_capacity(other) / memory_capacity(own) >= rounding_allowance &&
                             speed(other, Resource::memory) >= rounding_allowance &&
                             speed(other, Resource::compute) >= rounding_allowance;
    if (is_no_worse && (adviser.needs_room() || speed(other, adviser.limit()) >= worthwhile_upgrade))
      upgrades.push_back(&other);
  }
  std::ranges::stable_sort(upgrades, {}, [&](const Machine* other) {
    return std::pair(other->vendor != own.vendor,
                     speed(*other, Resource::memory) * speed(*other, Resource::compute));
  });
  for (const Machine* other : upgrades) {
    if (memory_capacity(*other) < sum_of(adviser.now.capacity.held)) continue;
    const Deployment moved = adviser.changed([&](Deployment& d) { d.machine = *other; });
    if (!would_fit(moved)) continue;
    adviser.consider("--device " + other->id, moved, cost_of_moving(own, *other));
    return;
  }
}

void try_more_arithmetic(Adviser& adviser) {
  const Deployment doubled = adviser.changed([](Deployment& d) {
    for (auto& figure : d.machine.peaks.values) {
      if (figure) figure->value = figure->value * 2;
    }
    // Otherwise the power would hold the arithmetic where it was.
    if (d.machine.power_watts) d.machine.power_watts->value *= 2;
  });
  adviser.consider("twice the FLOP/s", doubled, [](const Advice& advice) {
    return best_gain(advice) < 1 + negligible_gain ? "hypothetical, and no gain" : "hypothetical";
  });
}

}  // namespace

void try_hardware(Adviser& adviser) {
  try_another_device(adviser);
  try_more_arithmetic(adviser);
}

}  // namespace tierline
