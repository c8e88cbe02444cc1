#pragma once

#include "tierline/gate/baseline.hpp"
#include "tierline/gate/kernel_changes.hpp"
#include "tierline/gate/scenario.hpp"

namespace tierline {

/// One thing that passes or fails.
struct GateCheck {
  enum class Against : std::uint8_t { budget, baseline, floor };

  std::string name;  ///< an indicator's, or else what went wrong
  Against against = Against::budget;
  std::optional<Indicator> indicator;
  std::string of;
  std::optional<double> value;  ///< empty if nothing measured it
  std::optional<double> reference;
  std::optional<double> limit;
  bool is_estimate = false;
  bool passes = false;
  std::string detail;  ///< a sentence on a breach
};
constexpr auto names_of(GateCheck::Against /*tag*/) { return make_names("budget", "baseline", "floor"); }

struct GatedDeployment {
  std::string name;
  std::vector<GateCheck> checks;
  std::vector<std::string> drifts;  ///< versions that are not the baseline's, which is then stale
  KernelChanges changes;
  Warnings warnings;
};

void check_budgets(GatedDeployment& gated, const std::vector<IndicatorValue>& values,
                   const Thresholds& budgets);

/// A time under its floor cannot be trusted, however good it looks.
void check_floors(GatedDeployment& gated, const Compared& compared);

/// A value may be worse than before by its tolerance, or by three standard errors if that is more, up to 30%.
void check_against(GatedDeployment& gated, const BoundRun& now, const BoundRun& before,
                   const Thresholds& tolerances);

Count breaches_in(std::span<const GatedDeployment> deployments);

}  // namespace tierline
