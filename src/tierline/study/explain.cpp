#include "tierline/study/explain.hpp"

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"

namespace tierline {
namespace {

void validate(const Deployment& deployment) {
  const auto require = [](const char* what, Count value, Count most) {
    within(what, [&] { return require_range(value, 1, most); });
  };
  const Workload& workload = deployment.workload;
  require("--batch", workload.batch, limits::sequences);
  require("--input", workload.input, limits::tokens);
  require("--output", workload.output, limits::tokens);
  require("--input plus --output", workload.input + workload.output, limits::tokens);
  require("--tp", deployment.tensor_parallel, limits::devices);
}

}  // namespace

Explanation explain(const Deployment& deployment, std::optional<PhaseKind> focus) {
  validate(deployment);
  const bool decodes = has_phase(deployment.workload, PhaseKind::decode);
  if (focus == PhaseKind::decode && !decodes) {
    throw InputError("--phase decode: with --output 1 there is no decode step", "use --output 2 or more");
  }
  Explanation result{.deployment = deployment,
                     .focus = focus.value_or(decodes ? PhaseKind::decode : PhaseKind::prefill),
                     .evaluation = evaluate(deployment)};
  const Program& program = result.evaluation.program;
  result.largest_batch = largest_batch(program, deployment);
  result.longest_input = longest_input(program, deployment);
  result.working_sets = working_sets(result.evaluation);
  result.turning_points = find_turning_points(deployment, program);
  result.advice = advise(deployment, result.evaluation, result.focus);
  result.caveats = caveats_for(deployment, result.evaluation);
  return result;
}

}  // namespace tierline
