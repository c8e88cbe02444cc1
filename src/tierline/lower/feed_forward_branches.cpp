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
  const TensorId activated =
      add_streaming(builder, prefix + "activation", widened,
                    mlp.gated ? vector_flops::gated_activation : vector_flops::activation);
  const MatmulInput ready = add_matmul_input(lowering, activated, kinds.down);

  builder.start_kernel();
  return add_projection(lowering, prefix + "down_proj", ready,
                        {kinds.down, lowering.model.hidden, Sharding::columns, mlp.bias, bank});
}

ExpertBank bank_of(const Lowering& lowering, const Experts& experts) {
  return {experts.count, experts.top_k, lowering.plan.routing, lowering.plan.parallel.expert};
}

/// Where ranks serve different sequences, each token goes to its experts and their sum comes back. Otherwise
/// every rank has every token, and the layer's all-reduce adds the experts up.
TensorId add_shared_out_experts(Lowering& lowering, const Experts& experts, const MatmulInput& input,
                                TensorId routes) {
  const Parallelism& parallel = lowering.plan.parallel;
  if (parallel.attention_data == 1) return add_routed_experts(lowering, experts, input, routes);
  const auto exchange = [&](const char* name, Collective::Kind kind, TensorId rows) {
    return add_collective(lowering, name, rows, {kind, parallel.tensor, bank_of(lowering, experts)});
  };
  const TensorId pooled =
      exchange("expert_dispatch", Collective::Kind::all_gather, input.quantized.value_or(input.plain));
  const TensorId sums = add_routed_experts(
      lowering, experts, {pooled, input.quantized ? std::optional(pooled) : std::nullopt}, routes);
  return exchange("expert_return", Collective::Kind::reduce_scatter, sums);
}

}  // namespace

TensorId add_branch(Lowering& lowering, const Mlp& mlp, TensorId input) {
  return add_mlp(lowering, mlp, dense_kinds, add_matmul_input(lowering, input, WeightKind::up));
}

TensorId add_routed_experts(Lowering& lowering, const Experts& experts, const MatmulInput& input,
                            TensorId routes) {
  ProgramBuilder& builder = lowering.builder;

  const TensorId each = add_mlp(lowering, experts.expert, expert_kinds, input, bank_of(lowering, experts));
  const TensorId sum = add_result_like(builder, "expert_combine", input.plain);
  builder[sum].format = builder[each].format;
  builder.add(
      Operator{.name = "expert_combine",
               .operation = Streaming{vector_flops::weighted_sum},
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
  return add_streaming(builder, "shared_combine", {routed, shared}, vector_flops::add);
}

}  // namespace tierline
