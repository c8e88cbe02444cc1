#pragma once

#include <cstdint>
#include <vector>

#include "tierline/lower/plan.hpp"

namespace tierline {

/// A sample is the two ends of a pipeline and its longest inner stage. If they do not fit, the whole does
/// not.
enum class Coverage : std::uint8_t { all, sample };

/// A Program for each pipeline stage: from token ids on the host to the next token ids on the host.
std::vector<Program> lower_stages(const Model& model, const Plan& plan, Coverage coverage = Coverage::all);

/// The whole model as one stage.
Program lower(const Model& model, Plan plan);

/// The weights of the prediction layers, if there are any. Good for sizes only: it is not a whole step.
Program lower_prediction(const Model& model, const Plan& plan);

/// A step of one prediction layer, which drafts a token. Good for traffic and its cache only: its tables are
/// the model's own. Its first tensor is the embedding.
Program lower_prediction_step(const Model& model, const Prediction& prediction, const Plan& plan);

}  // namespace tierline
