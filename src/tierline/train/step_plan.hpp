#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "tierline/estimate/calls.hpp"
#include "tierline/ledger/totals.hpp"
#include "tierline/train/pipeline.hpp"

namespace tierline {

/// A program, priced for one run.
struct Piece {
  Program program;
  Step step;
  Totals totals;
  StageCalls calls;
};

/// A segment's passes over one micro-batch.
struct SegmentWork {
  Piece forward;
  Piece backward;
  double parts = 1;  ///< runs that a micro-batch is cut into
  Bytes saved;
  Bytes forward_peak;  ///< with what is saved
  Bytes backward_peak;
};

struct SegmentState {
  ModelState sizes;
  Piece gather;
  Piece reduce;
  Piece accumulate;
  Piece update;
};

/// All that a step is made of. It points into the StepPlanner that made it.
struct StepPlan {
  const Training* training = nullptr;
  TrainingLayout layout;
  StatePlan state_plan;
  Count micro_batches = 1;
  std::span<const Segment> segments;
  std::span<const SegmentWork> work;  ///< of each segment
  std::span<const SegmentState> state;
  const std::map<Resource, Piece>* borders = nullptr;
  Staging staging;
};

/// Plans steps of one Training. Layouts that have pieces in common share them, which makes a search quick.
class StepPlanner {
 public:
  explicit StepPlanner(const Training& training) : m_training(&training) {}

  /// `layout` must be possible.
  StepPlan plan(const TrainingLayout& layout);

 private:
  using Split = std::tuple<Count, Count, Count, bool>;

  const Training* m_training;
  std::map<std::tuple<Split, Recompute>, std::vector<Segment>> m_segments;
  std::map<std::tuple<Split, Recompute, Count>, std::vector<SegmentWork>> m_work;
  std::map<std::tuple<Split, Count, Count, Count>, std::vector<SegmentState>> m_state;
  std::map<std::tuple<Split, Count>, std::map<Resource, Piece>> m_borders;
};

/// The layers of each virtual stage, so that all stages have about as much arithmetic, the head's included.
/// Empty if the default does as well.
std::vector<Count> balanced_layers(const StepPlan& plan);

enum class TrainingPhase : std::uint8_t { forward, backward, optimizer };
constexpr auto names_of(TrainingPhase /*tag*/) { return make_names("forward", "backward", "optimizer"); }

/// The passes of a step differ in which transfers go with them.
enum class Turn : std::uint8_t { first_forward, later_forward, early_backward, last_backward, update };
constexpr auto names_of(Turn /*tag*/) {
  return make_names("first forward", "later forward", "early backward", "last backward", "update");
}

TrainingPhase phase_of(Turn turn);

/// In a step.
double times_of(const StepPlan& plan, Turn turn);

struct Use {
  const Piece* piece = nullptr;
  double times = 1;
};

/// What a device of `stage` runs in one such turn.
std::vector<Use> uses_in(const StepPlan& plan, const TrainingStage& stage, Turn turn);

}  // namespace tierline
