#pragma once

#include <vector>

#include "tierline/model/model.hpp"

namespace tierline {

/// The part of a layer that each of `ranks` tensor-parallel devices holds.
AttentionMixer shard(AttentionMixer attention, Count ranks);
GatedMlp shard(GatedMlp mlp, Count ranks);

/// Every tensor-parallel degree that splits `model`, in rising order from 1.
std::vector<Count> tensor_parallel_degrees(const Model& model);

/// Throws InputError, offering the degrees that work, unless `ranks` is one of them.
void require_splittable(const Model& model, Count ranks);

}  // namespace tierline
