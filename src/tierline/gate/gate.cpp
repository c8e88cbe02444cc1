#include "tierline/gate/gate.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace tierline {
namespace {

using Against = GateCheck::Against;

/// Counts have no noise.
double usual_tolerance(Indicator indicator) {
  return unit_of(indicator) == IndicatorUnit::count ? 0.02 : 0.05;
}

/// What is near nothing can double and not matter: so a point of a share, or a hundredth of the kernels'
/// time.
double least_allowance(const IndicatorValue& value, const Observed& observed) {
  if (unit_of(value.indicator) == IndicatorUnit::ratio) return 0.01;
  const auto whole =
      std::ranges::find(observed.values, std::pair(Indicator::kernel_time, value.of),
                        [](const IndicatorValue& each) { return std::pair(each.indicator, each.of); });
  return unit_of(value.indicator) == IndicatorUnit::seconds && whole != observed.values.end()
             ? whole->value / 100
             : 0;
}

GateCheck held_to(const IndicatorValue& value, Against against, double limit) {
  return {.name = std::string(name_of(value.indicator)),
          .against = against,
          .indicator = value.indicator,
          .of = value.of,
          .value = value.value,
          .limit = limit,
          .is_estimate = value.is_estimate,
          .passes = is_better_higher(value.indicator) ? value.value >= limit : value.value <= limit};
}

/// The new cause with most time, and the kernels that were launched more often.
std::string culprits_of(const IndicatorValue& now, const IndicatorValue& before,
                        const KernelChanges& changes) {
  constexpr std::size_t most_named = 4;
  std::pair<double, std::string> worst;
  for (const auto& [cause, time] : now.causes) {
    if (!before.causes.contains(cause)) worst = std::max(worst, {time, cause});
  }
  std::vector<std::string> names;
  for (const KernelChange& change : changes.kernels) {
    const Count more = added_launches(change);
    const bool is_chained = is_fusible(kind_of_work(change.name));
    if (now.indicator == Indicator::unfused_kernels && is_chained && more > 0 && names.size() < most_named)
      names.push_back(fmt::format("{} (+{})", short_name(change.name), display(more)));
    if (now.indicator == Indicator::kernel_time && change.growth.value > 0 && names.size() < most_named)
      names.push_back(fmt::format("{} (+{})", short_name(change.name), display(change.growth)));
  }
  return (worst.second.empty() ? "" : fmt::format(" New: {}.", worst.second)) +
         (names.empty() ? "" : fmt::format(" More of: {}.", list_of(names, "and")));
}

std::string breach_words(Indicator indicator) {
  if (indicator == Indicator::uncoalesced) return "Findings of uncoalesced access";
  if (indicator == Indicator::bank_conflicts) return "Findings of bank conflicts";
  if (indicator == Indicator::layout_copies) return "Copies that only change the layout";
  if (indicator == Indicator::strided_access) return "Operators that read a strided layout";
  return indicator == Indicator::unfused_kernels ? "Kernels in unfused element-wise chains" : "It is";
}

std::vector<std::string> drifts_between(const Versions& before, Versions now) {
  std::vector<std::string> drifts;
  for (const auto& [name, version] : before) now.try_emplace(name, "not stated");
  for (const auto& [name, version] : now) {
    const std::string old = before.contains(name) ? before.at(name) : "not stated";
    if (old != version) drifts.push_back(fmt::format("{} is {}, and was {}", name, version, old));
  }
  return drifts;
}

}  // namespace

void check_budgets(GatedDeployment& gated, const std::vector<IndicatorValue>& values,
                   const Thresholds& budgets) {
  for (const Indicator indicator : every<Indicator>) {
    const auto budget = budgets[indicator];
    if (!budget) continue;
    for (const IndicatorValue& value : values) {
      if (value.indicator != indicator) continue;
      GateCheck& check = gated.checks.emplace_back(held_to(value, Against::budget, *budget));
      if (!check.passes && indicator == Indicator::fits)
        check.detail = "It does not fit; `tierline fit` says what would.";
      if (!check.passes && indicator != Indicator::fits)
        check.detail =
            fmt::format("It is {}{}, and its budget is {}.", value.is_estimate ? "estimated at " : "",
                        display(indicator, value.value), display(indicator, *budget));
    }
    if (std::ranges::count(values, indicator, &IndicatorValue::indicator) == 0)
      gated.checks.push_back({.name = std::string(name_of(indicator)),
                              .indicator = indicator,
                              .limit = budget,
                              .detail = "It has a budget, but no file measures it."});
  }
}

