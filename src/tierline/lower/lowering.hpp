#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tierline/lower/plan.hpp"

namespace tierline {

/// A Program being built under a Plan, with the pieces that every kind of layer is made of.
struct Lowering {
  const Model& model;
  const Plan& plan;
  ProgramBuilder builder{plan.fusion};
  Count layer = 0;                ///< the one whose weights are being added
  std::vector<WeightSite> sites;  ///< of every weight so far
};

/// `sharding` if more than one rank serves the same sequences, else replicated.
Sharding split(const Lowering& lowering, Sharding sharding);

/// The sizes are those on this rank.
struct WeightShape {
  WeightKind kind = WeightKind::vector;
  Count rows = 1;
  Count columns = 1;
  Sharding sharding = Sharding::replicated;
  std::optional<ExpertBank> bank;
};
TensorId add_weight(Lowering& lowering, std::string name, const WeightShape& shape);
TensorId add_vector(Lowering& lowering, std::string name, Count elements,
                    Sharding sharding = Sharding::replicated);

/// A norm of the model's own kind, with a weight of `width` elements.
TensorId add_norm(Lowering& lowering, const std::string& name, TensorId input, Count width);

/// An activation, and its quantized copy if the matrices that read it take one.
struct MatmulInput {
  TensorId plain = 0;
  std::optional<TensorId> quantized;
};
/// Joins the current kernel. `reader` is the first matrix that reads it.
MatmulInput add_matmul_input(Lowering& lowering, TensorId input, WeightKind reader);

struct Projection {
  WeightKind kind = WeightKind::up;
  Count outputs = 0;  ///< on this rank
  /// Rows split the outputs over the ranks. Columns split the inputs, and leave each rank a partial sum.
  Sharding sharding = Sharding::rows;
  bool bias = false;
  std::optional<ExpertBank> bank;
};
TensorId add_projection(Lowering& lowering, const std::string& name, const MatmulInput& input,
                        const Projection& projection);

/// The same with a weight that exists already.
TensorId add_projection(Lowering& lowering, const std::string& name, const MatmulInput& input,
                        const Projection& projection, TensorId weight);

/// For more rows of the matrix before it, which has counted what the whole of that matrix shares.
TensorId add_further_rows(Lowering& lowering, const std::string& name, const MatmulInput& input,
                          const Projection& projection);

/// Starts a kernel that takes `input` back to the width of the stream, as this rank's partial sum.
TensorId add_output_projection(Lowering& lowering, const std::string& name, TensorId input, WeightKind kind,
                               bool bias);

/// Starts a kernel. The result has `rows`, or else those of `input`.
TensorId add_collective(Lowering& lowering, std::string name, TensorId input, const Collective& collective,
                        std::optional<Extent> rows = {});

// Over the ranks that serve the same sequences. Each starts a kernel, unless there is one rank and nothing to
// do.
TensorId add_all_reduce(Lowering& lowering, std::string name, TensorId partial);
TensorId add_all_gather(Lowering& lowering, std::string name, TensorId part, Count columns);

// Under sequence parallelism a rank has a part of the stream, which is written as so many of its columns.

/// This rank's columns of the stream.
Count stream_columns(const Lowering& lowering);
/// The whole of `stream`, for a branch to read. `name` is that of the branch.
TensorId add_whole_stream(Lowering& lowering, const std::string& name, TensorId stream);
/// Adds up the ranks' results of a branch, and leaves each its part.
TensorId add_rank_sum(Lowering& lowering, const std::string& name, TensorId partial);

}  // namespace tierline
