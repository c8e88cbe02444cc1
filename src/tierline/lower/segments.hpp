#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tierline/lower/backward.hpp"

namespace tierline {

/// A part of a model whose weights are gathered together, and whose passes are priced once however often they
/// run.
struct Segment {
  enum class Kind : std::uint8_t { embedding, layer, final_norm, loss };

  Kind kind = Kind::layer;
  std::vector<Count> layers;  ///< those that it stands for
  Passes passes;
  std::optional<TensorId> tied_table;  ///< of its forward pass: what the embedding and the head share
};

constexpr auto names_of(Segment::Kind /*tag*/) {
  return make_names("embedding", "layer", "final-norm", "loss");
}

/// In the order of the forward pass, under a `plan` for training. Only the layers recompute.
std::vector<Segment> lower_segments(const Model& model, const Plan& plan, Keeping keeping);

/// The stream, or its gradient, crosses between stage number `stage` and the next.
Program lower_border(const Model& model, const Plan& plan, Count stage, Count stage_ranks);

}  // namespace tierline
