#include "tierline/study/adviser.hpp"
#include "tierline/study/upgrades.hpp"

namespace tierline {
namespace {

/// Where the limit is the host, it is room that is lacking, not another host.
void try_another_device(Adviser& adviser) {
  const Deployment& base = adviser.base;
  if (adviser.limit() == Resource::host && !adviser.needs_room()) return;
  const auto moved = [&](const Machine& other) {
    return adviser.changed([&](Deployment& d) { d.machine = other; });
  };
  const auto upgrade = least_upgrade({base.machine, adviser.now.setup.plan.numerics.storage,
                                      base.parallel.tensor, adviser.limit(), adviser.needs_room()},
                                     [&](const Machine& other) {
                                       return memory_capacity(other) >= sum_of(adviser.now.capacity.held) &&
                                              would_fit(moved(other));
                                     });
  if (upgrade)
    adviser.consider("--device " + upgrade->id, moved(*upgrade), cost_of_moving(base.machine, *upgrade));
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
