#include "tierline/study/evaluation.hpp"

#include <algorithm>
#include <utility>

namespace tierline {
namespace {

/// Prices the work of each stage of a deployment.
struct StagePricing {
  const Setup& setup;
  const Deployment& deployment;
  const Workload& workload;
  Detail detail = Detail::rows;
  Overlap overlap = deployment.overlap;
  SequenceGroup prompts = prompts_of(setup, deployment, workload);

  [[nodiscard]] Phase prefill_of(const Program& program, const SequenceGroup& group) const {
    return price_in_chunks(program, group, chunk_limit(deployment, workload).value_or(max_count),
                           deployment.machine, overlap, detail);
  }

  /// With `steps` of `new_tokens` for each generated token.
  [[nodiscard]] Phase decode_of(const Program& program, const SequenceGroup& group, Count new_tokens,
                                Weight steps) const {
    const Run run = decode_run(group, workload, new_tokens);
    Phase all;
    accumulate(all, price_run(program, run, deployment.machine, overlap, detail), steps);
    return all;
  }

  /// The draft and the model take turns on the same devices.
  [[nodiscard]] Phase with_draft(Phase phase, const Phase& draft) const {
    if (detail == Detail::rows) {
      phase.ledger = joined(std::move(phase.ledger), draft.ledger, setup.stages.back());
      phase.totals = totals_of(phase.ledger);
    }
    accumulate(phase.floor, draft.floor, {});
    return phase;
  }

  [[nodiscard]] std::vector<Phase> prefill() const {
    std::vector<Phase> phases;
    phases.reserve(setup.stages.size());
    for (const Program& stage : setup.stages) phases.push_back(prefill_of(stage, prompts));
    if (setup.draft)
      phases.back() =
          with_draft(phases.back(), prefill_of(*setup.draft, drafted_prompts(prompts, deployment)));
    return phases;
  }

