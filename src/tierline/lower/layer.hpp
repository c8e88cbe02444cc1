#pragma once

#include "tierline/lower/lowering.hpp"

namespace tierline {

/// A residual stream that comes from outside the program.
TensorId add_stream_input(Lowering& lowering);

/// Splits `group` where its layers store their weights differently, as llama.cpp's mixes do.
std::vector<LayerGroup> split_by_encoding(const Lowering& lowering, const LayerGroup& group);

/// Adds the blocks for `group`, which take the residual stream `input`, and returns the stream after them.
TensorId add_layers(Lowering& lowering, const LayerGroup& group, TensorId input);

}  // namespace tierline
