#include "tierline/lower/lowering.hpp"

#include <utility>

namespace tierline {

Sharding split(const Lowering& lowering, Sharding sharding) {
  return lowering.plan.tensor_parallel > 1 ? sharding : Sharding::replicated;
}

TensorId add_plain_weight(Lowering& lowering, std::string name, Count rows, Count columns,
                          Sharding sharding) {
  return lowering.builder.add(Tensor{.name = std::move(name),
                                     .rows = fixed(rows),
                                     .columns = columns,
                                     .format = lowering.plan.numerics.storage.plain,
                                     .role = Role::weights,
                                     .lifetime = Lifetime::model,
                                     .sharding = split(lowering, sharding)});
}

TensorId add_norm(Lowering& lowering, const std::string& name, TensorId input, Count width) {
  const TensorId weight = add_plain_weight(lowering, name + ".weight", 1, width, Sharding::replicated);
  return add_streaming(lowering.builder, name, {input, weight}, vector_flops::rms_norm);
}

TensorId add_matmul_input(Lowering& lowering, TensorId input) {
  const auto& format = lowering.plan.numerics.quantized_inputs;
  if (!format) return input;
  ProgramBuilder& builder = lowering.builder;
  const TensorId quantized =
      add_streaming(builder, builder[input].name + "_quantize", {input}, vector_flops::convert);
  builder[quantized].format = *format;
  return quantized;
}

TensorId add_projection(Lowering& lowering, const std::string& name, TensorId input,
                        const Projection& projection) {
  ProgramBuilder& builder = lowering.builder;
  const Numerics& numerics = lowering.plan.numerics;
  MatmulInputs inputs{.left = input,
                      .right = add_plain_weight(lowering, name + ".weight", projection.outputs,
                                                builder[input].columns, projection.sharding)};
  builder[inputs.right].format = numerics.storage.weights.matrices;
  if (projection.bias) {
    const Sharding sharding =
        projection.sharding == Sharding::rows ? Sharding::columns : Sharding::replicated;
    inputs.bias = add_plain_weight(lowering, name + ".bias", 1, projection.outputs, sharding);
  }
  const Matmul matmul{.precision = numerics.matrices.precision, .converts_right = numerics.matrices.converts};
  return add_matmul(builder, name, inputs, matmul, numerics.storage.plain);
}

TensorId add_all_reduce(Lowering& lowering, std::string name, TensorId partial) {
  const Count ranks = lowering.plan.tensor_parallel;
  if (ranks == 1) return partial;
  ProgramBuilder& builder = lowering.builder;
  builder.start_kernel();
  const TensorId sum = add_result_like(builder, name, partial);
  builder.add(Operator{.name = std::move(name),
                       .operation = Collective{Collective::Kind::all_reduce, ranks},
                       .operands = {read_of(builder, partial), write_of(builder, sum)}});
  return sum;
}

}  // namespace tierline