  /// Of all the generated tokens but the first.
  [[nodiscard]] std::vector<Phase> decode() const {
    const Count drafted = drafted_tokens(deployment);
    const double yield = tokens_per_round(deployment);
    std::vector<Phase> phases;
    phases.reserve(setup.stages.size());
    for (const Program& stage : setup.stages)
      phases.push_back(decode_of(stage, prompts, 1 + drafted, {.over = yield}));
    if (setup.draft)
      phases.back() = with_draft(phases.back(), decode_of(*setup.draft, drafted_prompts(prompts, deployment),
                                                          1, {static_cast<double>(drafted), yield}));
    return phases;
  }
};

/// Stages overlap in prefill, so the busiest decides, unless the host that they share does.
Floor overlapped(const std::vector<Phase>& stages, const Deployment& deployment) {
  Floor floor =
      std::ranges::max_element(stages, {}, [](const Phase& stage) { return stage.floor.time; })->floor;
  std::vector<Seconds> host_times(stages.size());
  std::ranges::transform(stages, host_times.begin(),
                         [](const Phase& stage) { return stage.floor.by_resource[Resource::host]; });
  const Seconds shared = on_fullest_host(deployment, host_times);
  if (stages.size() > 1 && shared > floor.time) {
    floor.charged_to = {};
    floor.time = floor.charged_to[Resource::host] = shared;
  }
  return floor;
}

/// A token passes through the stages one after another.
Floor in_turn(const std::vector<Phase>& stages) {
  Floor sum;
  for (const Phase& stage : stages) accumulate(sum, stage.floor, {});
  return sum;
}

/// The busiest stage is the slowest of those that use the limiting resource.
PipelinePhase whole_of(const std::vector<Phase>& stages, const Floor& floor, Weight weight = {}) {
  const auto busiest = std::ranges::max_element(stages, {}, [&](const Phase& stage) {
    return std::pair(stage.floor.by_resource[limit_of(floor)].value > 0, stage.floor.time.value);
  });
  Phase combined = *busiest;
  combined.floor.time = floor.time;
  combined.floor.charged_to = floor.charged_to;
  PipelinePhase whole{.busiest = static_cast<std::size_t>(busiest - stages.begin())};
  accumulate(whole.phase, combined, weight);
  for (const Phase& stage : stages) whole.stage_floors.push_back(stage.floor.time * weight);
  return whole;
}

PipelinePhase mean_decode(const std::vector<Phase>& decode, const Workload& workload) {
  return whole_of(decode, in_turn(decode), {.over = static_cast<double>(workload.output - 1)});
}

PipelinePhase whole_request(const Deployment& deployment, std::vector<Phase> prefill,
                            const std::vector<Phase>& decode) {
  Floor floor = overlapped(prefill, deployment);
  accumulate(floor, in_turn(decode), {});
  for (std::size_t stage = 0; stage < decode.size(); ++stage) accumulate(prefill[stage], decode[stage], {});
  return whole_of(prefill, floor);
}

}  // namespace

PipelinePhase price_pipeline(const Setup& setup, const Deployment& deployment, const Workload& workload,
                             PhaseKind kind) {
  const StagePricing pricing{setup, deployment, workload};
  if (kind == PhaseKind::decode) return mean_decode(pricing.decode(), workload);
  return whole_request(
      deployment, pricing.prefill(),
      kind == PhaseKind::request && workload.output > 1 ? pricing.decode() : std::vector<Phase>());
}

Floors floors_of(const Setup& setup, const Deployment& deployment, Overlap overlap) {
  const Workload& workload = deployment.workload;
  const StagePricing pricing{setup, deployment, workload, Detail::floor, overlap};
  Floors floors;
  floors[PhaseKind::request] = floors[PhaseKind::prefill] = overlapped(pricing.prefill(), deployment);
  if (!has_phase(workload, PhaseKind::decode)) return floors;
  const Floor decode = in_turn(pricing.decode());
  accumulate(floors[PhaseKind::decode], decode, {.over = static_cast<double>(workload.output - 1)});
  accumulate(floors[PhaseKind::request], decode, {});
  return floors;
}

Evaluation evaluate(const Deployment& deployment) {
  const Workload& workload = deployment.workload;
  Evaluation result{.workload = workload, .setup = set_up(deployment)};
  result.capacity = capacity_for(result.setup, deployment, workload);
  const auto file = [&](PhaseKind kind, PipelinePhase whole) {
    result.phases[kind] = std::move(whole.phase);
    result.busiest[kind] = whole.busiest;
    result.stage_floors[kind] = std::move(whole.stage_floors);
  };
  const StagePricing pricing{result.setup, deployment, workload};
  const std::vector<Phase> prefill = pricing.prefill();
  const std::vector<Phase> decode = workload.output > 1 ? pricing.decode() : std::vector<Phase>();
  file(PhaseKind::prefill, whole_request(deployment, prefill, {}));
  if (!decode.empty()) file(PhaseKind::decode, mean_decode(decode, workload));
  file(PhaseKind::request, whole_request(deployment, prefill, decode));
  return result;
}

TokenRate rate_per_user(const Workload& workload, PhaseKind phase, Seconds time) {
  const EnumMap<PhaseKind, Count> tokens{{workload.input, 1, workload.output}};
  return {static_cast<double>(tokens[phase]) / time.value};
}

TokenRate rate_in_all(const Workload& workload, PhaseKind phase, Seconds time) {
  return rate_per_user(workload, phase, time) * static_cast<double>(workload.batch);
}

TokenRate ceiling_per_user(const Evaluation& evaluation, PhaseKind phase) {
  return rate_per_user(evaluation.workload, phase, evaluation.phases[phase].floor.time);
}

TokenRate ceiling_in_all(const Evaluation& evaluation, PhaseKind phase) {
  return rate_in_all(evaluation.workload, phase, evaluation.phases[phase].floor.time);
}

}  // namespace tierline
