#pragma once

#include <vector>

#include "tierline/ledger/phase.hpp"
#include "tierline/train/trial.hpp"

namespace tierline {

/// A step, or one phase of it over all micro-batches, on a device of the busiest stage.
struct TrainingLedger {
  Program program;
  Phase phase;
  Estimate estimate;
};

struct StageSummary {
  Count layers = 0;
  Seconds busy;  ///< by the estimate
  StageMemory memory;
};

/// All that is known of a run under one layout.
struct Assessment {
  LayoutTrial trial;
  Count parameters = 0;
  Count trainable = 0;

  Count micro_batches = 1;
  Count busiest = 0;  ///< the stage
  TrainingLedger step;
  EnumMap<TrainingPhase, TrainingLedger> phases;
  Seconds bubble;  ///< for which it waits for the others
  std::vector<TransferTime> transfers;
  TrainingMemory memory;
  std::vector<StageSummary> stages;

  Flops model_work;     ///< of a step over all devices, if nothing were done twice
  Flops hardware_work;  ///< as it is done
  Precision peak_precision = Precision::bf16;
  FlopRate peak;  ///< of all devices
};

/// Throws InputError if `layout` is impossible.
Assessment assess(const Training& training, const TrainingLayout& layout);

}  // namespace tierline
