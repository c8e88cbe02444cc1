#include "tierline/lower/single_operator.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/lower/branches.hpp"
#include "tierline/lower/layer.hpp"
#include "tierline/lower/sharding.hpp"

namespace tierline {
namespace {

constexpr Format raw_bytes{.name = "bytes", .block_bits = 8};

TensorId add_input(ProgramBuilder& builder, std::string name, const MatrixShape& shape,
                   Role role = Role::activations) {
  return builder.add(Tensor{.name = std::move(name),
                            .rows = fixed(shape.rows),
                            .columns = shape.columns,
                            .format = shape.format,
                            .role = role,
                            .lifetime = role == Role::weights ? Lifetime::model : Lifetime::step});
}

std::vector<TensorId> add_inputs(ProgramBuilder& builder, Count count, const MatrixShape& shape) {
  std::vector<TensorId> inputs;
  for (Count i = 1; i <= count; ++i) inputs.push_back(add_input(builder, fmt::format("input_{}", i), shape));
  return inputs;
}

SingleOperator finish(ProgramBuilder& builder, TensorId result, Step step = {}) {
  builder[result].lifetime = Lifetime::step;
  return {std::move(builder).finish(), std::move(step)};
}

void validate(const AttentionShape& shape) {
  if (shape.heads % shape.kv_heads != 0) {
    throw InputError(
        fmt::format("--heads {} is not a multiple of --kv-heads {}", shape.heads, shape.kv_heads),
        "give each KV head the same number of query heads");
  }
  if (shape.mask == Mask::causal && shape.queries > shape.context) {
    throw InputError(fmt::format("--queries {} is more than --context {}", shape.queries, shape.context),
                     "the context includes the queries; for cross-attention add --mask none");
  }
  if (shape.mask == Mask::none && shape.window != no_window) {
    throw InputError("--window needs a causal mask", "remove --window or --mask none");
  }
}

}  // namespace

SingleOperator lower_gemm(const GemmShape& shape, const Numerics& numerics, const Schedule& schedule) {
  const Storage& storage = numerics.storage;
  ProgramBuilder builder(Fusion::full);
  const MatmulInputs inputs{
      .left = add_input(builder, "input", {shape.m, shape.k, storage.plain}),
      .right = add_input(builder, "weight", {shape.n, shape.k, storage.matrices.format}, Role::weights)};
  const Matmul matmul{.precision = numerics.matrices.precision,
                      .converts_left = numerics.matrices.inputs.has_value(),
                      .converts_right = numerics.matrices.converts};
  return finish(builder, add_matmul(builder, "gemm", inputs, matmul, storage.plain, schedule));
}

SingleOperator lower_attention(const AttentionShape& shape, const Numerics& numerics, AttentionKernel kernel,
                               const Schedule& schedule) {
  validate(shape);
  ProgramBuilder builder(Fusion::full);
  const auto add_heads = [&](const char* name, Extent rows, Count heads, const Format& format, Role role) {
    const TensorId id = add_input(builder, name, {1, heads * shape.head_dim, format}, role);
    builder[id].rows = rows;
    return id;
  };
  const Extent context{.axis = Axis::context, .window = shape.window};
  const AttentionInputs inputs{
      add_heads("queries", per_token, shape.heads, numerics.storage.plain, Role::activations),
      add_heads("keys", context, shape.kv_heads, numerics.storage.kv, Role::kv_cache),
      add_heads("values", context, shape.kv_heads, numerics.storage.kv, Role::kv_cache)};
  const Attention attention{.heads = shape.heads,
                            .kv_heads = shape.kv_heads,
                            .head_dim = shape.head_dim,
                            .window = shape.window,
                            .mask = shape.mask,
                            .precision = numerics.attention.precision,
                            .converts_cache = numerics.attention.converts};
  // Without a mask only the sum of new and cached tokens counts, so the second may be negative.
  Step step{{{shape.batch, shape.queries, shape.context - shape.queries}}};
  return finish(builder, add_attention(builder, inputs, attention, kernel, schedule), std::move(step));
}

SingleOperator lower_moe(const MoeShape& shape, const Plan& plan) {
  if (shape.top_k > shape.experts) {
    throw InputError(fmt::format("--top-k {} is more than --experts {}", shape.top_k, shape.experts),
                     "lower --top-k");
  }
  const Layer layer{Absent{}, Experts{shape.experts, shape.top_k, {.width = shape.intermediate}}};
  const Model model{.name = "this layer", .hidden = shape.hidden, .groups = {{layer, {0}}}};
  // Here --tp counts the ranks of one expert.
  require_splittable(model, {.tensor = expert_ranks(plan.parallel)});
  if (plan.parallel.expert > shape.experts)
    throw InputError(fmt::format("--ep {} is more than --experts {}", plan.parallel.expert, shape.experts),
                     "lower --ep");
  Lowering lowering{model, plan};
  ProgramBuilder& builder = lowering.builder;
  const MatmulInput input = add_matmul_input(lowering, add_stream_input(lowering), WeightKind::expert_up);
  const TensorId routes = add_input(builder, "routes", {shape.tokens, 2 * shape.top_k, formats::int32});
  const Experts experts = std::get<Experts>(shard(layer, plan.parallel).feed_forward);
  return finish(builder, add_routed_experts(lowering, experts, input, routes), prefill_step(1, shape.tokens));
}

SingleOperator lower_collective(const Collective& collective, Bytes buffer) {
  using enum Collective::Kind;

  const Count part = ceil_div(buffer.value, collective.ranks);
  ProgramBuilder builder(Fusion::full);
  const TensorId input =
      add_input(builder, "input", {1, collective.kind == all_gather ? part : buffer.value, raw_bytes});
  const std::string name(name_of(collective.kind));
  const TensorId result = add_result_like(builder, name, input);
  builder[result].columns = collective.kind == reduce_scatter ? part : buffer.value;
  builder.add(Operator{name, collective, {read_of(builder, input), write_of(builder, result)}});
  return finish(builder, result);
}

SingleOperator lower_elementwise(const MatrixShape& shape, const ElementwiseChain& chain) {
  ProgramBuilder builder(chain.fusion);
  std::vector<TensorId> inputs = add_inputs(builder, chain.inputs, shape);
  for (Count i = 1; i <= chain.length; ++i) {
    const Count flops = std::max<Count>(std::ssize(inputs) - 1, 1);
    inputs = {add_streaming(builder, fmt::format("elementwise_{}", i), inputs, flops)};
  }
  return finish(builder, inputs.front());
}

SingleOperator lower_pass(std::span<const Bytes> inputs, Bytes result) {
  ProgramBuilder builder(Fusion::full);
  Operator op{"pass", Streaming{}};
  for (const Bytes size : inputs)
    op.operands.push_back(read_of(builder, add_input(builder, "input", {1, size.value, raw_bytes})));
  const TensorId output = add_input(builder, "result", {1, result.value, raw_bytes});
  op.operands.push_back(write_of(builder, output));
  builder.add(std::move(op));
  return finish(builder, output);
}

SingleOperator lower_pair(const MatrixShape& shape, const OperatorPair& pair, Fusion fusion) {
  ProgramBuilder builder(fusion);
  std::vector<TensorId> inputs = add_inputs(builder, pair.first_inputs, shape);
  inputs = {add_streaming(builder, "first", inputs, pair.first_flops)};
  if (pair.keeps_first) builder[inputs.front()].lifetime = Lifetime::step;
  if (pair.second_has_operand) inputs.push_back(add_input(builder, "operand", shape));
  return finish(builder, add_streaming(builder, "second", inputs, pair.second_flops));
}

SingleOperator lower_gather(const MatrixShape& shape, Bytes granule) {
  ProgramBuilder builder(Fusion::full);
  const Count fetched = std::min(shape.columns, granule.value / stored_size(shape.format, 1, 1).value);
  const TensorId result =
      add_streaming(builder, "gather", {add_input(builder, "input", {shape.rows, fetched, shape.format})}, 0);
  builder[result].columns = 1;
  return finish(builder, result);
}

SingleOperator lower_norm(const MatrixShape& shape) {
  ProgramBuilder builder(Fusion::full);
  const TensorId input = add_input(builder, "input", shape);
  const TensorId weight = add_input(builder, "weight", {1, shape.columns, shape.format}, Role::weights);
  return finish(builder, add_streaming(builder, "norm", {input, weight}, vector_flops::rms_norm));
}

SingleOperator lower_softmax(const MatrixShape& shape) {
  ProgramBuilder builder(Fusion::full);
  const TensorId input = add_input(builder, "input", shape);
  return finish(builder, add_streaming(builder, "softmax", {input}, vector_flops::softmax));
}

SingleOperator lower_transpose(const MatrixShape& shape, const Schedule& schedule) {
  ProgramBuilder builder(Fusion::full);
  const TensorId input = add_input(builder, "input", shape);
  const TensorId result = add_result_like(builder, "transpose", input);
  builder[result].layout = Layout::column_major;
  builder.add(
      Operator{"transpose", Transpose{}, {read_of(builder, input), write_of(builder, result)}, schedule});
  return finish(builder, result);
}

}  // namespace tierline
