#pragma once

#include <vector>

#include "tierline/lower/plan.hpp"

namespace tierline {

/// The part of a layer that one rank holds. The count of experts stays whole: ExpertBank spreads them.
Layer shard(Layer layer, const Parallelism& parallel);

/// The fewest routed experts in any layer that has them; zero for a dense model.
Count routed_experts(const Model& model);

bool is_splittable(const Model& model, const Parallelism& parallel);

/// Why the layers cannot be split so, or nothing.
std::string obstacle_to(const Model& model, const Parallelism& parallel);

/// The tensor-parallel degrees, from 1 to 256, that split `model` with the other degrees as in `parallel`.
std::vector<Count> tensor_parallel_degrees(const Model& model, Parallelism parallel = {});

/// Throws InputError, offering splits that work, unless `parallel` is one.
void require_splittable(const Model& model, const Parallelism& parallel);

}  // namespace tierline
