#include "tierline/lower/ends.hpp"

#include <utility>

namespace tierline {
namespace {

Count embedding_width(const Model& model) { return model.embedding_width.value_or(model.hidden); }

/// Reads one row of `table` for each token, not the table. `other` is the ids, or what the rows are added to.
TensorId add_lookup(Lowering& lowering, const char* name, TensorId other, TensorId table, Count flops) {
  ProgramBuilder& builder = lowering.builder;
  const TensorId result = builder.add(Tensor{.name = name,
                                             .rows = per_token,
                                             .columns = builder[table].columns,
                                             .format = lowering.plan.numerics.storage.plain});
  builder.add(Operator{
      .name = name,
      .operation = Streaming{flops, Derivative::identity},
      .operands = {read_of(builder, other), {table, Direction::read, per_token}, write_of(builder, result)}});
  return result;
}

/// Between the embedding's width and the stream's, where those differ.
TensorId add_width_change(Lowering& lowering, const char* name, TensorId input, Count outputs) {
  if (!lowering.model.embedding_width) return input;
  lowering.builder.start_kernel();
  return add_projection(lowering, name, {input}, {WeightKind::positions, outputs, Sharding::replicated});
}

}  // namespace

TensorId add_token_ids(ProgramBuilder& builder, std::string name, Extent rows) {
  return builder.add(
      Tensor{.name = std::move(name), .rows = rows, .format = formats::int32, .role = Role::token_ids});
}

TensorId add_vocabulary_table(Lowering& lowering, std::string name, WeightKind kind) {
  const Count rows = ceil_div(lowering.model.vocabulary, attention_ranks(lowering.plan.parallel));
  return add_weight(lowering, std::move(name), {kind, rows, embedding_width(lowering.model), Sharding::rows});
}

TensorId add_embedding(Lowering& lowering, TensorId table) {
  ProgramBuilder& builder = lowering.builder;
  const Model& model = lowering.model;
  const TensorId ids = add_token_ids(builder, "input_ids", per_token);
  builder.add(Operator{.name = "upload_ids", .operation = HostCopy{}, .operands = {write_of(builder, ids)}});

  builder.start_kernel();
  TensorId stream = add_lookup(lowering, "embedding", ids, table, 0);
  // What follows takes whole rows, so a stream that will be split is summed last.
  const bool is_split = stream_columns(lowering) < model.hidden;
  if (!is_split) stream = add_rank_sum(lowering, "embedding", stream);
  stream = add_width_change(lowering, "project_in", stream, model.hidden);
  if (model.positions > 0) {
    const TensorId positions =
        add_weight(lowering, "positions.weight", {WeightKind::positions, model.positions, model.hidden});
    stream = add_lookup(lowering, "positions", stream, positions, vector_flops::add);
  }
  if (model.embedding_norm) stream = add_norm(lowering, "embedding_norm", stream, model.hidden);
  return is_split ? add_rank_sum(lowering, "embedding", stream) : stream;
}

TensorId add_logits(Lowering& lowering, TensorId stream, std::optional<TensorId> embedding) {
  ProgramBuilder& builder = lowering.builder;
  const Model& model = lowering.model;
  const TensorId last = add_width_change(lowering, "project_out", stream, embedding_width(model));

  builder.start_kernel();
  const WeightKind kind = model.tied_head ? WeightKind::embedding : WeightKind::head;
  const TensorId table =
      model.tied_head && embedding ? *embedding : add_vocabulary_table(lowering, "lm_head.weight", kind);
  const TensorId logits =
      add_projection(lowering, "lm_head", {last},
                     {.kind = kind, .outputs = builder[table].rows.factor, .bias = model.head_bias}, table);
  builder[logits].role = Role::logits;
  return logits;
}

TensorId add_receive(Lowering& lowering) {
  const Count hidden = lowering.model.hidden;
  const TensorId slice =
      lowering.builder.add(Tensor{.name = "stage_input",
                                  .rows = per_token,
                                  .columns = ceil_div(hidden, attention_ranks(lowering.plan.parallel)),
                                  .format = lowering.plan.numerics.storage.plain});
  lowering.builder.add(Operator{
      .name = "stage_receive", .operation = StageCopy{}, .operands = {write_of(lowering.builder, slice)}});
  return stream_columns(lowering) < hidden ? slice
                                           : add_all_gather(lowering, "stage_all_gather", slice, hidden);
}

void add_send(Lowering& lowering, TensorId stream, Count stage, Count stage_ranks) {
  const bool is_split = stream_columns(lowering) < lowering.model.hidden;
  const Count senders = is_split ? 1 : attention_ranks(lowering.plan.parallel);
  lowering.builder.add(Operator{.name = "stage_send",
                                .operation = StageCopy{stage, stage_ranks, senders},
                                .operands = {read_of(lowering.builder, stream)}});
}

}  // namespace tierline
