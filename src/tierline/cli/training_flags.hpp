#pragma once

#include "tierline/cli/command.hpp"
#include "tierline/train/layout_search.hpp"

namespace tierline::cli {

/// MODEL and every flag that describes a training run.
std::vector<Parameter> training_parameters();

struct StatedTraining {
  Training training;
  LayoutWishes wishes;
  std::optional<Count> devices;  ///< to search the layouts of
};

StatedTraining read_training(const Arguments& arguments);

}  // namespace tierline::cli
