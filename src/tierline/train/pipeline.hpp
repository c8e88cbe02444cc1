#pragma once

#include <span>
#include <vector>

#include "tierline/train/training.hpp"

namespace tierline {

/// How often each segment runs in one virtual stage.
using Chunk = std::vector<Count>;

/// What a device of a pipeline stage holds, and what joins it to its neighbours.
struct TrainingStage {
  std::vector<Chunk> chunks;
  Resource ahead = Resource::link;
  Resource behind = Resource::link;

  friend bool operator==(const TrainingStage&, const TrainingStage&) = default;
};

/// Stages that are alike are priced once.
struct Staging {
  std::vector<TrainingStage> kinds;
  std::vector<std::size_t> kind_of;  ///< each stage
};

inline const TrainingStage& stage_at(const Staging& staging, Count stage) {
  return staging.kinds[staging.kind_of[stage]];
}

/// The layers of each virtual stage, in the order of the forward pass.
std::vector<Count> chunk_layers(const Model& model, const TrainingLayout& layout);

/// The same, with the last stage relieved of what its `head` weighs, in layers. Empty if the busiest stage
/// gains nothing by that.
std::vector<Count> layers_beside_head(Count layers, const TrainingLayout& layout, double head);

Staging staging_of(const Training& training, const TrainingLayout& layout, std::span<const Segment> segments);

/// Over all the stage's chunks.
Count runs_in(const TrainingStage& stage, std::size_t segment);

/// One chunk takes one micro-batch.
struct Slot {
  std::size_t chunk = 0;
  bool is_backward = false;

  friend bool operator==(const Slot&, const Slot&) = default;
};

/// What a stage does under 1F1B, interleaved if it has several chunks: some forward passes, then one of each
/// in turn, then the backward passes that are left.
std::vector<Slot> slots_of(const TrainingLayout& layout, Count stage, Count micro_batches);

}  // namespace tierline
