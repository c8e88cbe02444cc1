#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tierline/engine/profile.hpp"
#include "tierline/lower/model_state.hpp"

namespace tierline {

/// The first three are mixed: products in that format, and an optimizer in fp32.
enum class TrainingPrecision : std::uint8_t { bf16, fp16, fp8, pure_bf16, fp32 };
constexpr auto names_of(TrainingPrecision /*tag*/) {
  return make_names("bf16", "fp16", "fp8", "pure-bf16", "fp32");
}

enum class Optimizer : std::uint8_t { adamw, adamw_8bit, sgd };
constexpr auto names_of(Optimizer /*tag*/) { return make_names("adamw", "adamw-8bit", "sgd"); }

enum class Recompute : std::uint8_t { none, selective, full };
constexpr auto names_of(Recompute /*tag*/) { return make_names("none", "selective", "full"); }

/// How a step is spread over devices and over time. No choice here changes what is learned. Ranks are
/// numbered by tensor, then context, then data, then pipeline.
struct TrainingLayout {
  Count tensor = 1;
  Count context = 1;
  Count data = 1;
  Count pipeline = 1;
  Count expert = 1;  ///< neighbouring ranks of a stage that hold different experts
  Count virtual_stages = 1;
  std::vector<Count> stage_layers;  ///< for each virtual stage in turn; if empty, as even as they can be
  Count micro_batch = 1;
  Count zero = 0;
  Recompute recompute = Recompute::none;
  bool sequence_parallel = false;

  friend bool operator==(const TrainingLayout&, const TrainingLayout&) = default;
};

inline Count stage_ranks(const TrainingLayout& layout) {
  return layout.tensor * layout.context * layout.data;
}
inline Count device_count(const TrainingLayout& layout) { return stage_ranks(layout) * layout.pipeline; }

/// What the user states, but for the layout.
struct Training {
  Model model;
  Machine machine;
  EngineProfile engine;
  Count sequence = 1;
  Count global_batch = 1;
  TrainingPrecision precision = TrainingPrecision::bf16;
  bool fp32_gradients = false;
  Optimizer optimizer = Optimizer::adamw;
  Count lora_rank = 0;
  std::optional<WeightScheme>
      frozen;  ///< the format of the weights under adapters; by default the checkpoint's
  Count loss_chunks = 1;
  Offload offload = Offload::none;
  AttentionKernel attention = AttentionKernel::flash;
  Fusion fusion = Fusion::full;
  Fusion loss_fusion = Fusion::full;
  bool tp_overlap = false;
  Routing routing;
  double headroom = 0;
};

/// Of each replica, in a step.
inline Count micro_batches(const Training& training, const TrainingLayout& layout) {
  return training.global_batch / (layout.data * layout.micro_batch);
}

inline Count step_tokens(const Training& training) {
  return checked_multiply(training.global_batch, training.sequence);
}

Numerics numerics_of(const Training& training);

/// How the layers are split, in the terms of inference.
Parallelism layer_split(const TrainingLayout& layout);

Plan plan_of(const Training& training, const TrainingLayout& layout);
StatePlan state_plan_of(const Training& training, const TrainingLayout& layout);
Keeping keeping_of(const Training& training, Recompute recompute);

/// What one device passes through a layer at a time.
Step micro_step(const Training& training, const TrainingLayout& layout);

}  // namespace tierline
