#include "tierline/study/evaluation.hpp"

#include "tierline/lower/lower.hpp"

namespace tierline {

Evaluation evaluate(const Deployment& deployment) {
  const auto [batch, input, output] = deployment.workload;
  Evaluation result{.workload = deployment.workload, .plan = plan_for(deployment)};
  result.program = lower(deployment.model, result.plan);
  result.capacity = capacity_for(result.program, deployment.workload, deployment);

  auto& phases = result.phases;
  phases[PhaseKind::prefill] =
      price_phase(result.program, prefill_step(batch, input), deployment.machine, deployment.overlap);
  phases[PhaseKind::request] = phases[PhaseKind::prefill];
  if (has_phase(deployment.workload, PhaseKind::decode)) {
    const DecodeRun run{.sequences = batch, .cached_tokens = input, .steps = output - 1};
    const Phase all_steps = price_decode(result.program, run, deployment.machine, deployment.overlap);
    accumulate(phases[PhaseKind::decode], all_steps, {.over = static_cast<double>(run.steps)});
    accumulate(phases[PhaseKind::request], all_steps, {});
  }
  return result;
}

TokenRate ceiling_per_user(const Evaluation& evaluation, PhaseKind phase) {
  const EnumMap<PhaseKind, Count> tokens{{evaluation.workload.input, 1, evaluation.workload.output}};
  return {static_cast<double>(tokens[phase]) / evaluation.phases[phase].floor.time.value};
}

TokenRate ceiling_in_all(const Evaluation& evaluation, PhaseKind phase) {
  return ceiling_per_user(evaluation, phase) * static_cast<double>(evaluation.workload.batch);
}

}  // namespace tierline
