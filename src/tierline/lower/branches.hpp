#pragma once

#include "tierline/lower/lowering.hpp"

namespace tierline {

// A branch takes one rank's part of a layer and the normalized stream, in the kernel that made it. It returns
// this rank's share of what is added to the stream.

TensorId add_branch(Lowering& lowering, const AttentionMixer& mixer, TensorId input);
TensorId add_branch(Lowering& lowering, const LatentMixer& mixer, TensorId input);

TensorId add_branch(Lowering& lowering, const MambaMixer& mixer, TensorId input);
TensorId add_branch(Lowering& lowering, const Mamba2Mixer& mixer, TensorId input);
TensorId add_branch(Lowering& lowering, const DeltaMixer& mixer, TensorId input);

TensorId add_branch(Lowering& lowering, const Mlp& mlp, TensorId input);
TensorId add_branch(Lowering& lowering, const Experts& experts, TensorId input);

/// The routed experts alone, given each token's `routes`.
TensorId add_routed_experts(Lowering& lowering, const Experts& experts, const MatmulInput& input,
                            TensorId routes);

}  // namespace tierline
