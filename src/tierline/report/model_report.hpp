#pragma once

#include <optional>

#include "tierline/lower/numerics.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

struct ModelQuestion {
  Model model;
  std::optional<WeightScheme> weights;
  std::optional<Format> kv;
  std::optional<Count> context;  ///< the model's longest by default
  Count tensor_parallel = 1;
};

Report model_report(const ModelQuestion& question);

Report preset_report();

}  // namespace tierline
