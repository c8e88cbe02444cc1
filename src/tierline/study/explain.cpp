#include "tierline/study/explain.hpp"

#include "tierline/core/error.hpp"
#include "tierline/machine/achieved.hpp"

namespace tierline {

Explanation explain(const Deployment& deployment, std::optional<PhaseKind> focus) {
  validate(deployment);
  const bool decodes = has_phase(deployment.workload, PhaseKind::decode);
  if (focus == PhaseKind::decode && !decodes) {
    throw InputError("--phase decode: with --output 1 there is no decode step", "use --output 2 or more");
  }
  Explanation result{.deployment = deployment,
                     .focus = focus.value_or(decodes ? PhaseKind::decode : PhaseKind::prefill),
                     .evaluation = evaluate(deployment)};
  result.estimates = estimates_of(deployment, result.evaluation);
  if (const auto machine = at_achieved_rates(deployment.machine)) {
    Deployment measured = deployment;
    measured.machine = *machine;
    result.achieved = evaluate(measured);
  }
  const Setup& setup = result.evaluation.setup;
  result.ideal = capacity_for(setup, deployment, deployment.workload, View::ideal);
  result.growth = growth_for(setup, deployment, result.evaluation.capacity);
  result.largest_batch = largest_batch(setup, deployment);
  result.longest_input = longest_input(setup, deployment);
  result.working_sets = working_sets(deployment, result.evaluation);
  result.turning_points = find_turning_points(deployment, setup);
  result.advice = advise(deployment, result.evaluation, result.focus);
  result.caveats = caveats_for(deployment, result.evaluation);
  if (result.achieved) note_achieved_rates(result.caveats, deployment.machine, *result.achieved);
  return result;
}

}  // namespace tierline
