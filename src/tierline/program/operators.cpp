#include "tierline/program/operators.hpp"

#include <utility>

namespace tierline {

Operand read_of(ProgramBuilder& builder, TensorId tensor, Side side) {
  return {.tensor = tensor, .direction = Direction::read, .rows = builder[tensor].rows, .side = side};
}

Operand write_of(ProgramBuilder& builder, TensorId tensor) {
  return {.tensor = tensor, .direction = Direction::write, .rows = builder[tensor].rows};
}

TensorId add_result_like(ProgramBuilder& builder, std::string name, TensorId like) {
  const Tensor& source = builder[like];
  return builder.add(Tensor{.name = std::move(name),
                            .rows = source.rows,
                            .columns = source.columns,
                            .format = source.format,
                            .role = source.role,
                            .sharding = source.sharding});
}

TensorId add_streaming(ProgramBuilder& builder, std::string name, const std::vector<TensorId>& inputs,
                       Count flops_per_element, Derivative derivative) {
  const TensorId result = add_result_like(builder, name, inputs.front());
  Operator op{.name = std::move(name), .operation = Streaming{flops_per_element, derivative}};
  for (const TensorId input : inputs) op.operands.push_back(read_of(builder, input));
  op.operands.push_back(write_of(builder, result));
  builder.add(std::move(op));
  return result;
}

TensorId add_conversion(ProgramBuilder& builder, std::string name, TensorId input, const Format& format) {
  const TensorId result =
      add_streaming(builder, std::move(name), {input}, vector_flops::convert, Derivative::identity);
  builder[result].format = format;
  return result;
}

TensorId add_sum(ProgramBuilder& builder, std::string name, TensorId first, TensorId second) {
  return add_streaming(builder, std::move(name), {first, second}, vector_flops::add, Derivative::identity);
}

TensorId add_matmul(ProgramBuilder& builder, std::string name, const MatmulInputs& inputs,
                    const Matmul& matmul, const Format& result, const Schedule& schedule) {
  Operand left = read_of(builder, inputs.left, Side::left);
  if (const auto& bank = builder[inputs.right].bank) left.rows = routed_rows(*bank);
  const bool splits_outputs = builder[inputs.right].sharding == Sharding::rows;
  const TensorId product =
      builder.add(Tensor{.name = name,
                         .rows = left.rows,
                         .columns = builder[inputs.right].rows.factor,
                         .format = result,
                         .sharding = splits_outputs ? Sharding::columns : Sharding::replicated});
  Operator op{.name = std::move(name),
              .operation = matmul,
              .operands = {left, read_of(builder, inputs.right, Side::right)},
              .schedule = schedule};
  if (inputs.bias) op.operands.push_back(read_of(builder, *inputs.bias));
  op.operands.push_back(write_of(builder, product));
  builder.add(std::move(op));
  return product;
}

TensorId add_attention(ProgramBuilder& builder, const AttentionInputs& inputs, Attention attention,
                       AttentionKernel kernel, const Schedule& schedule) {
  const Extent context{.axis = Axis::context, .window = attention.window, .reach = attention.reach};
  const Operand queries = read_of(builder, inputs.queries, Side::left);
  const Operand keys{.tensor = inputs.keys, .rows = context, .side = Side::right};
  const Operand values{.tensor = inputs.values.value_or(inputs.keys), .rows = context, .side = Side::right};
  const Operand result = write_of(builder, add_result_like(builder, "attention", inputs.queries));
  const auto add_stage = [&](const char* name, Attention::Stage stage, std::vector<Operand> operands) {
    attention.stage = stage;
    for (const TensorId other : inputs.others) {
      if (stage != Attention::Stage::values) operands.insert(operands.end() - 1, read_of(builder, other));
    }
    builder.start_kernel();
    builder.add(Operator{name, attention, std::move(operands), schedule});
  };

  if (kernel == AttentionKernel::flash) {
    add_stage(
        "attention", Attention::Stage::flash,
        inputs.values ? std::vector{queries, keys, values, result} : std::vector{queries, keys, result});
    return result.tensor;
  }
  const TensorId scores =
      builder.add(Tensor{.name = "attention_scores",
                         .rows = {Axis::scores, attention.heads, attention.window, attention.reach},
                         .format = builder[inputs.queries].format,
                         .role = Role::scores});
  add_stage("attention_scores", Attention::Stage::scores, {queries, keys, write_of(builder, scores)});
  builder.start_kernel();
  TensorId weights =
      add_streaming(builder, "attention_softmax", {scores}, vector_flops::softmax, Derivative::from_result);
  if (const Format narrow = builder[scores].format; inputs.has_fp32_softmax && narrow != formats::fp32) {
    builder[weights].format = formats::fp32;
    weights = add_conversion(builder, "attention_weights", weights, narrow);
  }
  add_stage("attention_values", Attention::Stage::values,
            {read_of(builder, weights, Side::left), values, result});
  return result.tensor;
}

}  // namespace tierline
