#include "tierline/estimate/calibration.hpp"

#include <algorithm>

namespace tierline {

Calibration layered(Calibration base, const Calibration& layer) {
  const auto extend = [](auto& list, const auto& more) { list.insert(list.end(), more.begin(), more.end()); };
  extend(base.adjustments, layer.adjustments);
  extend(base.evidence, layer.evidence);
  extend(base.eras, layer.eras);
  for (const Doubt doubt : every<Doubt>)
    base.least_widening[doubt] = std::max(base.least_widening[doubt], layer.least_widening[doubt]);
  base.name = layer.name;
  base.base = layer.base;
  return base;
}

Constants constants_for(const Calibration& calibration, const Platform& platform, KernelClass kernels) {
  return tuning_for(calibration, platform, {}, {&kernels, 1}).classes.front().second;
}

Tuning tuning_for(const Calibration& calibration, const Platform& platform, const Chip& chip,
                  std::span<const KernelClass> classes) {
  Tuning tuning{chip};
  for (const KernelClass kernels : classes) tuning.classes.emplace_back(kernels, Constants{});
  for (const Adjustment& adjustment : calibration.adjustments) {
    if (!holds_on(adjustment.scope, platform)) continue;
    for (auto& [kernels, constants] : tuning.classes) {
      if (!holds_for(adjustment.scope, kernels)) continue;
      for (const auto& [constant, value] : adjustment.values) constants[constant] = value;
      for (const auto& [constant, factor] : adjustment.factors) constants[constant] *= factor;
    }
  }
  return tuning;
}

Scope era_of(const Calibration& calibration, const EngineRelease& release) {
  Scope scope{.engine = std::string(name_of(release.kind))};
  for (const Era& era : calibration.eras) {
    if (era.engine != release.kind) continue;
    if (era.since <= release.version) {
      scope.since = std::max(scope.since, era.since);
    } else if (scope.before.empty() || era.since < scope.before) {
      scope.before = era.since;
    }
  }
  return scope;
}

}  // namespace tierline
