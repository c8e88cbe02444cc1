#pragma once

#include "tierline/lower/plan.hpp"

namespace tierline {

/// The Program of one device, from token ids on the host to the next token ids on the host.
Program lower(const Model& model, const Plan& plan);

/// The weights of the prediction layers, if there are any. Good for sizes only: it is not a whole step.
Program lower_prediction(const Model& model, const Plan& plan);

}  // namespace tierline
