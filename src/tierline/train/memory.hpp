#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tierline/train/step_plan.hpp"

namespace tierline {

/// What a device's memory holds in training.
enum class Holding : std::uint8_t {
  weights,
  gradients,
  master_weights,
  optimizer_state,
  saved_activations,
  temporaries,
  logits,
  gathered_weights,
  unreduced_gradients,
  workspaces,
  allocator,  ///< reserved, and not in use at the peak
  runtime,    ///< outside the allocator
};
constexpr auto names_of(Holding /*tag*/) {
  return make_names("weights", "gradients", "master_weights", "optimizer_state", "saved_activations",
                    "temporaries", "logits", "gathered_weights", "unreduced_gradients", "workspaces",
                    "allocator", "runtime");
}

using HeldBytes = EnumMap<Holding, Bytes>;

/// From `first` to `last`, both included.
Bytes sum_of(const HeldBytes& held, Holding first = Holding::weights, Holding last = Holding::runtime);

/// The tensors that are alive at a turning point of a step.
struct Moment {
  enum class Point : std::uint8_t {
    start,
    first_layer_forward,
    last_layer_forward,
    loss_forward,
    loss_backward,
    last_layer_backward,
    first_layer_backward,
    embedding_backward,
    update,
  };

  Point point = Point::start;
  HeldBytes held;
};
constexpr auto names_of(Moment::Point /*tag*/) {
  return make_names("start", "first-layer-forward", "last-layer-forward", "loss-forward", "loss-backward",
                    "last-layer-backward", "first-layer-backward", "embedding-backward", "update");
}

struct StageMemory {
  Count stage = 0;
  std::vector<Moment> moments;  ///< around the micro-batch and the chunk that find the device fullest
  Moment peak;                  ///< with what the device holds beside tensors
  Count in_flight = 1;          ///< the most passes of a chunk that wait for their backward pass
  Bytes saved;                  ///< by one micro-batch, in all the stage's chunks
  Bytes on_host;
};

StageMemory memory_of(const StepPlan& plan, Count stage);

struct TrainingMemory {
  StageMemory fullest;
  Bytes total;
  Bytes held_back;
  Bytes on_host;  ///< for all the devices of the fullest host
  std::optional<Bytes> host_total;
};

TrainingMemory memory_of(const StepPlan& plan);

inline Bytes peak_of(const TrainingMemory& memory) { return sum_of(memory.fullest.peak.held); }
inline Bytes usable(const TrainingMemory& memory) { return memory.total - memory.held_back; }
inline bool fits_host(const TrainingMemory& memory) {
  return memory.on_host <= memory.host_total.value_or(memory.on_host);
}
/// Of the device or the host, whichever is fuller.
inline double fullness_of(const TrainingMemory& memory) {
  return std::max(peak_of(memory) / usable(memory),
                  memory.host_total ? memory.on_host / *memory.host_total : 0);
}
inline bool fits(const TrainingMemory& memory) {
  return peak_of(memory) <= usable(memory) && fits_host(memory);
}

}  // namespace tierline
