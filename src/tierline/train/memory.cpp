#include "tierline/train/memory.hpp"

#include <algorithm>
#include <numeric>

#include "tierline/engine/overheads.hpp"

namespace tierline {
namespace {

using Point = Moment::Point;
using Kind = Segment::Kind;

Bytes tensors_at(const Moment& moment) { return sum_of(moment.held); }

/// What is there all through a step.
HeldBytes standing(const StepPlan& plan, const TrainingStage& stage) {
  using enum Holding;
  HeldBytes held;
  for (std::size_t i = 0; i < plan.segments.size(); ++i) {
    const ModelState& state = plan.state[i].sizes;
    const Count runs = runs_in(stage, i);
    held[weights] += state.weights * runs;
    held[gradients] += state.gradients * runs;
    held[master_weights] += state.master * runs;
    held[optimizer_state] += state.moments * runs;
    // A tied table is needed at both ends of each pass.
    const bool is_tied = plan.segments[i].kind == Kind::embedding && plan.segments[i].tied_table;
    if (is_tied || !streams_weights(plan.state_plan)) held[gathered_weights] += state.whole_weights * runs;
    if (is_tied || !streams_gradients(plan.state_plan))
      held[unreduced_gradients] += state.whole_gradients * runs;
  }
  return held;
}

/// What the other passes of a stage have saved, at most, when a chunk starts one.
struct Backlog {
  Bytes forward;
  Bytes backward;
};

/// Follows one micro-batch through one chunk and back.
class ChunkWalk {
 public:
  ChunkWalk(const StepPlan& plan, const Chunk& chunk, const HeldBytes& standing, Backlog backlog)
      : m_plan(plan), m_chunk(chunk), m_standing(standing), m_backlog(backlog) {
    for (std::size_t i = 0; i < chunk.size(); ++i) {
      m_saved[plan.segments[i].kind] += plan.work[i].saved * chunk[i];
      if (plan.segments[i].kind != Kind::layer) continue;
      m_next_weights = std::max(m_next_weights, plan.state[i].sizes.whole_weights);
      m_last_gradients = std::max(m_last_gradients, plan.state[i].sizes.whole_gradients);
    }
  }

  [[nodiscard]] std::vector<Moment> moments() const {
    std::vector<Moment> moments{{Point::start, m_standing}};
    for (const auto& [point, kind] :
         {std::pair(Point::first_layer_forward, Kind::layer),
          std::pair(Point::last_layer_forward, Kind::layer), std::pair(Point::loss_forward, Kind::loss),
          std::pair(Point::loss_backward, Kind::loss), std::pair(Point::last_layer_backward, Kind::layer),
          std::pair(Point::first_layer_backward, Kind::layer),
          std::pair(Point::embedding_backward, Kind::embedding)}) {
      // Where layers differ, the one that needs most stands for them.
      for (std::size_t i = 0; i < m_chunk.size(); ++i) {
        if (m_chunk[i] == 0 || m_plan.segments[i].kind != kind) continue;
        const Moment moment = at(point, i);
        if (moments.back().point != point) moments.push_back(moment);
        if (tensors_at(moment) > tensors_at(moments.back())) moments.back() = moment;
      }
    }
    moments.push_back({Point::update, m_standing});
    return moments;
  }

 private:
  [[nodiscard]] Moment at(Point point, std::size_t segment) const {
    using enum Holding;
    const SegmentWork& work = m_plan.work[segment];
    const Kind kind = m_plan.segments[segment].kind;
    const bool is_backward = point >= Point::loss_backward;
    const Bytes own = is_backward ? work.backward_peak : work.forward_peak;
    Moment moment{point, m_standing};
    HeldBytes& held = moment.held;

    held[saved_activations] =
        (is_backward ? m_backlog.backward : m_backlog.forward) + m_saved[Kind::embedding];
    if (kind == Kind::loss) {
      held[saved_activations] += m_saved[Kind::layer] + m_saved[Kind::final_norm];
      held[logits] = own;
    } else {
      if (point == Point::last_layer_forward || point == Point::last_layer_backward)
        held[saved_activations] += m_saved[Kind::layer];
      else if (kind == Kind::layer)
        held[saved_activations] += work.saved;
      held[temporaries] = std::max(own - work.saved, Bytes{});
    }

    // Beside its own, the next layer's weights are arriving and the last one's gradients leaving.
    const ModelState& state = m_plan.state[segment].sizes;
    const bool is_embedding = kind == Kind::embedding;
    if (streams_weights(m_plan.state_plan) && !is_embedding)
      held[gathered_weights] += state.whole_weights + m_next_weights;
    if (streams_gradients(m_plan.state_plan) && is_backward) {
      if (!is_embedding || !m_plan.segments[segment].tied_table)
        held[unreduced_gradients] += state.whole_gradients;
      if (kind != Kind::loss) held[unreduced_gradients] += m_last_gradients;
    }
    return moment;
  }

