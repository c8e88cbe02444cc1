#include "tierline/study/advice.hpp"

#include <algorithm>
#include <utility>

#include "tierline/core/error.hpp"
#include "tierline/estimate/calibration_file.hpp"
#include "tierline/study/adviser.hpp"

namespace tierline {
namespace {

/// What a changed deployment's figures rest on, that the present one's do not.
std::string new_conditions(const Evaluation& now, const Evaluation& after) {
  const auto uses_narrow_sums = [](const Evaluation& evaluation) {
    const Numerics& numerics = evaluation.setup.plan.numerics;
    return accumulates_in_fp16(numerics.matrices.precision) ||
           accumulates_in_fp16(numerics.attention.precision);
  };
  std::string text;
  if (uses_narrow_sums(after) && !uses_narrow_sums(now)) text += "; assumes fp16 accumulation";
  if (is_tight(after.capacity) && !is_tight(now.capacity)) text += "; under 10% of memory spare";
  return text;
}

Estimates built_in_estimates(Deployment deployment, const Evaluation& evaluation) {
  deployment.calibration.reset();
  return estimates_of(deployment, evaluation);
}

template <class Action>
auto unless_impossible(const Deployment& deployment, const Action& action)
    -> std::optional<decltype(action())> {
  try {
    validate(deployment);
    return action();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

bool would_fit(const Deployment& deployment) {
  return unless_impossible(
             deployment,
             [&] { return fits(capacity_for(set_up(deployment), deployment, deployment.workload)); })
      .value_or(false);
}

Deployment Adviser::changed(const std::function<void(Deployment&)>& edit) const {
  Deployment deployment = base;
  edit(deployment);
  return deployment;
}

void Adviser::consider(std::string change, const Deployment& deployment, const std::string& cost) {
  consider(std::move(change), deployment, [&](const Advice&) { return cost; });
}

void Adviser::consider(std::string change, const Deployment& deployment, const Cost& cost) {
  const auto priced = unless_impossible(deployment, [&] { return evaluate(deployment); });
  if (!priced) return;
  const Evaluation& after = *priced;
  const auto gain = [&](PhaseKind phase) {
    return Factor{ceiling_in_all(after, phase) / ceiling_in_all(now, phase)};
  };
  const Estimates estimates = estimates_of(deployment, after);
  // A calibrated estimate is no match for one that the calibration does not reach.
  const bool is_unlike = applies_to(calibration_of(base), platform_of(base)) !=
                         applies_to(calibration_of(base), platform_of(deployment));
  const Estimates old_times = is_unlike ? built_in_estimates(base, now) : expected;
  const Estimates new_times = is_unlike ? built_in_estimates(deployment, after) : estimates;
  const auto estimated_gain = [&](PhaseKind phase) {
    return Factor{rate_in_all(after.workload, phase, new_times[phase].time) /
                  rate_in_all(now.workload, phase, old_times[phase].time)};
  };
  const Floor& floor = after.phases[focus].floor;
  Advice item{.change = std::move(change),
              .floor = floor.time,
              .limit = limit_of(floor),
              .limit_name = resource_name(deployment.machine, limit_of(floor)),
              .gain = gain(focus),
              .request_gain = gain(PhaseKind::request),
              .estimate = estimates[focus].time,
              .estimated_gain = estimated_gain(focus),
              .estimated_request_gain = estimated_gain(PhaseKind::request),
              .fits = fits(after.capacity)};
  if (best_gain(item) < 1 - negligible_gain && !(item.fits && needs_room())) return;
  item.cost = cost(item) + new_conditions(now, after) + (is_unlike ? "; gain by the built-in constants" : "");
  advice.push_back(std::move(item));
}

std::vector<Advice> advise(const Deployment& deployment, const Evaluation& now, PhaseKind focus) {
  Adviser adviser{deployment, now, focus};
  for (const auto& technique : {try_formats, try_techniques, try_parallelism, try_offload, try_hardware})
    technique(adviser);
  std::ranges::stable_sort(adviser.advice, std::greater(),
                           [](const Advice& a) { return std::pair(a.fits, a.estimated_gain.value); });
  return std::move(adviser.advice);
}

}  // namespace tierline
