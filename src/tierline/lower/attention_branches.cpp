#include "tierline/lower/branches.hpp"

namespace tierline {
namespace {

/// Training attends to the new tokens alone, those of the other context-parallel ranks included. Their keys
/// arrive while those before are used.
TensorId add_whole_context(Lowering& lowering, const ForTraining& training, TensorId entries) {
  const Count ranks = training.context_ranks;
  if (ranks == 1) return entries;
  return add_collective(lowering, lowering.builder[entries].name + "_all_gather", entries,
                        {.kind = Collective::Kind::all_gather,
                         .ranks = ranks,
                         .degree = Degree::context,
                         .stride = attention_ranks(lowering.plan.parallel),
                         .stalls = false},
                        Extent{Axis::tokens, ranks});
}

/// Appends `entries` to a cache of their own, which it returns.
TensorId add_cache(Lowering& lowering, const std::string& name, TensorId entries, Count window = no_window) {
  if (const auto& training = lowering.plan.training) return add_whole_context(lowering, *training, entries);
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

TensorId add_rope(ProgramBuilder& builder, std::string name, TensorId heads, Count flops) {
  return add_streaming(builder, std::move(name), {heads}, flops, Derivative::linear);
}

/// Copies `inputs` into one wider tensor.
TensorId add_widened(ProgramBuilder& builder, std::string name, const std::vector<TensorId>& inputs,
                     Count columns) {
  const TensorId wide = add_streaming(builder, std::move(name), inputs, 0, Derivative::linear);
  builder[wide].columns = columns;
  return wide;
}

Attention with_arithmetic(Attention attention, const Arithmetic& arithmetic) {
  attention.precision = arithmetic.precision;
  attention.converts_cache = arithmetic.converts;
  return attention;
}

/// Scores every earlier token with a few small heads, and keeps the indices of the best. Each rank does all
/// of it.
TensorId add_indexer(Lowering& lowering, const Indexer& indexer, const MatmulInput& stream,
                     const MatmulInput& query_latent) {
  ProgramBuilder& builder = lowering.builder;
  const auto project = [&](const char* name, const MatmulInput& input, WeightKind kind, Count outputs) {
    return add_projection(lowering, name, input, {kind, outputs, Sharding::replicated});
  };
  builder.start_kernel();
  const TensorId queries =
      project("indexer_q_proj", query_latent, WeightKind::indexer_q, indexer.heads * indexer.head_dim);
  const TensorId head_weights =
      project("indexer_weights_proj", stream, WeightKind::indexer_weights, indexer.heads);
  const TensorId keys = project("indexer_k_proj", stream, WeightKind::indexer_k, indexer.head_dim);

  builder.start_kernel();
  const TensorId normed =
      add_streaming(builder, "indexer_k_norm",
                    {keys, add_vector(lowering, "indexer_k_norm.weight", indexer.head_dim),
                     add_vector(lowering, "indexer_k_norm.bias", indexer.head_dim)},
                    vector_flops::rms_norm + vector_flops::rope);
  const Numerics& numerics = lowering.plan.numerics;
  const Encoding stored = index_cache_encoding(numerics.storage);
  const TensorId cache = add_cache(lowering, "indexer_cache", normed);
  builder[cache].format = stored.format;
  builder[cache].role = Role::index_cache;

  builder.start_kernel();
  const TensorId chosen = builder.add(
      Tensor{.name = "indexer", .rows = per_token, .columns = indexer.top_k, .format = formats::int32});
  const Attention scoring{
      .heads = indexer.heads, .head_dim = indexer.head_dim, .stage = Attention::Stage::select};
  builder.add(Operator{"indexer",
                       with_arithmetic(scoring, arithmetic_for(stored, numerics.engines)),
                       {read_of(builder, queries, Side::left),
                        {cache, Direction::read, {Axis::context}, Side::right},
                        read_of(builder, head_weights),
                        write_of(builder, chosen)},
                       attention_schedule});
  return chosen;
}

}  // namespace

TensorId add_branch(Lowering& lowering, const AttentionMixer& mixer, TensorId input) {
  ProgramBuilder& builder = lowering.builder;
  const MatmulInput stream = add_matmul_input(lowering, input, WeightKind::q);
  builder.start_kernel();
  const auto project = [&](const char* name, WeightKind kind, Count heads) {
    return add_projection(lowering, name, stream,
                          {.kind = kind, .outputs = heads * mixer.head_dim, .bias = mixer.qkv_bias});
  };
  TensorId queries = project("q_proj", WeightKind::q, mixer.heads);
  const TensorId gate =
      mixer.gated
          ? add_further_rows(lowering, "q_gate_proj", stream,
                             {WeightKind::q, mixer.heads * mixer.head_dim, Sharding::rows, mixer.qkv_bias})
          : queries;
  TensorId keys = project("k_proj", WeightKind::k, mixer.kv_heads);
  TensorId values = project("v_proj", WeightKind::v, mixer.kv_heads);

  builder.start_kernel();
  const auto prepare = [&](const std::string& name, TensorId heads) {
    if (mixer.qk_norm != QkNorm::none) {
      heads = add_norm(lowering, name + "_norm", heads,
                       mixer.qk_norm == QkNorm::per_head ? mixer.head_dim : builder[heads].columns);
    }
    return mixer.rotary ? add_rope(builder, name + "_rope", heads, vector_flops::rope) : heads;
  };
  queries = prepare("q", queries);
  keys = prepare("k", keys);
  // Batched products want a key and a value for each query head.
  const bool repeats_heads = lowering.plan.training && lowering.plan.attention == AttentionKernel::naive &&
                             mixer.kv_heads < mixer.heads;
  if (repeats_heads) {
    keys = add_widened(builder, "k_repeat", {keys}, mixer.heads * mixer.head_dim);
    values = add_widened(builder, "v_repeat", {values}, mixer.heads * mixer.head_dim);
  }
  const Count window = mixer.window.value_or(no_window);
  const std::string prefix = mixer.window ? "window_" : "";
  AttentionInputs inputs{queries, add_cache(lowering, prefix + "k_cache", keys, window),
                         add_cache(lowering, prefix + "v_cache", values, window)};
  inputs.has_fp32_softmax = trains_eagerly(lowering.plan);
  if (mixer.sinks) inputs.others.push_back(add_vector(lowering, "sinks", mixer.heads, Sharding::columns));

  const Attention attention{.heads = mixer.heads,
                            .kv_heads = repeats_heads ? mixer.heads : mixer.kv_heads,
                            .head_dim = mixer.head_dim,
                            .window = window,
                            .reach = mixer.chunked ? Reach::chunked : Reach::sliding};
  TensorId mixed = add_attention(
      builder, inputs, with_arithmetic(attention, lowering.plan.numerics.attention), lowering.plan.attention);
  if (mixer.gated)
    mixed = add_streaming(builder, "attention_gate", {mixed, gate}, vector_flops::gated_activation);
  return add_output_projection(lowering, "o_proj", mixed, WeightKind::o, mixer.output_bias);
}

// Decode folds kv_b_proj into the queries and results, and attends to the latents as they are cached. Prefill
// expands the latents instead. Either way that matrix meets each new token once, so one operator stands for
// both.
TensorId add_branch(Lowering& lowering, const LatentMixer& mixer, TensorId input) {
  ProgramBuilder& builder = lowering.builder;
  const MatmulInput stream = add_matmul_input(lowering, input, WeightKind::kv_down);
  builder.start_kernel();
  const Count entry = mixer.latent + mixer.rotary_dim;
  const TensorId compressed = add_projection(lowering, "kv_a_proj", stream,
                                             {WeightKind::kv_down, entry, Sharding::replicated, mixer.bias});
  MatmulInput query_source = stream;
  if (mixer.query_rank) {
    const TensorId low_rank =
        add_projection(lowering, "q_a_proj", stream,
                       {WeightKind::q_down, *mixer.query_rank, Sharding::replicated, mixer.bias});
    builder.start_kernel();
    query_source = add_matmul_input(lowering, add_norm(lowering, "q_a_norm", low_rank, *mixer.query_rank),
                                    WeightKind::q_up);
  } else {
    builder.start_kernel();
  }
  const bool trains = lowering.plan.training.has_value();
  const TensorId rotated = add_rope(builder, "k_rope", compressed, vector_flops::partial_rope);
  const TensorId cache = trains ? rotated : add_cache(lowering, "latent_cache", rotated);
  const TensorId latent = add_norm(lowering, "kv_a_norm", compressed, mixer.latent);
  builder[latent].columns = mixer.latent;
  const MatmulInput latent_input = add_matmul_input(lowering, latent, WeightKind::kv_up);

  builder.start_kernel();
  const Count key_dim = mixer.plain_dim + mixer.rotary_dim;
  const TensorId queries =
      add_projection(lowering, mixer.query_rank ? "q_b_proj" : "q_proj", query_source,
                     {mixer.query_rank ? WeightKind::q_up : WeightKind::q, mixer.heads * key_dim});
  AttentionInputs inputs{.queries = add_rope(builder, "q_rope", queries, vector_flops::partial_rope),
                         .keys = cache,
                         .has_fp32_softmax = trains_eagerly(lowering.plan)};
  builder.start_kernel();
  inputs.others = {add_projection(lowering, "kv_b_proj", latent_input,
                                  {WeightKind::kv_up, mixer.heads * (mixer.plain_dim + mixer.value_dim)})};

  Attention attention{.heads = mixer.heads,
                      .head_dim = entry,
                      .latent = LatentForm{.latent = mixer.latent,
                                           .key_dim = key_dim,
                                           .value_dim = mixer.value_dim,
                                           .expanded = mixer.plain_dim + mixer.value_dim}};
  const Count expanded = mixer.heads * (key_dim + mixer.value_dim);
  if (trains) {
    inputs.keys = add_cache(lowering, "kv_heads",
                            add_widened(builder, "kv_heads", {inputs.others.front(), rotated}, expanded));
    inputs.others.clear();
  }
  if (trains || mixer.expanded_cache || lowering.plan.expands_latents) {
    builder[inputs.keys].columns = expanded;
    builder[inputs.keys].sharding = split(lowering, Sharding::columns);

    attention = {.heads = mixer.heads, .kv_heads = mixer.heads, .head_dim = (key_dim + mixer.value_dim) / 2};
  }
  if (mixer.indexer) {
    inputs.others.push_back(add_indexer(lowering, *mixer.indexer, stream, query_source));
    attention.window = mixer.indexer->top_k;
    attention.reach = Reach::chosen;
  }
  const TensorId mixed = add_attention(
      builder, inputs, with_arithmetic(attention, lowering.plan.numerics.attention), lowering.plan.attention);
  builder[mixed].columns = mixer.heads * mixer.value_dim;
  return add_output_projection(lowering, "o_proj", mixed, WeightKind::o, mixer.bias);
}

}  // namespace tierline