  const StepPlan& m_plan;
  const Chunk& m_chunk;
  const HeldBytes& m_standing;
  Backlog m_backlog;
  EnumMap<Kind, Bytes> m_saved;
  Bytes m_next_weights;
  Bytes m_last_gradients;
};

/// Fills in what `memory` says of saved activations.
std::vector<Backlog> backlogs_of(const StepPlan& plan, const TrainingStage& stage, StageMemory& memory) {
  std::vector<Bytes> saved(stage.chunks.size());
  for (std::size_t chunk = 0; chunk < saved.size(); ++chunk) {
    for (std::size_t i = 0; i < plan.work.size(); ++i)
      saved[chunk] += plan.work[i].saved * stage.chunks[chunk][i];
    memory.saved += saved[chunk];
  }
  // The lead is under two rounds of micro-batches, and after one more the schedule repeats.
  const Count enough = std::min(plan.micro_batches, 3 * plan.layout.pipeline);
  std::vector<Backlog> backlogs(saved.size());
  Bytes live;
  Count waiting = 0;
  for (const auto [chunk, is_backward] : slots_of(plan.layout, memory.stage, enough)) {
    if (is_backward) live = live - saved[chunk];
    Bytes& most = is_backward ? backlogs[chunk].backward : backlogs[chunk].forward;
    most = std::max(most, live);
    if (!is_backward) live += saved[chunk];
    memory.in_flight = std::max(memory.in_flight, waiting += is_backward ? -1 : 1);
  }
  return backlogs;
}

/// Weights that the matrix units cannot take are widened in memory, one matrix at a time.
Bytes widest_matrix(const StepPlan& plan) {
  Bytes widest;
  for (const Segment& segment : plan.segments) {
    const Program& program = segment.passes.forward;
    for (const Operator& op : program.operators) {
      const auto* matmul = std::get_if<Matmul>(&op.operation);
      if (matmul == nullptr || !matmul->converts_right) continue;
      const Tensor& weight = program.tensors[op.operands[1].tensor];
      if (bits_per_element(weight.format) < 16)
        widest = std::max(widest,
                          stored_size(plan.state_plan.formats.weights, weight.rows.factor, weight.columns));
    }
  }
  return widest;
}

void add_overheads(HeldBytes& held, const StepPlan& plan) {
  using enum Holding;
  const Training& training = *plan.training;
  const EngineProfile& engine = training.engine;
  held[workspaces] = engine.workspace + widest_matrix(plan);
  held[allocator] = scaled(sum_of(held, saved_activations, unreduced_gradients), engine.allocator_share);
  held[runtime] = engine.context + engine.runtime +
                  collective_buffers(engine, device_count(plan.layout), training.machine);
}

}  // namespace

Bytes sum_of(const HeldBytes& held, Holding first, Holding last) {
  return std::accumulate(&held[first], &held[last] + 1, Bytes{});
}

StageMemory memory_of(const StepPlan& plan, Count stage) {
  const TrainingStage& kind = stage_at(plan.staging, stage);
  StageMemory memory{.stage = stage};
  const HeldBytes held = standing(plan, kind);
  const std::vector<Backlog> backlogs = backlogs_of(plan, kind, memory);
  for (std::size_t chunk = 0; chunk < backlogs.size(); ++chunk) {
    std::vector<Moment> moments = ChunkWalk(plan, kind.chunks[chunk], held, backlogs[chunk]).moments();
    const Moment peak = std::ranges::max(moments, {}, tensors_at);
    if (tensors_at(peak) <= tensors_at(memory.peak)) continue;
    memory.moments = std::move(moments);
    memory.peak = peak;
  }
  add_overheads(memory.peak.held, plan);
  for (std::size_t i = 0; i < plan.state.size(); ++i)
    memory.on_host += plan.state[i].sizes.on_host * runs_in(kind, i);
  return memory;
}

TrainingMemory memory_of(const StepPlan& plan) {
  const Machine& machine = plan.training->machine;
  const std::vector<std::size_t>& kind_of = plan.staging.kind_of;
  TrainingMemory memory{.total = memory_capacity(machine), .host_total = capacity(machine, Resource::host)};
  memory.held_back = scaled(memory.total, plan.training->headroom);
  for (std::size_t kind = 0; kind < plan.staging.kinds.size(); ++kind) {
    // Of like stages, the earliest waits longest for its backward passes.
    StageMemory stage = memory_of(plan, std::ranges::find(kind_of, kind) - kind_of.begin());
    memory.on_host = std::max(memory.on_host, stage.on_host * plan.state_plan.host_sharers);
    if (sum_of(stage.peak.held) > peak_of(memory)) memory.fullest = std::move(stage);
  }
  return memory;
}

}  // namespace tierline
