#include "tierline/train/assessment.hpp"

#include <algorithm>
#include <map>

#include "tierline/estimate/calibration_file.hpp"
#include "tierline/lower/lower.hpp"
#include "tierline/program/residency.hpp"
#include "tierline/train/layout_rules.hpp"

namespace tierline {
namespace {

/// One phase, or else all.
TrainingLedger ledger_of(const StepPlan& plan, const TrainingStage& stage,
                         std::optional<TrainingPhase> phase) {
  std::vector<Use> uses;
  for (const Turn turn : every<Turn>) {
    if (phase_of(turn) != phase.value_or(phase_of(turn))) continue;
    for (const Use& use : uses_in(plan, stage, turn)) {
      auto sum = std::ranges::find(uses, use.piece, &Use::piece);
      if (sum == uses.end()) sum = uses.insert(sum, {use.piece, 0});
      sum->times += use.times * times_of(plan, turn);
    }
  }
  const Machine& machine = plan.training->machine;
  TrainingLedger whole;
  Ledger& ledger = whole.phase.ledger;
  for (const auto& [piece, times] : uses) {
    Ledger part;
    accumulate(part, price(piece->program, piece->step, machine), {times});
    ledger = joined(std::move(ledger), part, whole.program);
    whole.program = joined(std::move(whole.program), piece->program, "");
  }
  whole.phase.totals = totals_of(ledger);
  whole.phase.floor = floor_of(whole.phase.totals, machine, Overlap::full);
  return whole;
}

/// Naive attention does nothing twice, and its useful work is the same triangle.
void count_model(Assessment& result, Training training) {
  training.attention = AttentionKernel::naive;
  StepPlanner planner(training);
  const StepPlan plan = planner.plan({});
  const TrainingStage& all = plan.staging.kinds.front();
  result.model_work = totals_of(plan, all).matrix;
  for (std::size_t i = 0; i < plan.state.size(); ++i)
    result.trainable += checked_multiply(plan.state[i].sizes.trained, runs_in(all, i));
  result.parameters = parameter_count(lower(training.model, {.numerics = numerics_of(training)}));
}

/// The fastest that the floor uses.
Precision rated_precision(const Training& training) {
  const Numerics numerics = numerics_of(training);
  return std::max(numerics.plain.precision, numerics.matrices.precision, [&](Precision a, Precision b) {
    return numerics.engines.peaks[a] < numerics.engines.peaks[b];
  });
}

/// A ledger is that of the busiest rank. Only with tokens dealt evenly do the others do as much.
Flops hardware_work(Training training, const TrainingLayout& layout) {
  training.routing = {.kind = Routing::Kind::balanced};
  StepPlanner planner(training);
  const StepPlan plan = planner.plan(layout);
  std::vector<Flops> kinds;
  kinds.reserve(plan.staging.kinds.size());
  for (const TrainingStage& stage : plan.staging.kinds) kinds.push_back(totals_of(plan, stage).matrix);
  Flops work;
  for (const std::size_t kind : plan.staging.kind_of) work += kinds[kind];
  return work * static_cast<double>(stage_ranks(layout));
}

void summarize_stages(Assessment& result, const StepPlan& plan, Estimator& estimator) {
  std::vector<Seconds> kinds;
  kinds.reserve(plan.staging.kinds.size());
  for (const TrainingStage& stage : plan.staging.kinds)
    kinds.push_back(total_of(estimator.time(timeline_of(plan, stage)).timing));
  const std::vector<Count> layers = chunk_layers(plan.training->model, plan.layout);
  for (Count stage = 0; stage < plan.layout.pipeline; ++stage) {
    const Seconds busy = kinds[plan.staging.kind_of[stage]];
    StageSummary& summary = result.stages.emplace_back(StageSummary{0, busy, memory_of(plan, stage)});
    for (Count chunk = stage; chunk < std::ssize(layers); chunk += plan.layout.pipeline)
      summary.layers += layers[chunk];
  }
  result.busiest = std::ranges::max_element(result.stages, {}, &StageSummary::busy) - result.stages.begin();
}

}  // namespace

Assessment assess(const Training& training, const TrainingLayout& layout) {
  require_possible(training, layout);
  StepPlanner planner(training);
  Estimator estimator = estimator_for(training);
  const StepPlan plan = planner.plan(layout);
  Assessment result{.micro_batches = plan.micro_batches,
                    .memory = memory_of(plan),
                    .peak_precision = rated_precision(training)};
  result.trial = trial_of(plan, result.memory, floor_of(plan), estimator);
  result.peak = peak(training.machine, result.peak_precision).value_or(FlopRate{}) *
                static_cast<double>(device_count(layout));
  result.hardware_work = hardware_work(training, layout);
  count_model(result, training);
  summarize_stages(result, plan, estimator);

  const std::vector<Gap> gaps = gaps_of(training, layout);
  const TrainingStage& busiest = stage_at(plan.staging, result.busiest);
  for (const TrainingPhase phase : every<TrainingPhase>) {
    TrainingLedger& own = result.phases[phase] = ledger_of(plan, busiest, phase);
    own.estimate =
        estimator.estimate(estimator.time(timeline_of(plan, busiest, phase)), own.phase.floor.time, gaps);
  }
  result.step = ledger_of(plan, busiest, std::nullopt);
  Floor& floor = result.step.phase.floor;
  floor.time = result.trial.floor.time;
  floor.charged_to = result.trial.floor.charged_to;
  result.step.estimate = estimator.estimate(estimator.time(timeline_of(plan)), floor.time, gaps);
  if (layout.pipeline > 1)
    result.bubble = std::max(result.trial.time - result.stages[result.busiest].busy, Seconds{});

  const Timeline alone = timeline_of(plan, busiest);
  result.transfers = transfers_in(alone, tuning_for(built_in_calibration(), platform_of(training),
                                                    chip_of(training.machine), classes_in(alone)));
  return result;
}

}  // namespace tierline
