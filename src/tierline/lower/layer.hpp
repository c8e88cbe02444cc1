#pragma once

#include "tierline/lower/lowering.hpp"

namespace tierline {

/// Adds a block for `group` that takes the residual stream `input`, and returns the stream after it.
TensorId add_layers(Lowering& lowering, const LayerGroup& group, TensorId input);

}  // namespace tierline
