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
  return add_streaming(lowering.builder, name, inputs, vector_flops::rms_norm);
}

MatmulInput add_matmul_input(Lowering& lowering, TensorId input, WeightKind reader) {
  ProgramBuilder& builder = lowering.builder;
  const WeightSite site = site_of(lowering, reader, builder[input].columns, builder[input].sharding);
  const auto format = arithmetic_for(encoding_at(lowering, site), lowering.plan.numerics.engines).inputs;
  if (!format) return {input};
  const TensorId quantized =
      add_streaming(builder, builder[input].name + "_quantize", {input}, vector_flops::convert);
  builder[quantized].format = *format;
  return {input, quantized};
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
  return add_matmul(builder, name, inputs, matmul, numerics.storage.plain);
}

TensorId add_output_projection(Lowering& lowering, const std::string& name, TensorId input, WeightKind kind,
                               bool bias) {
  const MatmulInput ready = add_matmul_input(lowering, input, kind);
  lowering.builder.start_kernel();
  return add_projection(lowering, name, ready, {kind, lowering.model.hidden, Sharding::columns, bias});
}

TensorId add_collective(Lowering& lowering, std::string name, TensorId input, const Collective& collective) {
  ProgramBuilder& builder = lowering.builder;
  builder.start_kernel();
  const TensorId result = add_result_like(builder, name, input);
  builder[result].sharding = Sharding::replicated;
  if (collective.routed)
    builder[result].rows = collective.kind == Collective::Kind::all_gather ? per_pooled_token : per_token;
  builder.add(Operator{.name = std::move(name),
                       .operation = collective,
                       .operands = {read_of(builder, input), write_of(builder, result)}});
  return result;
}

TensorId add_all_reduce(Lowering& lowering, std::string name, TensorId partial) {
  const Count ranks = attention_ranks(lowering.plan.parallel);
  if (ranks == 1) return partial;
  return add_collective(lowering, std::move(name), partial, {Collective::Kind::all_reduce, ranks});
}

TensorId add_all_gather(Lowering& lowering, std::string name, TensorId part, Count columns) {
  const Count ranks = attention_ranks(lowering.plan.parallel);
  if (ranks == 1) return part;
  const TensorId whole =
      add_collective(lowering, std::move(name), part, {Collective::Kind::all_gather, ranks});
  lowering.builder[whole].columns = columns;
  return whole;
}

}  // namespace tierline
