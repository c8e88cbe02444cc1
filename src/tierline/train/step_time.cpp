#include "tierline/train/step_time.hpp"

#include <algorithm>
#include <limits>

#include "tierline/estimate/calibration_file.hpp"

namespace tierline {
namespace {

/// Of one micro-batch in `chunk`, forward and backward.
Totals chunk_totals(const StepPlan& plan, const Chunk& chunk) {
  Totals totals;
  for (std::size_t i = 0; i < chunk.size(); ++i) {
    const SegmentWork& work = plan.work[i];
    for (const Piece* piece : {&work.forward, &work.backward})
      accumulate(totals, piece->totals, {static_cast<double>(chunk[i]) * work.parts});
  }
  return totals;
}

struct StageFloors {
  Floor all;
  Floor passes;       ///< without what the replicas and the optimizer do
  Floor first_chunk;  ///< for one micro-batch
};

StageFloors floors_of(const StepPlan& plan, const TrainingStage& stage) {
  const auto floor = [&](const Totals& totals) {
    return floor_of(totals, plan.training->machine, Overlap::full);
  };
  Totals passes;
  for (const Chunk& chunk : stage.chunks)
    accumulate(passes, chunk_totals(plan, chunk), {static_cast<double>(plan.micro_batches)});
  return {floor(totals_of(plan, stage)), floor(passes), floor(chunk_totals(plan, stage.chunks.front()))};
}

void add_stage(Pass& pass, const StepPlan& plan, const TrainingStage& stage, Turn turn) {
  std::vector<Call>& calls = pass.stages.emplace_back();
  double operators = 0;
  for (const auto& [piece, times] : uses_in(plan, stage, turn)) {
    for (const Call& call : piece->calls.calls) calls.emplace_back(call).times *= times;
    operators += piece->calls.host.operators * times;
  }
  pass.host.operators = std::max(pass.host.operators, operators);
}

Pass empty_pass(const StepPlan& plan, Turn turn) {
  return {.step = Part::training_step,
          .host = {.ranks = static_cast<double>(device_count(plan.layout))},
          .times = times_of(plan, turn)};
}

}  // namespace

Totals totals_of(const StepPlan& plan, const TrainingStage& stage) {
  Totals totals;
  for (const Turn turn : every<Turn>) {
    for (const auto& [piece, times] : uses_in(plan, stage, turn))
      accumulate(totals, piece->totals, {times * times_of(plan, turn)});
  }
  return totals;
}

// A stage can start only when a micro-batch has passed those before it, and the step ends only when its last
// gradients have gone back through them. What replicas exchange may fill those gaps.
Floor floor_of(const StepPlan& plan) {
  std::vector<StageFloors> floors;
  floors.reserve(plan.staging.kinds.size());
  for (const TrainingStage& stage : plan.staging.kinds) floors.push_back(floors_of(plan, stage));
  Floor longest;
  Floor waiting;
  for (Count stage = 0; stage < plan.layout.pipeline; ++stage) {
    const StageFloors& own = floors[plan.staging.kind_of[stage]];
    Floor floor = own.all;
    if (own.passes.time + waiting.time > floor.time) {
      floor.time = own.passes.time + waiting.time;
      for (const Resource resource : every<Resource>)
        floor.charged_to[resource] = own.passes.charged_to[resource] + waiting.charged_to[resource];
    }
    if (floor.time > longest.time) longest = floor;
    accumulate(waiting, own.first_chunk, {});
  }
  return longest;
}

Timeline timeline_of(const StepPlan& plan) {
  Timeline timeline;
  for (const Turn turn : every<Turn>) {
    if (times_of(plan, turn) == 0) continue;
    Pass& pass = timeline.emplace_back(empty_pass(plan, turn));
    // Stages update their weights at the same time.
    pass.in_flight = turn == Turn::update
                         ? std::numeric_limits<double>::infinity()
                         : static_cast<double>(plan.micro_batches * plan.layout.virtual_stages);
    for (std::size_t kind = 0; kind < plan.staging.kinds.size(); ++kind) {
      add_stage(pass, plan, plan.staging.kinds[kind], turn);
      pass.copies.push_back(static_cast<double>(std::ranges::count(plan.staging.kind_of, kind)));
    }
  }
  return timeline;
}

Timeline timeline_of(const StepPlan& plan, const TrainingStage& stage, std::optional<TrainingPhase> phase) {
  Timeline timeline;
  for (const Turn turn : every<Turn>) {
    if (times_of(plan, turn) > 0 && phase_of(turn) == phase.value_or(phase_of(turn)))
      add_stage(timeline.emplace_back(empty_pass(plan, turn)), plan, stage, turn);
  }
  return timeline;
}

Platform platform_of(const Training& training) {
  return platform_of(training.machine, EngineRelease{training.engine.kind, training.engine.version}, true);
}

Estimator estimator_for(const Training& training) {
  return {platform_of(training), chip_of(training.machine), built_in_calibration()};
}

std::vector<Gap> gaps_of(const Training& training, const TrainingLayout& layout) {
  const bool is_flash = training.attention == AttentionKernel::flash;
  const EnumMap<Technique, bool> is_used{
      {is_flash, !is_flash, layout.zero > 0 && layout.context * layout.data > 1, layout.tensor > 1,
       training.tp_overlap && layout.tensor > 1, layout.context > 1, layout.expert > 1, layout.pipeline > 1,
       training.lora_rank > 0, training.fusion == Fusion::none}};
  std::vector<Gap> gaps;
  // torchtitan's few measured runs are of older releases, and most were on a slower kind of H100.
  if (training.engine.kind == EngineKind::torchtitan)
    gaps.push_back({Doubt::engine, std::string(name_of(training.engine.kind))});
  for (const Technique technique : every<Technique>) {
    if (is_used[technique] && std::ranges::count(training.engine.measured, technique) == 0)
      gaps.push_back({Doubt::technique, std::string(name_of(technique))});
  }
  return gaps;
}

Job job_of(const StepPlan& plan) {
  return {.platform = platform_of(*plan.training),
          .chip = chip_of(plan.training->machine),
          .timeline = timeline_of(plan),
          .floor = floor_of(plan).time};
}

}  // namespace tierline
