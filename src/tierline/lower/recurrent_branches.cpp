#include <utility>

#include "tierline/lower/branches.hpp"

namespace tierline {
namespace {

// Operations for each element of the state and each token.
constexpr Count selective_scan_flops = 6;  ///< a decay with its exponential, an update and a readout
constexpr Count state_space_flops = 4;     ///< an outer product in, a product out
constexpr Count delta_rule_flops = 6;      ///< as much again as a readout, for the correction

/// What a sequence carries from step to step, whatever its length.
struct State {
  std::string name;
  Count elements = 0;
  Format format;
  Count flops_per_element = 0;
  bool is_matrix_work = false;
};

/// An operator that reads and rewrites `state`, and makes `columns` outputs for each token.
TensorId add_recurrence(Lowering& lowering, const State& state, const std::vector<TensorId>& inputs,
                        Count columns) {
  ProgramBuilder& builder = lowering.builder;
  const TensorId held = builder.add(Tensor{.name = state.name + "_state",
                                           .rows = {Axis::sequences},
                                           .columns = state.elements,
                                           .format = state.format,
                                           .role = Role::state,
                                           .lifetime = Lifetime::request,
                                           .sharding = split(lowering, Sharding::columns)});
  const TensorId result = add_result_like(builder, state.name, inputs.front());
  builder[result].columns = columns;
  Recurrence recurrence{.flops_per_token = checked_multiply(state.elements, state.flops_per_element)};
  if (state.is_matrix_work) recurrence.precision = lowering.plan.numerics.plain.precision;
  Operator op{.name = state.name, .operation = recurrence};
  for (const TensorId input : inputs) op.operands.push_back(read_of(builder, input));
  op.operands.insert(
      op.operands.end(),
      {{held, Direction::read, {Axis::resumed}}, write_of(builder, held), write_of(builder, result)});
  builder.start_kernel();
  builder.add(std::move(op));
  return result;
}

/// A causal convolution of each channel by itself, which remembers its last kernel - 1 inputs.
TensorId add_convolution(Lowering& lowering, TensorId input, Count kernel, bool bias) {
  const Count channels = lowering.builder[input].columns;
  std::vector<TensorId> inputs{input,
                               add_weight(lowering, "convolution.weight",
                                          {.rows = channels, .columns = kernel, .sharding = Sharding::rows})};
  if (bias) inputs.push_back(add_vector(lowering, "convolution.bias", channels, Sharding::columns));
  const Storage& storage = lowering.plan.numerics.storage;
  return add_recurrence(lowering,
                        {"convolution", channels * (kernel - 1), storage.state.value_or(storage.plain), 2},
                        inputs, channels);
}

State scan_state(const Lowering& lowering, Count rows, Count columns, Count flops, bool is_matrix_work) {
  const Storage& storage = lowering.plan.numerics.storage;
  return {"scan", checked_multiply(rows, columns),
          storage.state.value_or(lowering.model.state_dtype.value_or(storage.plain)), flops, is_matrix_work};
}

/// One learned number for each head or channel, under each of `names`.
void add_vectors(Lowering& lowering, std::vector<TensorId>& inputs, std::initializer_list<const char*> names,
                 Count elements) {
  for (const char* name : names) inputs.push_back(add_vector(lowering, name, elements, Sharding::columns));
}

TensorId add_gated_norm(Lowering& lowering, TensorId input, TensorId gate, Count width, Sharding sharding) {
  return add_streaming(lowering.builder, "gated_norm",
                       {input, gate, add_vector(lowering, "gated_norm.weight", width, sharding)},
                       vector_flops::rms_norm + vector_flops::gated_activation);
}

}  // namespace

// Checkpoints join the projections of the stream into one or two matrices. Here each result has its own.

TensorId add_branch(Lowering& lowering, const MambaMixer& mixer, TensorId input) {
  ProgramBuilder& builder = lowering.builder;
  const MatmulInput stream = add_matmul_input(lowering, input, WeightKind::state_in);
  builder.start_kernel();
  const Projection widen{.kind = WeightKind::state_in, .outputs = mixer.width, .bias = mixer.bias};
  const TensorId channels = add_projection(lowering, "in_proj", stream, widen);
  const TensorId gate = add_further_rows(lowering, "in_gate_proj", stream, widen);
  const TensorId mixed = add_convolution(lowering, channels, mixer.kernel, mixer.convolution_bias);

  builder.start_kernel();
  const Count rate_count = mixer.step_rank + (2 * mixer.state);
  TensorId rates =
      add_projection(lowering, "x_proj", {mixed}, {WeightKind::state_rates, rate_count, Sharding::columns});
  rates = add_all_reduce(lowering, "rates_all_reduce", rates);
  if (mixer.rate_norms) rates = add_norm(lowering, "rates_norm", rates, rate_count);
  const TensorId low_rank_step = add_streaming(builder, "step_slice", {rates}, 0);
  builder[low_rank_step].columns = mixer.step_rank;

  builder.start_kernel();
  const TensorId step =
      add_projection(lowering, "dt_proj", {low_rank_step},
                     {.kind = WeightKind::state_step, .outputs = mixer.width, .bias = true});
  std::vector<TensorId> inputs{
      mixed, step, rates, gate,
      add_weight(lowering, "A_log",
                 {.rows = mixer.width, .columns = mixer.state, .sharding = Sharding::rows})};
  add_vectors(lowering, inputs, {"D"}, mixer.width);
  const TensorId scanned =
      add_recurrence(lowering, scan_state(lowering, mixer.width, mixer.state, selective_scan_flops, false),
                     inputs, mixer.width);
  return add_output_projection(lowering, "out_proj", scanned, WeightKind::state_out, mixer.bias);
}

TensorId add_branch(Lowering& lowering, const Mamba2Mixer& mixer, TensorId input) {
  const MatmulInput stream = add_matmul_input(lowering, input, WeightKind::state_in);
  lowering.builder.start_kernel();
  const auto rows = [&](Count outputs) {
    return Projection{.kind = WeightKind::state_in, .outputs = outputs, .bias = mixer.bias};
  };
  const Count width = mixer.heads * mixer.head_dim;
  const TensorId channels = add_projection(lowering, "in_proj", stream, rows(convolved_channels(mixer)));
  const TensorId gate = add_further_rows(lowering, "in_gate_proj", stream, rows(width));
  const TensorId step = add_further_rows(lowering, "dt_proj", stream, rows(mixer.heads));

  std::vector<TensorId> inputs{add_convolution(lowering, channels, mixer.kernel, mixer.convolution_bias),
                               step};
  add_vectors(lowering, inputs, {"dt_bias", "A_log", "D"}, mixer.heads);
  const TensorId scanned = add_recurrence(
      lowering, scan_state(lowering, width, mixer.state, state_space_flops, true), inputs, width);
  const TensorId normed = add_gated_norm(lowering, scanned, gate, width, Sharding::columns);
  return add_output_projection(lowering, "out_proj", normed, WeightKind::state_out, mixer.bias);
}

TensorId add_branch(Lowering& lowering, const DeltaMixer& mixer, TensorId input) {
  const MatmulInput stream = add_matmul_input(lowering, input, WeightKind::state_in);
  lowering.builder.start_kernel();
  const Count width = mixer.value_heads * mixer.value_dim;
  const TensorId channels =
      add_projection(lowering, "in_proj", stream, {WeightKind::state_in, convolved_channels(mixer)});
  const TensorId gate = add_projection(lowering, "in_gate_proj", stream, {WeightKind::state_gate, width});
  const TensorId rates =
      add_projection(lowering, "in_rates_proj", stream, {WeightKind::state_rates, 2 * mixer.value_heads});

  std::vector<TensorId> inputs{add_convolution(lowering, channels, mixer.kernel, false), rates};
  add_vectors(lowering, inputs, {"dt_bias", "A_log"}, mixer.value_heads);
  const TensorId scanned = add_recurrence(
      lowering, scan_state(lowering, width, mixer.key_dim, delta_rule_flops, true), inputs, width);
  const TensorId normed = add_gated_norm(lowering, scanned, gate, mixer.value_dim, Sharding::replicated);
  return add_output_projection(lowering, "out_proj", normed, WeightKind::state_out, false);
}

}  // namespace tierline
