#pragma once

#include <vector>

#include "tierline/model/model.hpp"

namespace tierline {

/// The part of a layer that each of `ranks` tensor-parallel devices holds.
Layer shard(Layer layer, Count ranks);

/// The tensor-parallel degrees that split `model`, from 1 to 256.
std::vector<Count> tensor_parallel_degrees(const Model& model);

/// Throws InputError, offering the degrees that work, unless `ranks` splits `model`.
void require_splittable(const Model& model, Count ranks);

}  // namespace tierline
