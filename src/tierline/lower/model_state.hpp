#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tierline/lower/segments.hpp"

namespace tierline {

/// What is kept of each weight that is trained.
struct StateFormats {
  Format weights;
  Format gradients;
  std::optional<Format> master;
  std::vector<Format> moments;
};

/// The devices that hold the same weights, unless they share them out.
struct Replicas {
  Count ranks = 1;
  Count stride = 1;
};

/// What the host keeps. Each takes in the one before.
enum class Offload : std::uint8_t { none, optimizer, parameters };
constexpr auto names_of(Offload /*tag*/) { return make_names("none", "optimizer", "parameters"); }

struct StatePlan {
  StateFormats formats;
  bool adapters_only = false;
  Count zero = 0;  ///< the replicas share out the optimizer's state from 1, gradients from 2, weights at 3
  Replicas dense;
  Replicas experts;
  Offload offload = Offload::none;
  Count host_sharers = 1;
  std::optional<Count> pipeline_span;  ///< in a pipeline, the stride at which its two ends meet
};

/// A pipeline takes turns with its chunks too quickly to gather and reduce for each micro-batch, so it holds
/// their whole weights and gradients through the step.
inline bool streams_weights(const StatePlan& plan) { return plan.zero == 3 && !plan.pipeline_span; }
inline bool streams_gradients(const StatePlan& plan) { return plan.zero >= 2 && !plan.pipeline_span; }

/// What a device keeps of one segment from step to step, and the work that comes with that. A program may be
/// empty.
struct ModelState {
  Bytes weights;
  Bytes gradients;
  Bytes master;
  Bytes moments;
  Bytes on_host;
  Bytes whole_weights;  ///< beside the shards, while the segment runs
  Bytes whole_gradients;
  Count trained = 0;  ///< weights, before they are shared out

  Program gather;
  Program reduce;
  Program accumulate;  ///< what adding to the gradients takes, beyond writing them
  Program update;
};

ModelState lower_state(const Segment& segment, const StatePlan& plan);

}  // namespace tierline
