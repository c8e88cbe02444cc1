#include "tierline/lower/layer.hpp"

#include "tierline/lower/sharding.hpp"

namespace tierline {
namespace {

/// Appends `entries` to a cache of their own, which it returns.
TensorId add_cache(Lowering& lowering, const std::string& name, TensorId entries, Count window) {
  ProgramBuilder& builder = lowering.builder;
  const TensorId cache = builder.add(Tensor{.name = name,
                                            .rows = {.axis = Axis::retained, .window = window},
                                            .columns = builder[entries].columns,
                                            .format = lowering.plan.numerics.storage.kv,
                                            .role = Role::kv_cache,
                                            .lifetime = Lifetime::request,
                                            .sharding = builder[entries].sharding});
  const bool converts = builder[cache].format != builder[entries].format;
  builder.add(Operator{.name = "cache_append",
                       .operation = Streaming{converts ? vector_flops::convert : 0},
                       .operands = {read_of(builder, entries), {cache, Direction::write, per_token}}});
  return cache;
}

// A branch takes the normalized stream, and returns this rank's share of what is added to the stream.

TensorId add_branch(Lowering& lowering, const AttentionMixer& mixer, TensorId input, Count hidden) {
  ProgramBuilder& builder = lowering.builder;
  builder.start_kernel();
  const auto project = [&](const char* name, Count heads) {
    return add_projection(lowering, name, input, {.outputs = heads * mixer.head_dim, .bias = mixer.qkv_bias});
  };
  TensorId queries = project("q_proj", mixer.heads);
  TensorId keys = project("k_proj", mixer.kv_heads);
  const TensorId values = project("v_proj", mixer.kv_heads);

  builder.start_kernel();
  if (mixer.qk_norm) {
    queries = add_norm(lowering, "q_norm", queries, mixer.head_dim);
    keys = add_norm(lowering, "k_norm", keys, mixer.head_dim);
  }
  queries = add_streaming(builder, "q_rope", {queries}, vector_flops::rope);
  keys = add_streaming(builder, "k_rope", {keys}, vector_flops::rope);
  const Count window = mixer.window.value_or(no_window);
  const std::string prefix = mixer.window ? "window_" : "";
  const AttentionInputs inputs{queries, add_cache(lowering, prefix + "k_cache", keys, window),
                               add_cache(lowering, prefix + "v_cache", values, window)};

  const Arithmetic& arithmetic = lowering.plan.numerics.attention;
  const Attention attention{.heads = mixer.heads,
                            .kv_heads = mixer.kv_heads,
                            .head_dim = mixer.head_dim,
                            .window = window,
                            .precision = arithmetic.precision,
                            .converts_cache = arithmetic.converts};
  const TensorId mixed =
      add_matmul_input(lowering, add_attention(builder, inputs, attention, lowering.plan.attention));

  builder.start_kernel();
  return add_projection(lowering, "o_proj", mixed, {hidden, Sharding::columns, mixer.output_bias});
}

TensorId add_branch(Lowering& lowering, const GatedMlp& mlp, TensorId input, Count hidden) {
  ProgramBuilder& builder = lowering.builder;
  builder.start_kernel();
  const TensorId gate =
      add_projection(lowering, "gate_proj", input, {.outputs = mlp.width, .bias = mlp.bias});
  const TensorId up = add_projection(lowering, "up_proj", input, {.outputs = mlp.width, .bias = mlp.bias});
  const TensorId gated = add_matmul_input(
      lowering, add_streaming(builder, "activation", {gate, up}, vector_flops::gated_activation));

  builder.start_kernel();
  return add_projection(lowering, "down_proj", gated, {hidden, Sharding::columns, mlp.bias});
}

/// stream + branch(norm(stream)), summed over the ranks. The addition ends the branch's last kernel.
template <class Branch>
TensorId add_residual_branch(Lowering& lowering, const std::string& name, const Branch& branch,
                             TensorId stream) {
  ProgramBuilder& builder = lowering.builder;
  const Count hidden = builder[stream].columns;
  builder.start_kernel();
  const TensorId input = add_matmul_input(lowering, add_norm(lowering, name + "_norm", stream, hidden));
  const TensorId partial = std::visit(
      [&](const auto& whole) {
        return add_branch(lowering, shard(whole, lowering.plan.tensor_parallel), input, hidden);
      },
      branch);
  const TensorId update = add_all_reduce(lowering, name + "_all_reduce", partial);
  return add_streaming(builder, name + "_residual", {stream, update}, vector_flops::add);
}

}  // namespace

TensorId add_layers(Lowering& lowering, const LayerGroup& group, TensorId input) {
  lowering.builder.start_block({.repeats = std::ssize(group.layers), .is_layer = true});
  const TensorId mixed = add_residual_branch(lowering, "attention", group.mixer, input);
  return add_residual_branch(lowering, "mlp", group.feed_forward, mixed);
}

}  // namespace tierline