void check_floors(GatedDeployment& gated, const Compared& compared) {
  for (const Comparison& each : compared.comparisons) {
    if (each.verdict != Verdict::below_floor) continue;
    gated.checks.push_back(
        {.name = "below_floor",
         .against = Against::floor,
         .of = fmt::format("{}, {}", name_of(each.tool), each.label),
         .detail = fmt::format(
             "The {} takes {}, under its floor of {}: an input is wrong, or the timing lacks a synchronize.",
             name_of(each.phase), display(each.device_time.value_or(each.measured)),
             display(each.estimate.floor))});
  }
}

void check_against(GatedDeployment& gated, const BoundRun& now, const BoundRun& before,
                   const Thresholds& tolerances) {
  constexpr double standard_errors = 3;
  constexpr double most_noise = 0.3;
  for (const Binding binding : {Binding::model, Binding::device, Binding::workload}) {
    if (now.subject[binding] == before.subject[binding]) continue;
    gated.checks.push_back(
        {.name = fmt::format("other_{}", name_of(binding)),
         .against = Against::baseline,
         .detail = fmt::format(
             R"(The baseline's {} is "{}", and this run's "{}". If that is meant, save the baseline again.)",
             name_of(binding), before.subject[binding], now.subject[binding])});
    return;
  }
  gated.drifts = drifts_between(before.observed.versions, now.observed.versions);
  if (!before.observed.kernels.empty() && !now.observed.kernels.empty())
    gated.changes = changes_between(before.observed.kernels, now.observed.kernels);
  for (const IndicatorValue& old : before.observed.values) {
    const Indicator indicator = old.indicator;
    const auto value = std::ranges::find_if(now.observed.values, [&](const IndicatorValue& each) {
      return each.indicator == indicator && each.of == old.of;
    });
    if (value == now.observed.values.end()) {
      gated.checks.push_back({.name = std::string(name_of(indicator)),
                              .against = Against::baseline,
                              .indicator = indicator,
                              .of = old.of,
                              .reference = old.value,
                              .detail = "The baseline has it, but no file measures it now."});
      continue;
    }
    const double tolerated = std::max(old.value * tolerances[indicator].value_or(usual_tolerance(indicator)),
                                      least_allowance(old, before.observed));
    // A run must not pass by being erratic.
    const double own_noise = std::min(value->noise, std::max(2 * old.noise, tolerated));
    const double noise = std::min(standard_errors * std::hypot(old.noise, own_noise), most_noise * old.value);
    const double allowed = std::max(tolerated, noise) * (is_better_higher(indicator) ? -1 : 1);
    GateCheck& check =
        gated.checks.emplace_back(held_to(*value, Against::baseline, std::max(old.value + allowed, 0.0)));
    check.reference = old.value;
    if (noise > std::max(2 * tolerated, 0.2 * old.value) && indicator <= Indicator::request)
      gated.warnings.push_back(
          fmt::format("{} ({}) is so noisy that {} more passes; repeat the run, and list each file.",
                      check.name, old.of, share_text(noise, old.value)));
    if (check.passes) continue;
    check.detail =
        fmt::format("{}{} {}, and the baseline has {}.{}", breach_words(indicator),
                    unit_of(indicator) == IndicatorUnit::count && indicator != Indicator::spills ? ":" : "",
                    display(indicator, value->value), display(indicator, old.value),
                    culprits_of(*value, old, gated.changes));
  }
  for (const Backfire& backfire : gated.changes.backfires)
    gated.checks.push_back(
        {.name = backfire.kind + "_backfired", .against = Against::baseline, .detail = backfire.evidence});
}

Count breaches_in(std::span<const GatedDeployment> deployments) {
  Count breaches = 0;
  for (const GatedDeployment& gated : deployments)
    breaches += std::ranges::count(gated.checks, false, &GateCheck::passes);
  return breaches;
}

}  // namespace tierline
