#include "tierline/lower/branches.hpp"

namespace tierline {
namespace {

/// Which of a layer's feed-forward networks a set of matrices belongs to.
struct MlpKinds {
  const char* prefix;
  WeightKind gate;
  WeightKind up;
  WeightKind down;
};
constexpr MlpKinds dense_kinds{"", WeightKind::gate, WeightKind::up, WeightKind::down};
constexpr MlpKinds expert_kinds{"expert_", WeightKind::expert_gate, WeightKind::expert_up,
                                WeightKind::expert_down};
constexpr MlpKinds shared_kinds{"shared_", WeightKind::shared_gate, WeightKind::shared_up,
                                WeightKind::shared_down};

TensorId add_activation(Lowering& lowering, const std::string& name, const std::vector<TensorId>& widened) {
  ProgramBuilder& builder = lowering.builder;
  if (widened.size() == 1) return add_streaming(builder, name, widened, vector_flops::activation);
  if (!trains_eagerly(lowering.plan))
    return add_streaming(builder, name, widened, vector_flops::gated_activation);
  const TensorId gate = add_streaming(builder, name + "_gate", {widened.front()}, vector_flops::activation);
  return add_streaming(builder, name, {gate, widened.back()}, vector_flops::multiply,
                       Derivative::from_others);
}

TensorId add_mlp(Lowering& lowering, const Mlp& mlp, const MlpKinds& kinds, const MatmulInput& input,
                 std::optional<ExpertBank> bank = {}) {
  ProgramBuilder& builder = lowering.builder;
  const std::string prefix = kinds.prefix;
  builder.start_kernel();
  std::vector<TensorId> widened;
  if (mlp.gated)
    widened.push_back(add_projection(lowering, prefix + "gate_proj", input,
                                     {kinds.gate, mlp.width, Sharding::rows, mlp.bias, bank}));
  widened.push_back(add_projection(lowering, prefix + "up_proj", input,
                                   {kinds.up, mlp.width, Sharding::rows, mlp.bias, bank}));
  const TensorId activated = add_activation(lowering, prefix + "activation", widened);
  const MatmulInput ready = add_matmul_input(lowering, activated, kinds.down);

  builder.start_kernel();
  return add_projection(lowering, prefix + "down_proj", ready,
                        {kinds.down, lowering.model.hidden, Sharding::columns, mlp.bias, bank});
}

ExpertBank bank_of(const Lowering& lowering, const Experts& experts) {
  return {experts.count, experts.top_k, lowering.plan.routing, lowering.plan.parallel.expert};
}

/// A copy of each token's row for each of its experts, which their weights' gradients are made from.
MatmulInput add_sorted(ProgramBuilder& builder, const MatmulInput& input, const ExpertBank& bank) {
  const TensorId rows = input.quantized.value_or(input.plain);
  if (builder[rows].rows.axis == Axis::routed) return input;
  const TensorId sorted = add_result_like(builder, "expert_sort", rows);
  builder[sorted].rows = routed_rows(bank);
  builder.start_kernel();
  builder.add(Operator{
      "expert_sort", Streaming{0, Derivative::linear}, {read_of(builder, rows), write_of(builder, sorted)}});
  return {sorted, input.quantized ? std::optional(sorted) : std::nullopt};
}

/// Where ranks serve different sequences, each token goes to its experts and their sum comes back. Otherwise
/// every rank has every token, and the layer's all-reduce adds the experts up.
TensorId add_shared_out_experts(Lowering& lowering, const Experts& experts, const MatmulInput& input,
                                TensorId routes) {
  const Parallelism& parallel = lowering.plan.parallel;
  if (parallel.attention_data == 1) return add_routed_experts(lowering, experts, input, routes);
  const ExpertBank bank = bank_of(lowering, experts);
  const auto exchange = [&](const char* name, Collective::Kind kind, TensorId source, Extent rows) {
    return add_collective(lowering, name, source, {kind, parallel.tensor, bank, Degree::expert}, rows);
  };
  const TensorId pooled =
      exchange("expert_dispatch", Collective::Kind::all_gather, input.quantized.value_or(input.plain),
               lowering.plan.training ? routed_rows(bank) : per_pooled_token);
  const TensorId sums = add_routed_experts(
      lowering, experts, {pooled, input.quantized ? std::optional(pooled) : std::nullopt}, routes);
  return exchange("expert_return", Collective::Kind::reduce_scatter, sums, per_token);
}

}  // namespace

TensorId add_branch(Lowering& lowering, const Mlp& mlp, TensorId input) {
  return add_mlp(lowering, mlp, dense_kinds, add_matmul_input(lowering, input, WeightKind::up));
}

TensorId add_routed_experts(Lowering& lowering, const Experts& experts, const MatmulInput& input,
                            TensorId routes) {
  ProgramBuilder& builder = lowering.builder;

  const ExpertBank bank = bank_of(lowering, experts);
  const TensorId each = add_mlp(lowering, experts.expert, expert_kinds,
                                lowering.plan.training ? add_sorted(builder, input, bank) : input, bank);
  const TensorId sum = add_result_like(builder, "expert_combine", input.plain);
  builder[sum].format = builder[each].format;
  builder.add(
      Operator{.name = "expert_combine",
               .operation = Streaming{vector_flops::weighted_sum, Derivative::from_others},
               .operands = {read_of(builder, each), read_of(builder, routes), write_of(builder, sum)}});
  return sum;
}

TensorId add_branch(Lowering& lowering, const Experts& experts, TensorId input) {
  ProgramBuilder& builder = lowering.builder;
  const MatmulInput stream = add_matmul_input(lowering, input, WeightKind::expert_up);
  builder.start_kernel();
  const Count rows = experts.count + (experts.shared_gate ? 1 : 0);
  const TensorId scores = add_projection(
      lowering, "router", stream, {WeightKind::router, rows, Sharding::replicated, experts.router_bias});
  const TensorId routes = add_streaming(builder, "routes", {scores}, vector_flops::softmax);
  builder[routes].columns = 2 * experts.top_k;  // an index and a weight for each
  builder[routes].format = formats::int32;

  const TensorId routed = add_shared_out_experts(lowering, experts, stream, routes);
  if (!experts.shared) return routed;
  const TensorId shared = add_mlp(lowering, *experts.shared, shared_kinds, stream);
  return add_sum(builder, "shared_combine", routed, shared);
}

}  // namespace tierline
