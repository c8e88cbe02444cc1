#pragma once

#include <optional>
#include <vector>

#include "tierline/train/trial.hpp"

namespace tierline {

/// The parts of a layout that the user has chosen.
struct LayoutWishes {
  std::optional<Count> tensor;
  std::optional<Count> context;
  std::optional<Count> data;
  std::optional<Count> pipeline;
  std::optional<Count> expert;
  std::optional<Count> virtual_stages;
  std::vector<Count> stage_layers;
  std::optional<Count> micro_batch;
  std::optional<Count> zero;
  std::optional<Recompute> recompute;
  bool sequence_parallel = false;
};

/// With the plainest value for all the rest.
TrainingLayout plainest_layout(const LayoutWishes& wishes);

struct LayoutSearch {
  Count devices = 1;
  Count tried = 0;
  /// The fastest that fit, each with other degrees than those before. If none fits, those that come nearest.
  std::vector<LayoutTrial> best;
};

/// Over the layouts that use exactly `devices`. Throws InputError if there is none.
LayoutSearch search_layouts(const Training& training, const LayoutWishes& wishes, Count devices);

}  // namespace tierline
