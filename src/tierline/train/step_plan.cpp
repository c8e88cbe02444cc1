#include "tierline/train/step_plan.hpp"

#include <algorithm>
#include <utility>

#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

Piece piece_of(Program program, const Step& step, const Machine& machine) {
  Piece piece{std::move(program), step};
  piece.totals = totals_for_floor(piece.program, step, machine);
  piece.calls = calls_of(piece.program, step, machine, false);
  return piece;
}

SegmentWork work_of(const Segment& segment, const Step& step, const Machine& machine) {
  const auto& [forward, backward] = segment.passes;
  // Whoever calls an unfused loss still holds the logits that it passed.
  const auto logits = std::ranges::find(forward.tensors, Role::logits, &Tensor::role);
  const Bytes passed =
      logits != forward.tensors.end() && forward.is_eager ? stored_size(*logits, step) : Bytes{};
  return {.forward = piece_of(forward, step, machine),
          .backward = piece_of(backward, step, machine),
          .saved = saved_bytes(segment.passes, step),
          .forward_peak = peak_activation_bytes(forward, step),
          .backward_peak = peak_activation_bytes(backward, step) + passed};
}

/// Each chunk of tokens goes forward and at once backward, so only the stream and its gradient are ever
/// whole.
SegmentWork loss_in_chunks(const Segment& segment, const Step& step, Count chunks, const Machine& machine) {
  const double tokens = evaluate(per_token, step);
  const Count chunk = ceil_div(exact_count(tokens), chunks);
  SegmentWork work = work_of(segment, prefill_step(1, chunk), machine);
  work.parts = tokens / static_cast<double>(chunk);
  work.saved = stored_size(segment.passes.forward.tensors.front(), step);
  for (Bytes* peak : {&work.forward_peak, &work.backward_peak}) *peak += work.saved * 2;
  return work;
}

SegmentState state_of(const Segment& segment, const StatePlan& plan, const Machine& machine) {
  ModelState state = lower_state(segment, plan);
  const auto priced = [&](Program& program) { return piece_of(std::exchange(program, {}), {}, machine); };
  SegmentState result{
      {}, priced(state.gather), priced(state.reduce), priced(state.accumulate), priced(state.update)};
  result.sizes = std::move(state);
  return result;
}

/// What `make` gives for each segment, the first time that `key` is asked for.
template <class Shelf, class Make>
const auto& for_each_segment(Shelf& shelf, const typename Shelf::key_type& key,
                             std::span<const Segment> segments, const Make& make) {
  const auto [place, is_new] = shelf.try_emplace(key);
  if (is_new) std::ranges::transform(segments, std::back_inserter(place->second), make);
  return place->second;
}

/// With sharded weights a layer is gathered for each of its passes. Nothing runs between those of the last
/// segments, and the embedding's backward pass needs no weights.
bool gathers(const StepPlan& plan, Segment::Kind kind, Turn turn) {
  if (!streams_weights(plan.state_plan)) return turn == Turn::first_forward;
  return phase_of(turn) == TrainingPhase::forward || kind == Segment::Kind::layer;
}

}  // namespace

StepPlan StepPlanner::plan(const TrainingLayout& layout) {
  const Training& training = *m_training;
  const Machine& machine = training.machine;
  const Split split{layout.tensor, layout.context, layout.expert, layout.sequence_parallel};
  const Step step = micro_step(training, layout);
  std::vector<Segment>& segments = m_segments[{split, layout.recompute}];
  if (segments.empty())
    segments =
        lower_segments(training.model, plan_of(training, layout), keeping_of(training, layout.recompute));

  StepPlan plan{.training = m_training,
                .layout = layout,
                .state_plan = state_plan_of(training, layout),
                .micro_batches = micro_batches(training, layout),
                .segments = segments,
                .staging = staging_of(training, layout, segments)};
  plan.work = for_each_segment(m_work, {split, layout.recompute, layout.micro_batch}, segments,
                               [&](const Segment& segment) {
                                 return segment.kind == Segment::Kind::loss && training.loss_chunks > 1
                                            ? loss_in_chunks(segment, step, training.loss_chunks, machine)
                                            : work_of(segment, step, machine);
                               });
  plan.state =
      for_each_segment(m_state, {split, layout.data, layout.pipeline, layout.zero}, segments,
                       [&](const Segment& segment) { return state_of(segment, plan.state_plan, machine); });

  std::map<Resource, Piece>& borders = m_borders[{split, layout.micro_batch}];
  for (Count stage = 0; stage + 1 < layout.pipeline; ++stage) {
    const Resource link = stage_at(plan.staging, stage).ahead;
    if (!borders.contains(link))
      borders[link] = piece_of(
          lower_border(training.model, plan_of(training, layout), stage, stage_ranks(layout)), step, machine);
  }
  plan.borders = &borders;
  return plan;
}

std::vector<Count> balanced_layers(const StepPlan& plan) {
  const Model& model = plan.training->model;
  EnumMap<Segment::Kind, Flops> work;
  for (std::size_t i = 0; i < plan.segments.size(); ++i) {
    const auto runs = static_cast<double>(std::max<std::size_t>(plan.segments[i].layers.size(), 1));
    work[plan.segments[i].kind] += plan.work[i].forward.totals.matrix * plan.work[i].parts * runs;
  }
  const Flops layer = work[Segment::Kind::layer] / static_cast<double>(layer_count(model));
  return layers_beside_head(layer_count(model), plan.layout, work[Segment::Kind::loss] / layer);
}

TrainingPhase phase_of(Turn turn) {
  if (turn <= Turn::later_forward) return TrainingPhase::forward;
  return turn == Turn::update ? TrainingPhase::optimizer : TrainingPhase::backward;
}

double times_of(const StepPlan& plan, Turn turn) {
  return turn == Turn::later_forward || turn == Turn::early_backward
             ? static_cast<double>(plan.micro_batches - 1)
             : 1;
}

std::vector<Use> uses_in(const StepPlan& plan, const TrainingStage& stage, Turn turn) {
  std::vector<Use> uses;
  const auto use = [&](const Piece& piece, double times) {
    if (times > 0 && !piece.program.operators.empty()) uses.push_back({&piece, times});
  };
  const bool is_forward = phase_of(turn) == TrainingPhase::forward;
  for (std::size_t i = 0; i < plan.segments.size(); ++i) {
    const auto runs = static_cast<double>(runs_in(stage, i));
    const SegmentState& state = plan.state[i];
    if (turn == Turn::update) {
      use(state.update, runs);
      continue;
    }
    if (gathers(plan, plan.segments[i].kind, turn)) use(state.gather, runs);
    use(is_forward ? plan.work[i].forward : plan.work[i].backward, runs * plan.work[i].parts);
    if (turn == Turn::early_backward) use(state.accumulate, runs);
    if (turn == Turn::last_backward || (!is_forward && streams_gradients(plan.state_plan)))
      use(state.reduce, runs);
  }
  if (turn != Turn::update && plan.layout.pipeline > 1) {
    const Count ends_here = runs_in(stage, is_forward ? plan.segments.size() - 1 : 0);
    use(plan.borders->at(is_forward ? stage.ahead : stage.behind),
        static_cast<double>(plan.layout.virtual_stages - ends_here));
  }
  return uses;
}

}  // namespace tierline
