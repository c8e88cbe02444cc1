#include "tierline/lower/lower.hpp"

#include <numeric>
#include <utility>

#include "tierline/lower/layer.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

TensorId add_token_ids(ProgramBuilder& builder, std::string name, Extent rows) {
  return builder.add(
      Tensor{.name = std::move(name), .rows = rows, .format = formats::int32, .role = Role::token_ids});
}

Count embedding_width(const Model& model) { return model.embedding_width.value_or(model.hidden); }

/// The vocabulary is split over the ranks; the busiest holds the rounded-up share.
TensorId add_vocabulary_table(Lowering& lowering, std::string name, WeightKind kind) {
  const Count rows = ceil_div(lowering.model.vocabulary, lowering.plan.tensor_parallel);
  return add_weight(lowering, std::move(name), {kind, rows, embedding_width(lowering.model), Sharding::rows});
}

/// Reads one row of `table` for each token, not the table. `other` is the ids, or what the rows are added to.
TensorId add_lookup(Lowering& lowering, const char* name, TensorId other, TensorId table, Count flops) {
  ProgramBuilder& builder = lowering.builder;
  const TensorId result = builder.add(Tensor{.name = name,
                                             .rows = per_token,
                                             .columns = builder[table].columns,
                                             .format = lowering.plan.numerics.storage.plain});
  builder.add(Operator{
      .name = name,
      .operation = Streaming{flops},
      .operands = {read_of(builder, other), {table, Direction::read, per_token}, write_of(builder, result)}});
  return result;
}

/// Between the embedding's width and the stream's, where those differ.
TensorId add_width_change(Lowering& lowering, const char* name, TensorId input, Count outputs) {
  if (!lowering.model.embedding_width) return input;
  lowering.builder.start_kernel();
  return add_projection(lowering, name, {input}, {WeightKind::positions, outputs, Sharding::replicated});
}

TensorId add_embedding(Lowering& lowering, TensorId table) {
  ProgramBuilder& builder = lowering.builder;
  const Model& model = lowering.model;
  const TensorId ids = add_token_ids(builder, "input_ids", per_token);
  builder.add(Operator{.name = "upload_ids", .operation = HostCopy{}, .operands = {write_of(builder, ids)}});

  builder.start_kernel();
  TensorId stream =
      add_all_reduce(lowering, "embedding_all_reduce", add_lookup(lowering, "embedding", ids, table, 0));
  stream = add_width_change(lowering, "project_in", stream, model.hidden);
  if (model.positions > 0) {
    const TensorId positions =
        add_weight(lowering, "positions.weight", {WeightKind::positions, model.positions, model.hidden});
    stream = add_lookup(lowering, "positions", stream, positions, vector_flops::add);
  }
  return model.embedding_norm ? add_norm(lowering, "embedding_norm", stream, model.hidden) : stream;
}

/// The fp32 logits of the whole vocabulary, for the positions that need them.
TensorId add_head(Lowering& lowering, TensorId stream, TensorId embedding) {
  ProgramBuilder& builder = lowering.builder;
  const Model& model = lowering.model;
  TensorId last = add_result_like(builder, "select_outputs", stream);
  builder[last].rows = per_output;
  builder.add(Operator{.name = "select_outputs",
                       .operation = Streaming{},
                       .operands = {{stream, Direction::read, per_output}, write_of(builder, last)}});
  if (model.final_norm) last = add_norm(lowering, "final_norm", last, model.hidden);
  last = add_width_change(lowering, "project_out", last, embedding_width(model));

  builder.start_kernel();
  const WeightKind kind = model.tied_head ? WeightKind::embedding : WeightKind::head;
  const TensorId table = model.tied_head ? embedding : add_vocabulary_table(lowering, "lm_head.weight", kind);
  TensorId logits =
      add_projection(lowering, "lm_head", {last},
                     {.kind = kind, .outputs = builder[table].rows.factor, .bias = model.head_bias}, table);
  builder[logits].role = Role::logits;
  if (const Count ranks = lowering.plan.tensor_parallel; ranks > 1) {
    builder.start_kernel();
    const TensorId part = std::exchange(logits, add_result_like(builder, "logits_all_gather", logits));
    builder[logits].columns = model.vocabulary;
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

Program lower_decoder(const Model& model, const Plan& plan) {
  Lowering lowering{model, plan};
  const TensorId embedding = add_vocabulary_table(lowering, "embedding.weight", WeightKind::embedding);
  TensorId stream = add_embedding(lowering, embedding);
  for (const LayerGroup& group : model.groups) stream = add_layers(lowering, group, stream);

  lowering.builder.start_block({});
  add_sampling(lowering.builder, add_head(lowering, stream, embedding));
  return std::move(lowering.builder).finish();
}

/// The checkpoint's own table of tensors has the last word, where it was read and still applies.
IdleWeights idle_weights(const Model& model, const Plan& plan, const Program& decoder) {
  const Count ranks = plan.tensor_parallel;
  const auto share = [&](Bytes whole) { return Bytes{whole.value / ranks}; };
  const Storage& storage = plan.numerics.storage;
  if (!model.stored_sizes || !storage.is_checkpoints) {
    return {.vision = share(stored_size(storage.plain, 1, model.vision_parameters)),
            .prediction = weight_bytes(lower_prediction(model, plan))};
  }
  Plan unsplit = plan;
  unsplit.tensor_parallel = 1;
  const Bytes listed = ranks == 1 ? weight_bytes(decoder) : weight_bytes(lower_decoder(model, unsplit));
  const StoredSizes& stored = *model.stored_sizes;
  return {share(stored.vision), share(stored.prediction), share(stored.decoder - listed)};
}

}  // namespace

Program lower(const Model& model, const Plan& plan) {
  require_splittable(model, plan.tensor_parallel);
  Program program = lower_decoder(model, plan);
  program.idle = idle_weights(model, plan, program);
  return program;
}

Program lower_prediction(const Model& model, const Plan& plan) {
  if (!model.prediction) return {};
  const Prediction& prediction = *model.prediction;
  Lowering lowering{model, plan};
  lowering.layer = layer_count(model);
  lowering.builder.start_block({.repeats = prediction.count});
  // The norms of the two inputs side by side, then of the output.
  for (const auto& [name, widths] : {std::pair{"join_norm.weight", 2}, std::pair{"output_norm.weight", 1}}) {
    add_vector(lowering, name, widths * model.hidden);
  }
  add_weight(lowering, "join_proj.weight", {WeightKind::positions, model.hidden, 2 * model.hidden});
  if (prediction.own_tables) {
    add_vocabulary_table(lowering, "embedding.weight", WeightKind::embedding);
    add_vocabulary_table(lowering, "lm_head.weight", WeightKind::head);
  }
  LayerGroup layers{prediction.layer, std::vector<Count>(prediction.count)};
  std::iota(layers.indices.begin(), layers.indices.end(), layer_count(model));
  add_layers(lowering, layers, add_stream_input(lowering));
  return std::move(lowering.builder).finish();
}

}  // namespace tierline
