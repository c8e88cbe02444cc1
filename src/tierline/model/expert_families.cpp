// Families with attention in every layer, and a mixture of experts in some or all.
#include <algorithm>
#include <array>

#include "tierline/core/error.hpp"
#include "tierline/model/families.hpp"
#include "tierline/model/family_parts.hpp"

namespace tierline {
namespace {

void stack_experts(const Config& config, Model& model, const std::function<Mixer(Count)>& mixer,
                   const std::function<FeedForward(Count)>& feed_forward) {
  stack_layers(config, model, [&](Count layer) { return Layer{mixer(layer), feed_forward(layer)}; });
}

void mixtral(const Config& config, Model& model) {
  stack_experts(config, model,
                windowed(config, read_grouped_query(config), config.find_count("sliding_window"), all_layers),
                [&](Count) { return read_experts(config, "intermediate_size"); });
}

void qwen2_moe(const Config& config, Model& model) {
  AttentionMixer attention = read_grouped_query(config);
  attention.qkv_bias = config.flag("qkv_bias");
  const auto slides = [&](Count layer) {
    return layer % 2 == 0 && layer < config.find_count("max_window_layers", 0);
  };
  stack_experts(config, model, windowed(config, attention, read_switched_window(config), slides),
                qwen_feed_forward(config, true));
}

void qwen3_moe(const Config& config, Model& model) {
  AttentionMixer attention = read_grouped_query(config, "attention_bias");
  attention.qk_norm = QkNorm::per_head;
  stack_experts(config, model, windowed(config, attention, read_switched_window(config), all_layers),
                qwen_feed_forward(config, false));
}

void gpt_oss(const Config& config, Model& model) {
  AttentionMixer attention = read_grouped_query(config, "attention_bias");
  attention.sinks = true;
  Experts experts = read_experts(config, "intermediate_size");
  experts.router_bias = experts.expert.bias = true;
  stack_experts(config, model,
                windowed(config, attention, config.find_count("sliding_window"), all_but_every(2)),
                [&](Count) { return experts; });
}

void minimax_m2(const Config& config, Model& model) {
  refuse_if_set(config, "shared_intermediate_size");
  AttentionMixer attention = read_grouped_query(config);
  attention.qk_norm = QkNorm::projection;
  const Layer layer{attention, read_experts(config, "intermediate_size")};
  stack_layers(config, model, [&](Count) { return layer; });
  read_prediction(config, model, "num_mtp_modules", layer, false);
}

/// Layers with positions attend within chunks; the others see everything.
void llama4(const Config& config, Model& model) {
  const AttentionMixer attention = read_grouped_query(config, "attention_bias");
  const auto chunk = config.find_count("attention_chunk_size", 16);
  const std::vector<Count> uses_rope = config.find_counts("no_rope_layers").value_or(std::vector<Count>());
  const LayerTest has_positions = [&](Count layer) {
    if (uses_rope.empty()) return all_but_every(config.count("no_rope_layer_interval"))(layer);
    if (layer >= std::ssize(uses_rope))
      throw InputError("no_rope_layers is too short", "give one entry for each layer");
    return uses_rope[layer] != 0;
  };
  const LayerTest is_chunked =
      listed_layers(config, "layer_types", "chunked_attention", "full_attention", has_positions);
  const auto mixer = [&](Count layer) {
    AttentionMixer own = attention;
    own.rotary = has_positions(layer);
    own.chunked = chunk && is_chunked(layer);
    if (own.chunked) own.window = chunk;
    return own;
  };
  const auto sparse = config.find_counts("moe_layers");
  stack_experts(config, model, mixer, [&](Count layer) -> FeedForward {
    const bool is_sparse = sparse ? std::ranges::find(*sparse, layer) != sparse->end()
                                  : (layer + 1) % config.count("interleave_moe_layer_step") == 0;
    if (!is_sparse) return read_mlp(config, "intermediate_size_mlp");
    Experts experts = read_experts(config, "intermediate_size");
    experts.shared = experts.expert;
    return experts;
  });
}

/// The first layers are dense, and the rest have routed and shared experts. `bias` is on all but the routed.
void stack_deepseek(const Config& config, Model& model, const Mixer& mixer, bool bias = false) {
  if (config.find_count("moe_layer_freq").value_or(1) != 1) refuse_if_set(config, "moe_layer_freq");
  const LayerTest is_sparse = listed_layers(config, "mlp_layer_types", "sparse", "dense", [&](Count layer) {
    return layer >= config.find_count("first_k_dense_replace", 0);
  });
  const auto sparse = [&] {
    Experts experts = read_experts(config, "moe_intermediate_size");
    if (const Count shared = config.find_count("n_shared_experts", 0, limits::devices).value_or(0);
        shared > 0) {
      experts.shared = {.width = shared * experts.expert.width, .bias = bias};
    }
    return experts;
  };
  Layer last;
  stack_layers(config, model, [&](Count layer) {
    last = {mixer, is_sparse(layer) ? FeedForward(sparse())
                                    : Mlp{.width = config.count("intermediate_size"), .bias = bias}};
    return last;
  });
  read_prediction(config, model, "num_nextn_predict_layers", last, true);
}

LatentMixer read_latent(const Config& config) {
  return {.heads = config.count("num_attention_heads", limits::devices),
          .query_rank = config.find_count("q_lora_rank"),
          .latent = config.count("kv_lora_rank"),
          .plain_dim = config.count("qk_nope_head_dim"),
          .rotary_dim = config.count("qk_rope_head_dim"),
          .value_dim = config.count("v_head_dim"),
          .bias = config.flag("attention_bias")};
}

void deepseek_v2(const Config& config, Model& model) {
  stack_deepseek(config, model, read_latent(config), config.flag("mlp_bias"));
}

void deepseek_v3(const Config& config, Model& model) { stack_deepseek(config, model, read_latent(config)); }

void deepseek_v32(const Config& config, Model& model) {
  LatentMixer mixer = read_latent(config);
  mixer.query_rank = config.count("q_lora_rank");
  mixer.indexer = {config.count("index_n_heads"), config.count("index_head_dim"), config.count("index_topk")};
  stack_deepseek(config, model, mixer);
}

void glm4_moe(const Config& config, Model& model) {
  AttentionMixer attention = read_grouped_query(config);
  attention.qkv_bias = config.flag("attention_bias");
  if (config.flag("use_qk_norm")) attention.qk_norm = QkNorm::per_head;
  stack_deepseek(config, model, attention);
}

constexpr std::string_view deepseek_v3_defaults =
    R"("moe_intermediate_size": 2048, "num_experts": 256, "num_experts_per_tok": 8, "n_shared_experts": 1,
       "first_k_dense_replace": 3, "kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128,
       "qk_rope_head_dim": 64, "v_head_dim": 128, "index_n_heads": 64, "index_head_dim": 128, "index_topk": 2048)";

constexpr std::array expert_table{
    Family{"mixtral", "MixtralForCausalLM",
           R"("num_key_value_heads": 8, "num_experts": 8, "num_experts_per_tok": 2)", mixtral},
    Family{"qwen2_moe", "Qwen2MoeForCausalLM",
           R"("num_key_value_heads": 16, "qkv_bias": true, "sliding_window": 4096, "max_window_layers": 28,
              "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632, "num_experts": 60,
              "num_experts_per_tok": 4)",
           qwen2_moe},
    Family{
        "qwen3_moe", "Qwen3MoeForCausalLM",
        R"("num_key_value_heads": 4, "sliding_window": 4096, "moe_intermediate_size": 768, "num_experts": 128,
              "num_experts_per_tok": 8)",
        qwen3_moe},
    Family{"gpt_oss", "GptOssForCausalLM",
           R"("num_key_value_heads": 8, "head_dim": 64, "attention_bias": true, "sliding_window": 128,
              "num_experts": 128, "num_experts_per_tok": 4)",
           gpt_oss},
    Family{"minimax_m2", "MiniMaxM2ForCausalLM",
           R"("num_key_value_heads": 8, "head_dim": 128, "num_experts": 256, "num_experts_per_tok": 8)",
           minimax_m2},
    Family{
        "llama4_text", "Llama4ForCausalLM",
        R"("hidden_size": 5120, "intermediate_size": 8192, "num_hidden_layers": 48, "num_attention_heads": 40,
              "vocab_size": 202048, "num_key_value_heads": 8, "head_dim": 128, "intermediate_size_mlp": 16384,
              "num_experts": 16, "num_experts_per_tok": 1, "interleave_moe_layer_step": 1,
              "no_rope_layer_interval": 4, "attention_chunk_size": 8192)",
        llama4},
    Family{
        "deepseek_v2", "DeepseekV2ForCausalLM",
        R"("moe_intermediate_size": 1407, "num_experts": 64, "n_shared_experts": 2, "first_k_dense_replace": 0,
              "kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64,
              "v_head_dim": 128)",
        deepseek_v2},
    Family{"deepseek_v3", "DeepseekV3ForCausalLM", deepseek_v3_defaults, deepseek_v3},
    Family{"kimi_k2", "DeepseekV3ForCausalLM", deepseek_v3_defaults, deepseek_v3},
    Family{"deepseek_v32", "DeepseekV32ForCausalLM", deepseek_v3_defaults, deepseek_v32},
    Family{
        "glm4_moe", "Glm4MoeForCausalLM",
        R"("num_key_value_heads": 8, "moe_intermediate_size": 1408, "num_experts": 128, "num_experts_per_tok": 8,
              "n_shared_experts": 1, "first_k_dense_replace": 1)",
        glm4_moe},
};

}  // namespace

std::span<const Family> expert_families() { return expert_table; }

}  // namespace tierline
