#include "tierline/lower/lower.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "tierline/lower/ends.hpp"
#include "tierline/lower/layer.hpp"
#include "tierline/lower/offload.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/lower/stages.hpp"
#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

/// The fp32 logits of the whole vocabulary, for the positions that need them.
TensorId add_head(Lowering& lowering, TensorId stream, std::optional<TensorId> embedding) {
  ProgramBuilder& builder = lowering.builder;
  const Model& model = lowering.model;
  TensorId last = add_result_like(builder, "select_outputs", stream);
  builder[last].rows = per_output;
  builder.add(Operator{.name = "select_outputs",
                       .operation = Streaming{},
                       .operands = {{stream, Direction::read, per_output}, write_of(builder, last)}});
  if (model.final_norm) last = add_norm(lowering, "final_norm", last, model.hidden);
  TensorId logits = add_logits(lowering, last, embedding);
  logits = add_all_gather(lowering, "logits_all_gather", logits, model.vocabulary);
  logits = add_conversion(builder, "logits", logits, formats::fp32);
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

/// One pipeline stage: the layers from `first` up to `end`.
struct StageSpan {
  Count index = 0;
  Count first = 0;
  Count end = 0;
  bool is_last = true;
};

/// Layers on the two sides of a border of the host's work go into different blocks.
TensorId add_stage_layers(Lowering& lowering, const StageSpan& span, TensorId stream) {
  const HostLayers host = lowering.plan.on_host.value_or(HostLayers{});
  std::array borders{host.layers, host.expert_layers, span.end};
  std::ranges::sort(borders);
  Count first = span.first;
  for (const Count border : borders) {
    const Count end = std::clamp(border, first, span.end);
    for (const LayerGroup& group : lowering.model.groups) {
      const LayerGroup part{
          group.layer,
          {std::ranges::lower_bound(group.indices, first), std::ranges::lower_bound(group.indices, end)}};
      if (!part.indices.empty()) stream = add_layers(lowering, part, stream);
    }
    first = end;
  }
  return stream;
}

Program lower_stage(const Model& model, const Plan& plan, const StageSpan& span) {
  Lowering lowering{model, plan};
  std::optional<TensorId> embedding;
  if (span.index == 0) embedding = add_vocabulary_table(lowering, "embedding.weight", WeightKind::embedding);
  const TensorId input = embedding ? add_embedding(lowering, *embedding) : add_receive(lowering);
  const TensorId stream = add_stage_layers(lowering, span, input);

  lowering.builder.start_block({});
  if (span.is_last) {
    const bool is_apart = plan.on_host && !plan.on_host->head;
    add_sampling(lowering.builder, add_head(lowering, stream, is_apart ? std::nullopt : embedding));
  } else {
    add_send(lowering, stream, span.index, plan.parallel.tensor);
  }
  Program program = std::move(lowering.builder).finish();
  offload(program, plan);
  return program;
}

/// The checkpoint's own table of tensors has the last word, where it was read and still applies.
IdleWeights idle_weights(const Model& model, const Plan& plan) {
  const auto share = [](Bytes whole, Count ranks) { return Bytes{whole.value / ranks}; };
  const Count ranks = plan.parallel.tensor;
  const Count copies = attention_ranks(plan.parallel);
  const Storage& storage = plan.numerics.storage;
  if (!model.stored_sizes || !storage.is_checkpoints) {
    return {.vision = share(stored_size(storage.plain, 1, model.vision_parameters), copies),
            .prediction = weight_bytes(lower_prediction(model, plan))};
  }
  const Bytes listed =
      weight_bytes(lower_stage(model, {.numerics = plan.numerics}, {.end = layer_count(model)}));
  const StoredSizes& stored = *model.stored_sizes;
  return {share(stored.vision, copies), share(stored.prediction, ranks),
          share(stored.decoder - listed, ranks * plan.parallel.pipeline)};
}

/// Joins each token's embedding to the stream that predicted it, and runs `count` layers over that.
TensorId add_prediction_layers(Lowering& lowering, const Layer& layer, TensorId embedded, Count count) {
  ProgramBuilder& builder = lowering.builder;
  const Model& model = lowering.model;
  const TensorId hidden_state = add_stream_input(lowering);
  builder.start_block({.repeats = count});
  lowering.layer = layer_count(model);
  const TensorId both =
      add_streaming(builder, "join_norm",
                    {embedded, hidden_state, add_vector(lowering, "join_norm.weight", 2 * model.hidden)},
                    2 * vector_flops::rms_norm);
  builder[both].columns = 2 * model.hidden;
  builder.start_kernel();
  const TensorId stream = add_projection(lowering, "join_proj", {both},
                                         {WeightKind::positions, model.hidden, Sharding::replicated});
  LayerGroup layers{layer, std::vector<Count>(count)};
  std::iota(layers.indices.begin(), layers.indices.end(), layer_count(model));
  return add_layers(lowering, layers, stream);
}

}  // namespace

std::vector<Program> lower_stages(const Model& model, const Plan& plan, Coverage coverage) {
  const Parallelism& parallel = plan.parallel;
  require_splittable(model, parallel);
  const IdleWeights idle = idle_weights(model, plan);
  const std::vector<Count> counts = parallel.stage_layers.empty()
                                        ? deal_layers(layer_count(model), parallel.pipeline)
                                        : parallel.stage_layers;
  const Count last = parallel.pipeline - 1;
  const Count longest =
      last < 2 ? 0 : std::max_element(counts.begin() + 1, counts.end() - 1) - counts.begin();
  std::vector<Program> stages;
  for (Count index = 0, first = 0; index <= last; first += counts[index++]) {
    if (coverage == Coverage::sample && index != 0 && index != longest && index != last) continue;
    stages.push_back(lower_stage(model, plan, {index, first, first + counts[index], index == last}));
    stages.back().idle.unlisted = idle.unlisted;
  }
  stages.front().idle.vision = idle.vision;
  stages.back().idle.prediction = idle.prediction;
  return stages;
}

Program lower(const Model& model, Plan plan) {
  plan.parallel.pipeline = 1;
  plan.parallel.stage_layers.clear();
  return std::move(lower_stages(model, plan).front());
}

Program lower_prediction(const Model& model, const Plan& plan) {
  if (!model.prediction) return {};
  const Prediction& prediction = *model.prediction;
  Lowering lowering{model, plan};
  lowering.layer = layer_count(model);
  lowering.builder.start_block({.repeats = prediction.count});
  add_vector(lowering, "output_norm.weight", model.hidden);
  if (prediction.own_tables) {
    add_vocabulary_table(lowering, "embedding.weight", WeightKind::embedding);
    add_vocabulary_table(lowering, "lm_head.weight", WeightKind::head);
  }
  add_prediction_layers(lowering, prediction.layer, add_stream_input(lowering), prediction.count);
  return std::move(lowering.builder).finish();
}

Program lower_prediction_step(const Model& model, const Prediction& prediction, const Plan& plan) {
  Lowering lowering{model, plan};
  const TensorId embedding = add_vocabulary_table(lowering, "embedding.weight", WeightKind::embedding);
  const TensorId stream =
      add_prediction_layers(lowering, prediction.layer, add_embedding(lowering, embedding), 1);
  lowering.builder.start_block({});
  add_sampling(lowering.builder, add_head(lowering, stream, embedding));
  return std::move(lowering.builder).finish();
}

}  // namespace tierline
