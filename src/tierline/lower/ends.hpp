#pragma once

#include "tierline/lower/lowering.hpp"

namespace tierline {

// What stands before and after the layers of a model, or of one stage of it.

TensorId add_token_ids(ProgramBuilder& builder, std::string name, Extent rows);

/// The vocabulary is split over the ranks; the busiest holds the rounded-up share.
TensorId add_vocabulary_table(Lowering& lowering, std::string name, WeightKind kind);

/// From token ids on the host to the stream.
TensorId add_embedding(Lowering& lowering, TensorId table);

/// This rank's part of the logits. A tied head that cannot reach the embedding has a copy of it.
TensorId add_logits(Lowering& lowering, TensorId stream, std::optional<TensorId> embedding);

/// Each rank gets a slice from its counterpart, so the link between stages carries the stream once.
TensorId add_receive(Lowering& lowering);
void add_send(Lowering& lowering, TensorId stream, Count stage, Count stage_ranks);

}  // namespace tierline
