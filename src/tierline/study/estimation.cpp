#include "tierline/study/estimation.hpp"

#include <algorithm>
#include <utility>

#include "tierline/estimate/calibration_file.hpp"

namespace tierline {
namespace {

/// The one that reads these weights, or runs on this device.
EngineKind usual_engine(const Deployment& deployment) {
  const Storage storage = choose_storage(deployment.model, deployment.weights, deployment.kv);
  const bool is_local = is_ggml(storage.weights, deployment.model) || storage.kv.block_elements > 1 ||
                        deployment.machine.vendor == "Apple" || is_cpu(deployment.machine);
  if (is_local) return EngineKind::llama_cpp;
  return deployment.streamed.kv_share > 0 ? EngineKind::transformers : EngineKind::vllm;
}

/// The timed engine cuts prompts into steps, whether or not it was named.
Count timed_chunk(const Deployment& deployment) {
  if (deployment.engine) return chunk_limit(deployment, deployment.workload).value_or(max_count);
  const Deployment named = with_engine(deployment);
  return chunk_limit(named, named.workload).value_or(max_count);
}

/// Lists the steps that StagePricing prices.
struct StepListing {
  const Setup& setup;
  const Deployment& deployment;
  bool is_llama_cpp = timed_engine(deployment).kind == EngineKind::llama_cpp;
  const Workload& workload = deployment.workload;
  SequenceGroup prompts = prompts_of(setup, deployment, workload);

  [[nodiscard]] Pipeline through(std::span<const Program> stages) const {
    return {stages, deployment.machine, is_llama_cpp};
  }

  [[nodiscard]] Timeline prefill() const {
    const Count chunk = timed_chunk(deployment);
    Timeline timeline = timeline_in_chunks(through(setup.stages), prompts, chunk);
    if (setup.draft)
      append(timeline,
             timeline_in_chunks(through({&*setup.draft, 1}), drafted_prompts(prompts, deployment), chunk));
    return timeline;
  }

  /// Of all the generated tokens but the first.
  [[nodiscard]] Timeline decode() const {
    const Count drafted = drafted_tokens(deployment);
    const double yield = tokens_per_round(deployment);
    Timeline timeline;
    append(timeline, timeline_of(through(setup.stages), decode_run(prompts, workload, 1 + drafted)),
           1 / yield);
    if (setup.draft) {
      append(timeline,
             timeline_of(through({&*setup.draft, 1}),
                         decode_run(drafted_prompts(prompts, deployment), workload, 1)),
             static_cast<double>(drafted) / yield);
    }
    return timeline;
  }
};

/// Those of full overlap. With --overlap none a floor is a sum that can be beaten, so it bounds no estimate.
Floors true_floors(const Deployment& deployment, const Evaluation& evaluation) {
  const auto true_floor = [&](PhaseKind kind) {
    if (deployment.overlap == Overlap::full) return evaluation.phases[kind].floor;
    Deployment overlapping = deployment;
    overlapping.overlap = Overlap::full;
    return price_pipeline(evaluation.setup, overlapping, deployment.workload, kind).phase.floor;
  };
  Floors floors;
  for (const PhaseKind kind : every<PhaseKind>) {
    if (has_phase(deployment.workload, kind)) floors[kind] = true_floor(kind);
  }
  return floors;
}

}  // namespace

Deployment with_engine(Deployment deployment) {
  if (deployment.engine) return deployment;
  // Reading a profile takes longer than an estimate does.
  thread_local EnumMap<EngineKind, std::optional<EngineProfile>> latest;
  const EngineKind kind = usual_engine(deployment);
  if (!latest[kind]) latest[kind] = find_profile(name_of(kind));
  deployment.engine = latest[kind];
  return deployment;
}

EngineRelease timed_engine(const Deployment& deployment) {
  if (!deployment.engine) return {usual_engine(deployment)};
  return {deployment.engine->kind, deployment.engine->version};
}

Platform platform_of(const Deployment& deployment) {
  return platform_of(deployment.machine, timed_engine(deployment), true);
}

const Calibration& calibration_of(const Deployment& deployment) {
  return deployment.calibration ? *deployment.calibration : built_in_calibration();
}

Estimator estimator_for(const Deployment& deployment) {
  return {platform_of(deployment), chip_of(deployment.machine), calibration_of(deployment)};
}

std::vector<Gap> gaps_of(const Deployment& deployment, PhaseKind kind) {
  if (!deployment.speculation || kind == PhaseKind::prefill) return {};
  return {Gap{Doubt::speculation}};
}

EnumMap<PhaseKind, Job> jobs_of(const Deployment& deployment, const Evaluation& evaluation) {
  Job empty{.platform = platform_of(deployment), .chip = chip_of(deployment.machine)};
  EnumMap<PhaseKind, Job> jobs{{empty, empty, empty}};
  const StepListing listing{evaluation.setup, deployment};
  const Floors floors = true_floors(deployment, evaluation);
  jobs[PhaseKind::request].timeline = jobs[PhaseKind::prefill].timeline = listing.prefill();
  if (has_phase(deployment.workload, PhaseKind::decode)) {
    const Timeline decode = listing.decode();
    append(jobs[PhaseKind::decode].timeline, decode, 1 / static_cast<double>(deployment.workload.output - 1));
    append(jobs[PhaseKind::request].timeline, decode);
  }
  for (const PhaseKind kind : every<PhaseKind>) {
    if (!has_phase(deployment.workload, kind)) continue;
    jobs[kind].floor = floors[kind].time;
    jobs[kind].gaps = gaps_of(deployment, kind);
  }
  return jobs;
}

Estimates estimates_of(const Deployment& deployment, const Setup& setup, const Floors& floors,
                       Estimator& estimator) {
  const StepListing listing{setup, deployment};
  const auto steps = static_cast<double>(deployment.workload.output - 1);
  Estimates estimates;
  const auto file = [&](PhaseKind kind, const Timed& work, Seconds at_least = {}) {
    estimates[kind] = estimator.estimate(work, floors[kind].time, gaps_of(deployment, kind), at_least);
  };
  Timed request = estimator.time(listing.prefill());
  file(PhaseKind::prefill, request);
  if (steps > 0) {
    const Timed decode = estimator.time(listing.decode());
    Timed step;
    add(step, decode, 1 / steps);
    file(PhaseKind::decode, step);
    add(request, decode);
  }
  // A phase that was raised to its floor raises the request with it.
  file(PhaseKind::request, request,
       estimates[PhaseKind::prefill].time + (estimates[PhaseKind::decode].time * steps));
  return estimates;
}

Estimates estimates_of(const Deployment& deployment, const Evaluation& evaluation) {
  Estimator estimator = estimator_for(deployment);
  return estimates_of(deployment, evaluation.setup, true_floors(deployment, evaluation), estimator);
}

Job job_of(const SingleOperator& op, const Machine& machine, std::optional<EngineRelease> engine,
           const Storage& storage) {
  if (!engine && (is_llama_cpp(storage) || is_cpu(machine))) engine = {EngineKind::llama_cpp};
  Pass pass = pass_of({{&op.program, 1}, machine, engine && engine->kind == EngineKind::llama_cpp}, op.step);
  pass.step.reset();
  return {.platform = platform_of(machine, engine, false),
          .chip = chip_of(machine),
          .timeline = {pass},
          .floor = price_phase(op.program, op.step, machine, Overlap::full).floor.time};
}

}  // namespace tierline
