// A layer is what its tensors say. Keys give only what shapes cannot, such as how a width divides into heads.
#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/model/gguf_reader.hpp"

namespace tierline {
namespace gguf_layers {
namespace {

using Kind = WeightKind;

Count columns_of(const GgufReader& in, const std::string& name) {
  return in.tensor(name + ".weight").shape[0];
}
Count rows_of(const GgufReader& in, const std::string& name) { return in.tensor(name + ".weight").shape[1]; }

/// `whole` / `parts`, which must leave nothing over.
Count share_of(const GgufReader& in, Count whole, Count parts, std::string_view key) {
  if (whole % parts == 0) return whole / parts;
  throw InputError(
      fmt::format("{} is {} in layer {}, which does not divide {}", key, parts, in.layer(), whole),
      damaged_gguf);
}

std::optional<Count> read_window(const GgufReader& in) {
  const GgufArchitecture& architecture = in.architecture();
  const Count window = in.find_count("attention.sliding_window").value_or(architecture.default_window);
  if (window == 0) return std::nullopt;
  const std::string_view key = "attention.sliding_window_pattern";
  const Count pattern = in.find_count(key).value_or(architecture.window_period);
  const bool windowed = in.is_array(key) ? pattern != 0 : pattern == 0 || (in.layer() + 1) % pattern != 0;
  return windowed ? std::optional(window) : std::nullopt;
}

bool is_rotary(const GgufReader& in, bool windowed) {
  const GgufRotary rotary = in.architecture().rotary;
  // Llama 4 without chunks writes a window of 0, and has positions throughout.
  return rotary == GgufRotary::all || (rotary == GgufRotary::windowed_layers &&
                                       (windowed || in.find_count("attention.sliding_window") == 0));
}

AttentionMixer read_attention(GgufReader& in, Count hidden) {
  AttentionMixer mixer{.heads = in.count("attention.head_count", limits::devices), .window = read_window(in)};
  mixer.kv_heads =
      in.find_count("attention.head_count_kv") ? in.count("attention.head_count_kv") : mixer.heads;
  share_of(in, mixer.heads, mixer.kv_heads, "attention.head_count_kv");
  const Count width = columns_of(in, "attn_output");
  mixer.head_dim = share_of(in, width, mixer.heads, "attention.head_count");
  mixer.chunked = mixer.window && in.architecture().chunked;
  mixer.rotary = is_rotary(in, mixer.window.has_value());
  mixer.gated = in.architecture().recurrence == GgufRecurrence::delta;

  const Count queries = mixer.gated ? 2 * width : width;
  const Count keys = mixer.kv_heads * mixer.head_dim;
  if (in.has("attn_qkv.weight")) {
    in.matrix("attn_qkv", {hidden, queries + (2 * keys)}, {Kind::q, Kind::k, Kind::v});
    mixer.qkv_bias = in.optional_vector("attn_qkv.bias", queries + (2 * keys));
  } else {
    in.matrix("attn_q", {hidden, queries}, {Kind::q});
    in.matrix("attn_k", {hidden, keys}, {Kind::k});
    in.matrix("attn_v", {hidden, keys}, {Kind::v});
    mixer.qkv_bias = in.optional_vector("attn_q.bias", queries);
    if (mixer.qkv_bias)
      for (const char* name : {"attn_k.bias", "attn_v.bias"}) in.vector(name, keys);
  }
  in.matrix("attn_output", {width, hidden}, {Kind::o});
  mixer.output_bias = in.optional_vector("attn_output.bias", hidden);
  if (in.has("attn_q_norm.weight")) {
    const bool per_head = columns_of(in, "attn_q_norm") == mixer.head_dim;
    mixer.qk_norm = per_head ? QkNorm::per_head : QkNorm::projection;
    in.vector("attn_q_norm.weight", per_head ? mixer.head_dim : width);
    in.vector("attn_k_norm.weight", per_head ? mixer.head_dim : keys);
  }
  mixer.sinks = in.optional_vector("attn_sinks.weight", mixer.heads);
  return mixer;
}

Indexer read_indexer(GgufReader& in, Count hidden, Count query_rank) {
  const Indexer indexer{.heads = in.count("attention.indexer.head_count"),
                        .head_dim = in.count("attention.indexer.key_length"),
                        .top_k = in.count("attention.indexer.top_k")};
  in.matrix("indexer.attn_q_b", {query_rank, indexer.heads * indexer.head_dim}, {Kind::indexer_q});
  in.matrix("indexer.attn_k", {hidden, indexer.head_dim}, {Kind::indexer_k});
  in.matrix("indexer.proj", {hidden, indexer.heads}, {Kind::indexer_weights});
  for (const char* name : {"indexer.k_norm.weight", "indexer.k_norm.bias"}) in.vector(name, indexer.head_dim);
  return indexer;
}

LatentMixer read_latent(GgufReader& in, Count hidden) {
  const Count heads = in.count("attention.head_count", limits::devices);
  // Files from before llama.cpp cached the latent keep kv_b_proj whole, and the head sizes under plain keys.
  const bool split = in.has("attn_k_b.weight");
  const Count key_dim = in.count(split ? "attention.key_length_mla" : "attention.key_length");
  const Count rotary_dim = in.count("rope.dimension_count", key_dim - 1);
  LatentMixer mixer{.heads = heads,
                    .latent = in.count("attention.kv_lora_rank"),
                    .plain_dim = key_dim - rotary_dim,
                    .rotary_dim = rotary_dim,
                    .value_dim = in.count(split ? "attention.value_length_mla" : "attention.value_length")};
  if (in.has("attn_q_a.weight")) {
    const Count rank = rows_of(in, "attn_q_a");
    mixer.query_rank = rank;
    in.matrix("attn_q_a", {hidden, rank}, {Kind::q_down});
    in.vector("attn_q_a_norm.weight", rank);
    in.matrix("attn_q_b", {rank, heads * key_dim}, {Kind::q_up});
    if (in.has("indexer.attn_k.weight")) mixer.indexer = read_indexer(in, hidden, rank);
  } else {
    in.matrix("attn_q", {hidden, heads * key_dim}, {Kind::q});
  }
  in.matrix("attn_kv_a_mqa", {hidden, mixer.latent + rotary_dim}, {Kind::kv_down});
  in.vector("attn_kv_a_norm.weight", mixer.latent);
  if (split) {
    in.halves("attn_k_b", {mixer.plain_dim, mixer.latent, heads}, "attn_v_b",
              {mixer.latent, mixer.value_dim, heads}, Kind::kv_up);
  } else {
    mixer.expanded_cache = true;
    in.matrix("attn_kv_b", {mixer.latent, heads * (mixer.plain_dim + mixer.value_dim)}, {Kind::kv_up});
  }
  in.matrix("attn_output", {heads * mixer.value_dim, hidden}, {Kind::o});
  return mixer;
}

MambaMixer read_mamba(GgufReader& in, Count hidden) {
  MambaMixer mixer{.width = in.count("ssm.inner_size"),
                   .state = in.count("ssm.state_size"),
                   .step_rank = in.count("ssm.time_step_rank"),
                   .kernel = in.count("ssm.conv_kernel")};
  in.matrix("ssm_in", {hidden, 2 * mixer.width}, {Kind::state_in});
  in.matrix("ssm_x", {mixer.width, mixer.step_rank + (2 * mixer.state)}, {Kind::state_rates});
  in.matrix("ssm_dt", {mixer.step_rank, mixer.width}, {Kind::state_step});
  in.matrix("ssm_out", {mixer.width, hidden}, {Kind::state_out});
  in.vector("ssm_conv1d.weight", mixer.kernel * mixer.width);
  mixer.convolution_bias = in.optional_vector("ssm_conv1d.bias", mixer.width);
  in.vector("ssm_a", mixer.state * mixer.width);
  for (const char* name : {"ssm_dt.bias", "ssm_d"}) in.vector(name, mixer.width);
  mixer.rate_norms = in.optional_vector("ssm_dt_norm.weight", mixer.step_rank);
  if (mixer.rate_norms)
    for (const char* name : {"ssm_b_norm.weight", "ssm_c_norm.weight"}) in.vector(name, mixer.state);
  return mixer;
}

/// Mamba 2 and the gated delta rule reuse Mamba's keys: time_step_rank is their number of heads.
Mamba2Mixer read_mamba2(GgufReader& in, Count hidden) {
  const Count width = in.count("ssm.inner_size");
  const Count heads = in.count("ssm.time_step_rank");
  Mamba2Mixer mixer{.heads = heads,
                    .head_dim = share_of(in, width, heads, "ssm.time_step_rank"),
                    .groups = in.count("ssm.group_count"),
                    .state = in.count("ssm.state_size"),
                    .kernel = in.count("ssm.conv_kernel")};
  share_of(in, heads, mixer.groups, "ssm.group_count");
  const Count channels = convolved_channels(mixer);
  in.matrix("ssm_in", {hidden, width + channels + heads}, {Kind::state_in});
  in.matrix("ssm_out", {width, hidden}, {Kind::state_out});
  in.vector("ssm_conv1d.weight", mixer.kernel * channels);
  mixer.convolution_bias = in.optional_vector("ssm_conv1d.bias", channels);
  for (const char* name : {"ssm_dt.bias", "ssm_a", "ssm_d"}) in.vector(name, heads);
  in.vector("ssm_norm.weight", width);
  return mixer;
}

DeltaMixer read_delta(GgufReader& in, Count hidden) {
  const Count width = in.count("ssm.inner_size");
  const Count heads = in.count("ssm.time_step_rank");
  const DeltaMixer mixer{.key_heads = in.count("ssm.group_count"),
                         .value_heads = heads,
                         .key_dim = in.count("ssm.state_size"),
                         .value_dim = share_of(in, width, heads, "ssm.time_step_rank"),
                         .kernel = in.count("ssm.conv_kernel")};
  share_of(in, heads, mixer.key_heads, "ssm.group_count");
  const Count channels = convolved_channels(mixer);
  const std::string joined = in.has("ssm_in.weight") ? "ssm_in" : "attn_qkv_gate";
  if (in.has(joined + ".weight")) {
    in.matrix(joined, {hidden, channels + width}, {Kind::state_in, Kind::state_gate});
  } else {
    in.matrix("attn_qkv", {hidden, channels}, {Kind::state_in});
    in.matrix("attn_gate", {hidden, width}, {Kind::state_gate});
  }
  if (in.has("ssm_beta.weight")) {
    in.halves("ssm_beta", {hidden, heads}, "ssm_alpha", {hidden, heads}, Kind::state_rates);
  } else {
    in.matrix(in.has("ssm_beta_alpha.weight") ? "ssm_beta_alpha" : "ssm_ba", {hidden, 2 * heads},
              {Kind::state_rates});
  }
  in.matrix("ssm_out", {width, hidden}, {Kind::state_out});
  in.vector("ssm_conv1d.weight", mixer.kernel * channels);
  for (const char* name : {"ssm_dt.bias", "ssm_a"}) in.vector(name, heads);
  in.vector("ssm_norm.weight", mixer.value_dim);
  return mixer;
}

Mixer read_mixer(GgufReader& in, Count hidden) {
  const GgufRecurrence recurrence = in.architecture().recurrence;
  if (in.has("ssm_out.weight")) {
    if (recurrence == GgufRecurrence::mamba) return read_mamba(in, hidden);
    if (recurrence == GgufRecurrence::mamba2) return read_mamba2(in, hidden);
    if (recurrence == GgufRecurrence::delta) return read_delta(in, hidden);
  }
  if (in.has("attn_kv_a_mqa.weight")) return read_latent(in, hidden);
  if (!in.has("attn_output.weight") && in.find_count("attention.head_count_kv") == 0) return Absent{};
  return read_attention(in, hidden);
}

/// The tensors of one kind of MLP end in `suffix`.
struct MlpNames {
  std::string_view suffix;
  Kind gate;
  Kind up;
  Kind down;
};

Mlp read_mlp(GgufReader& in, Count hidden, const MlpNames& names, Count copies = 1) {
  const auto name = [&](std::string_view part, std::string_view end = "") {
    return fmt::format("ffn_{}{}{}", part, names.suffix, end);
  };
  Mlp mlp{.width = columns_of(in, name("down"))};
  in.matrix(name("down"), {mlp.width, hidden, copies}, {names.down});
  mlp.bias = in.optional_vector(name("down", ".bias"), hidden * copies);
  const auto widen = [&](std::string_view part, Count rows, std::initializer_list<Kind> kinds) {
    in.matrix(name(part), {hidden, rows, copies}, kinds);
    if (mlp.bias) in.vector(name(part, ".bias"), rows * copies);
  };
  const bool joined = in.architecture().gate == GgufGate::in_up;
  if (joined || in.has(name("gate_up", ".weight"))) {
    widen(joined ? "up" : "gate_up", 2 * mlp.width, {names.gate, names.up});
    return mlp;
  }
  widen("up", mlp.width, {names.up});
  mlp.gated = in.architecture().gate != GgufGate::none;
  if (mlp.gated) widen("gate", mlp.width, {names.gate});
  return mlp;
}

Experts read_experts(GgufReader& in, Count hidden) {
  if (in.has("ffn_latent_down.weight")) {
    throw InputError("experts that work in a latent space (ffn_latent_down) are not supported",
                     "tierline reads experts as wide as the residual stream");
  }
  const Count count = rows_of(in, "ffn_gate_inp");
  in.matrix("ffn_gate_inp", {hidden, count}, {Kind::router});
  Experts experts{
      .count = count,
      .top_k = in.count("expert_used_count", count),
      .expert = read_mlp(in, hidden, {"_exps", Kind::expert_gate, Kind::expert_up, Kind::expert_down}, count),
      .router_bias = in.optional_vector("ffn_gate_inp.bias", count)};
  in.buffer("exp_probs_b.bias");
  if (in.has("ffn_down_shexp.weight")) {
    experts.shared = read_mlp(in, hidden, {"_shexp", Kind::shared_gate, Kind::shared_up, Kind::shared_down});
    experts.shared_gate = in.optional_vector("ffn_gate_inp_shexp.weight", hidden);
  }
  return experts;
}

FeedForward read_feed_forward(GgufReader& in, Count hidden) {
  if (in.has("ffn_gate_inp.weight")) return read_experts(in, hidden);
  if (!in.has("ffn_down.weight") && in.find_count("feed_forward_length") == 0) return Absent{};
  return read_mlp(in, hidden, {"", Kind::gate, Kind::up, Kind::down});
}

/// Architectures name their norms differently, so only their number is checked.
void claim_norms(GgufReader& in, const Model& model, Count halves) {
  Count norms = 0;
  for (const std::string name :
       {"attn_norm", "attn_norm_2", "ffn_norm", "post_attention_norm", "post_ffw_norm"}) {
    if (!in.optional_vector(name + ".weight", model.hidden)) continue;
    if (model.norm_bias) in.vector(name + ".bias", model.hidden);
    ++norms;
  }
  const Count each = model.wiring == Wiring::norm_both ? 2 : 1;
  const Count expected = model.wiring == Wiring::parallel_shared ? 1 : each * halves;
  if (norms == expected) return;
  throw InputError(fmt::format("layer {} has {}, where {} has {}", in.layer(), count_of(norms, "norm"),
                               in.architecture().name, expected),
                   damaged_gguf);
}

}  // namespace
}  // namespace gguf_layers

Layer read_gguf_layer(GgufReader& reader, const Model& model) {
  const Layer layer{gguf_layers::read_mixer(reader, model.hidden),
                    gguf_layers::read_feed_forward(reader, model.hidden)};
  const Count halves = (std::holds_alternative<Absent>(layer.mixer) ? 0 : 1) +
                       (std::holds_alternative<Absent>(layer.feed_forward) ? 0 : 1);
  if (halves == 0) throw InputError(fmt::format("layer {} is empty", reader.layer()), damaged_gguf);
  gguf_layers::claim_norms(reader, model, halves);
  return layer;
}

}  // namespace tierline
