#include "tierline/lower/lower.hpp"

#include <utility>

#include "tierline/lower/layer.hpp"
#include "tierline/lower/sharding.hpp"

namespace tierline {
namespace {

TensorId add_token_ids(ProgramBuilder& builder, std::string name, Extent rows) {
  return builder.add(
      Tensor{.name = std::move(name), .rows = rows, .format = formats::int32, .role = Role::token_ids});
}

/// The vocabulary is split over the ranks; the busiest holds the rounded-up share.
TensorId add_vocabulary_table(Lowering& lowering, std::string name, const Model& model) {
  const Count rows = ceil_div(model.vocabulary, lowering.plan.tensor_parallel);
  return add_plain_weight(lowering, std::move(name), rows, model.hidden, Sharding::rows);
}

/// Reads one row of the table for each token, not the table.
TensorId add_embedding(Lowering& lowering, TensorId table) {
  ProgramBuilder& builder = lowering.builder;
  const TensorId ids = add_token_ids(builder, "input_ids", per_token);
  builder.add(Operator{.name = "upload_ids", .operation = HostCopy{}, .operands = {write_of(builder, ids)}});

  builder.start_kernel();
  const TensorId embedded = builder.add(Tensor{.name = "embedding",
                                               .rows = per_token,
                                               .columns = builder[table].columns,
                                               .format = builder[table].format});
  builder.add(Operator{
      .name = "embedding",
      .operation = Streaming{},
      .operands = {read_of(builder, ids), {table, Direction::read, per_token}, write_of(builder, embedded)}});
  return add_all_reduce(lowering, "embedding_all_reduce", embedded);
}

/// The fp32 logits of the whole vocabulary, for the positions that need them.
TensorId add_head(Lowering& lowering, TensorId stream, TensorId table, Count vocabulary) {
  ProgramBuilder& builder = lowering.builder;
  const Numerics& numerics = lowering.plan.numerics;
  const TensorId last = add_result_like(builder, "select_outputs", stream);
  builder[last].rows = per_output;
  builder.add(Operator{.name = "select_outputs",
                       .operation = Streaming{},
                       .operands = {{stream, Direction::read, per_output}, write_of(builder, last)}});
  const TensorId normed = add_norm(lowering, "final_norm", last, builder[last].columns);

  builder.start_kernel();
  const Matmul matmul{.precision = numerics.plain.precision, .converts_right = numerics.plain.converts};
  TensorId logits = add_matmul(builder, "lm_head", {normed, table}, matmul, numerics.storage.plain);
  builder[logits].role = Role::logits;
  if (const Count ranks = lowering.plan.tensor_parallel; ranks > 1) {
    builder.start_kernel();
    const TensorId part = std::exchange(logits, add_result_like(builder, "logits_all_gather", logits));
    builder[logits].columns = vocabulary;
    builder[logits].sharding = Sharding::replicated;
    builder.add(Operator{.name = "logits_all_gather",
                         .operation = Collective{Collective::Kind::all_gather, ranks},
                         .operands = {read_of(builder, part), write_of(builder, logits)}});
  }
  logits = add_streaming(builder, "logits", {logits}, vector_flops::convert);
  builder[logits].format = formats::fp32;
  builder[logits].lifetime = Lifetime::step;
  return logits;
}

/// Greedy sampling as the logits are written: the least that any sampler does.
void add_sampling(ProgramBuilder& builder, TensorId logits) {
  const TensorId ids = add_token_ids(builder, "output_ids", per_output);
  builder.add(Operator{.name = "sample",
                       .operation = Streaming{vector_flops::compare},
                       .operands = {read_of(builder, logits), write_of(builder, ids)}});
  builder.start_kernel();
  builder.add(Operator{.name = "download_ids", .operation = HostCopy{}, .operands = {read_of(builder, ids)}});
}

}  // namespace

Program lower(const Model& model, const Plan& plan) {
  require_splittable(model, plan.tensor_parallel);
  Lowering lowering{plan, ProgramBuilder(plan.fusion)};
  const TensorId embedding = add_vocabulary_table(lowering, "embedding.weight", model);
  TensorId stream = add_embedding(lowering, embedding);
  for (const LayerGroup& group : model.groups) stream = add_layers(lowering, group, stream);

  lowering.builder.start_block({});
  const TensorId head = model.tied_head ? embedding : add_vocabulary_table(lowering, "lm_head.weight", model);
  add_sampling(lowering.builder, add_head(lowering, stream, head, model.vocabulary));
  return std::move(lowering.builder).finish();
}

}  // namespace tierline
