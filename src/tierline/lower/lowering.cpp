#include "tierline/lower/lowering.hpp"

#include <utility>

namespace tierline {
namespace {

WeightSite site_of(const Lowering& lowering, WeightKind kind, Count columns, Sharding sharding) {
  const Parallelism& parallel = lowering.plan.parallel;
  const Count ranks = kind == WeightKind::expert_down ? expert_ranks(parallel) : attention_ranks(parallel);
  return {kind, lowering.layer, sharding == Sharding::columns ? columns * ranks : columns};
}

Encoding encoding_at(const Lowering& lowering, const WeightSite& site) {
  return encoding_of(lowering.plan.numerics.storage, lowering.model, site);
}

/// A split that cuts through blocks leaves a rank its share of them, not padding to whole ones.
Format shard_format(Format format, Count whole_columns, Count columns) {
  if (columns == whole_columns || columns % format.block_elements == 0) return format;
  const Count whole_bits =
      checked_multiply(ceil_div(whole_columns, format.block_elements), format.block_bits);
  format.block_bits = ceil_div(whole_bits, whole_columns / columns);
  format.block_elements = columns;
  return format;
}

TensorId add_matrix(Lowering& lowering, const std::string& name, const MatmulInput& input,
                    const Projection& projection) {
  const Count inputs = lowering.builder[input.plain].columns;
  return add_weight(lowering, name + ".weight",
                    {projection.kind, projection.outputs, inputs, projection.sharding, projection.bank});
}

/// Two thin products beside the frozen one, whose result is added to it.
TensorId add_adapter(Lowering& lowering, const std::string& name, const MatmulInputs& frozen,
                     TensorId product, Count rank) {
  ProgramBuilder& builder = lowering.builder;
  const Numerics& numerics = lowering.plan.numerics;
  const auto multiply = [&](const std::string& part, TensorId input, Count outputs, Sharding whole_if) {
    const Tensor weight = builder[frozen.right];
    const TensorId adapter =
        builder.add(Tensor{.name = part + ".weight",
                           .rows = fixed(outputs),
                           .columns = builder[input].columns,
                           .format = numerics.storage.plain,
                           .role = Role::adapters,
                           .lifetime = Lifetime::model,
                           .sharding = weight.sharding == whole_if ? Sharding::replicated : weight.sharding,
                           .bank = weight.bank});
    builder.start_kernel();
    return add_matmul(builder, part, {input, adapter}, {numerics.plain.precision}, numerics.storage.plain);
  };
  const TensorId thin = multiply(name + "_lora_a", frozen.left, rank, Sharding::rows);
  const TensorId change = multiply(name + "_lora_b", thin, builder[product].columns, Sharding::columns);
  const TensorId sum = add_sum(builder, name + "_lora_sum", product, change);
  builder.start_kernel();
  return sum;
}

/// The input is widened, then normalized and narrowed, then scaled.
TensorId add_norm_in_steps(Lowering& lowering, const std::string& name, TensorId input, TensorId weight) {
  ProgramBuilder& builder = lowering.builder;
  const Format narrow = builder[input].format;
  if (narrow != formats::fp32) input = add_conversion(builder, name + "_fp32", input, formats::fp32);
  const TensorId normal =
      add_streaming(builder, name + "_unscaled", {input}, vector_flops::rms_norm - vector_flops::multiply);
  builder[normal].format = narrow;
  return add_streaming(builder, name, {normal, weight}, vector_flops::multiply, Derivative::from_others);
}

bool splits_sequence(const Lowering& lowering) {
  return lowering.plan.training && lowering.plan.training->splits_sequence;
}

/// Over the ranks that serve the same sequences.
TensorId add_tensor_collective(Lowering& lowering, std::string name, TensorId input, Collective::Kind kind,
                               Count columns) {
  const auto& training = lowering.plan.training;
  const Count ranks = attention_ranks(lowering.plan.parallel);
  if (ranks == 1) return input;
  const TensorId result = add_collective(
      lowering, std::move(name), input,
      {.kind = kind, .ranks = ranks, .stalls = !training || !training->hides_tensor_collectives});
  lowering.builder[result].columns = columns;
  return result;
}

}  // namespace

Sharding split(const Lowering& lowering, Sharding sharding) {
  return attention_ranks(lowering.plan.parallel) > 1 ? sharding : Sharding::replicated;
}

TensorId add_weight(Lowering& lowering, std::string name, const WeightShape& shape) {
  const WeightSite site = site_of(lowering, shape.kind, shape.columns, shape.sharding);
  lowering.sites.push_back(site);
  Sharding sharding = split(lowering, shape.sharding);
  if (shape.bank) sharding = expert_ranks(lowering.plan.parallel) > 1 ? shape.sharding : Sharding::replicated;
  return lowering.builder.add(
      Tensor{.name = std::move(name),
             .rows = fixed(shape.rows),
             .columns = shape.columns,
             .format = shard_format(encoding_at(lowering, site).format, site.columns, shape.columns),
             .role = shape.bank ? Role::experts : Role::weights,
             .lifetime = Lifetime::model,
             .sharding = sharding,
             .bank = shape.bank});
}

TensorId add_vector(Lowering& lowering, std::string name, Count elements, Sharding sharding) {
  return add_weight(lowering, std::move(name), {.columns = elements, .sharding = sharding});
}

TensorId add_norm(Lowering& lowering, const std::string& name, TensorId input, Count width) {
  std::vector<TensorId> inputs{input};
  if (lowering.model.norm_weight) inputs.push_back(add_vector(lowering, name + ".weight", width));
  if (lowering.model.norm_bias) inputs.push_back(add_vector(lowering, name + ".bias", width));
  if (trains_eagerly(lowering.plan) && lowering.model.norm_weight && !lowering.model.norm_bias)
    return add_norm_in_steps(lowering, name, input, inputs.back());
  return add_streaming(lowering.builder, name, inputs, vector_flops::rms_norm);
}

MatmulInput add_matmul_input(Lowering& lowering, TensorId input, WeightKind reader) {
  ProgramBuilder& builder = lowering.builder;
  const WeightSite site = site_of(lowering, reader, builder[input].columns, builder[input].sharding);
  const auto format = arithmetic_for(encoding_at(lowering, site), lowering.plan.numerics.engines).inputs;
  if (!format) return {input};
  return {input, add_conversion(builder, builder[input].name + "_quantize", input, *format)};
}

TensorId add_projection(Lowering& lowering, const std::string& name, const MatmulInput& input,
                        const Projection& projection) {
  return add_projection(lowering, name, input, projection, add_matrix(lowering, name, input, projection));
}

TensorId add_further_rows(Lowering& lowering, const std::string& name, const MatmulInput& input,
                          const Projection& projection) {
  const TensorId weight = add_matrix(lowering, name, input, projection);
  Format& format = lowering.builder[weight].format;
  format.tensor_bytes = format.column_bytes = 0;
  return add_projection(lowering, name, input, projection, weight);
}

TensorId add_projection(Lowering& lowering, const std::string& name, const MatmulInput& input,
                        const Projection& projection, TensorId weight) {
  ProgramBuilder& builder = lowering.builder;
  const Numerics& numerics = lowering.plan.numerics;
  const WeightSite site = site_of(lowering, projection.kind, builder[weight].columns, projection.sharding);
  const Arithmetic arithmetic = arithmetic_for(encoding_at(lowering, site), numerics.engines);
  const bool is_ready = input.quantized && builder[*input.quantized].format == arithmetic.inputs;
  MatmulInputs inputs{.left = is_ready ? input.quantized.value_or(0) : input.plain, .right = weight};
  if (projection.bias) {
    const Sharding sharding =
        projection.sharding == Sharding::rows ? Sharding::columns : Sharding::replicated;
    inputs.bias = add_weight(lowering, name + ".bias",
                             {.columns = projection.outputs, .sharding = sharding, .bank = projection.bank});
  }
  const Matmul matmul{.precision = arithmetic.precision,
                      .converts_left = arithmetic.inputs && !is_ready,
                      .converts_right = arithmetic.converts};
  const TensorId product = add_matmul(builder, name, inputs, matmul, numerics.storage.plain);
  const Count rank = lowering.plan.training.value_or(ForTraining{}).adapter_rank;
  if (rank == 0 || !is_layer_matrix(projection.kind)) return product;
  return add_adapter(lowering, name, {input.plain, weight}, product, rank);
}

TensorId add_output_projection(Lowering& lowering, const std::string& name, TensorId input, WeightKind kind,
                               bool bias) {
  const MatmulInput ready = add_matmul_input(lowering, input, kind);
  lowering.builder.start_kernel();
  return add_projection(lowering, name, ready, {kind, lowering.model.hidden, Sharding::columns, bias});
}

TensorId add_collective(Lowering& lowering, std::string name, TensorId input, const Collective& collective,
                        std::optional<Extent> rows) {
  ProgramBuilder& builder = lowering.builder;
  builder.start_kernel();
  const TensorId result = add_result_like(builder, name, input);
  builder[result].sharding = Sharding::replicated;
  if (rows) builder[result].rows = *rows;
  builder.add(Operator{.name = std::move(name),
                       .operation = collective,
                       .operands = {read_of(builder, input), write_of(builder, result)}});
  return result;
}

TensorId add_all_reduce(Lowering& lowering, std::string name, TensorId partial) {
  return add_tensor_collective(lowering, std::move(name), partial, Collective::Kind::all_reduce,
                               lowering.builder[partial].columns);
}

TensorId add_all_gather(Lowering& lowering, std::string name, TensorId part, Count columns) {
  return add_tensor_collective(lowering, std::move(name), part, Collective::Kind::all_gather, columns);
}

Count stream_columns(const Lowering& lowering) {
  return ceil_div(lowering.model.hidden,
                  splits_sequence(lowering) ? attention_ranks(lowering.plan.parallel) : 1);
}

TensorId add_whole_stream(Lowering& lowering, const std::string& name, TensorId stream) {
  if (!splits_sequence(lowering)) return stream;
  return add_all_gather(lowering, name + "_all_gather", stream, lowering.model.hidden);
}

TensorId add_rank_sum(Lowering& lowering, const std::string& name, TensorId partial) {
  if (!splits_sequence(lowering)) return add_all_reduce(lowering, name + "_all_reduce", partial);
  return add_tensor_collective(lowering, name + "_reduce_scatter", partial, Collective::Kind::reduce_scatter,
                               stream_columns(lowering));
}

}  // namespace tierline
