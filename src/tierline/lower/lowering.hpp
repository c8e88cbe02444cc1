#pragma once

#include <string>

#include "tierline/lower/plan.hpp"

namespace tierline {

/// A Program being built under a Plan, with the pieces that every kind of layer is made of.
struct Lowering {
  const Plan& plan;
  ProgramBuilder builder;
};

/// `sharding` if there is more than one rank.
Sharding split(const Lowering& lowering, Sharding sharding);

/// A weight that quantization leaves alone.
TensorId add_plain_weight(Lowering& lowering, std::string name, Count rows, Count columns, Sharding sharding);

/// An RMS norm with a weight of `width` elements.
TensorId add_norm(Lowering& lowering, const std::string& name, TensorId input, Count width);

/// `input` as the layers' matrices take it: quantized, if the plan says so.
TensorId add_matmul_input(Lowering& lowering, TensorId input);

struct Projection {
  Count outputs = 0;  ///< on this rank
  /// Rows split the outputs over the ranks. Columns split the inputs, and leave each rank a partial sum.
  Sharding sharding = Sharding::rows;
  bool bias = false;
};
TensorId add_projection(Lowering& lowering, const std::string& name, TensorId input,
                        const Projection& projection);

/// The sum of `partial` over the ranks. Starts a kernel, unless there is one rank and nothing to do.
TensorId add_all_reduce(Lowering& lowering, std::string name, TensorId partial);

}  // namespace tierline
