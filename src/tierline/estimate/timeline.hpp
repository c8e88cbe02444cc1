#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tierline/estimate/call_time.hpp"
#include "tierline/ledger/phase.hpp"

namespace tierline {

/// One step through every stage of a pipeline, which happens `times`.
struct Pass {
  std::vector<std::vector<Call>> stages;
  std::vector<double> copies;  ///< how many stages each of those stands for; if empty, one
  std::optional<Part> step;    ///< empty for an operator alone, around which no engine works
  StepCall host;
  double times = 1;
  double in_flight = 1;  ///< steps that can follow each other through the stages without waiting
};

/// Work in the order in which it is done. Listing it is dear, and timing it with other constants is cheap.
using Timeline = std::vector<Pass>;

/// What runs the steps of a Timeline.
struct Pipeline {
  std::span<const Program> stages;
  const Machine& machine;
  bool is_llama_cpp = false;
};

Pass pass_of(const Pipeline& pipeline, const Step& step);

/// A few steps that stand for all those of `run`, by Gaussian quadrature.
Timeline timeline_of(const Pipeline& pipeline, const Run& run);

Timeline timeline_in_chunks(const Pipeline& pipeline, const SequenceGroup& prompts, Count chunk);

/// Adds `times` times `more`.
void append(Timeline& timeline, Timeline more, double times = 1);

/// Each once.
std::vector<KernelClass> classes_in(std::span<const Pass> timeline);

/// A chip, with the constants of some kernel classes on it.
struct Tuning {
  Chip chip;
  std::vector<std::pair<KernelClass, Constants>> classes;
};

struct Timing {
  EnumMap<Part, Seconds> busy;  ///< a step's is the host's time
  EnumMap<Part, Seconds> latency;
};

void add(Timing& sum, const Timing& term, double times);
Seconds total_of(const Timing& timing);

/// What the transfers of one part take that serve one degree. Offload serves none.
struct TransferTime {
  Degree degree = Degree::tensor;
  Part part = Part::link;
  Seconds exposed;
  Seconds hidden;  ///< behind kernels
};

/// For a timeline of one stage.
std::vector<TransferTime> transfers_in(std::span<const Pass> timeline, const Tuning& tuning);

/// `tuning` must have every class in the timeline.
Timing time_of(std::span<const Pass> timeline, const Tuning& tuning);

}  // namespace tierline
