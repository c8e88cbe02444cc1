// Families in which every layer has attention and one feed-forward network.
#include <array>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/model/families.hpp"
#include "tierline/model/family_parts.hpp"

namespace tierline {
namespace {

void stack_dense(const Config& config, Model& model, const AttentionMixer& attention, const Mlp& mlp,
                 std::optional<Count> window = {}, const LayerTest& slides = all_layers) {
  const auto mixer = windowed(config, attention, window, slides);
  stack_layers(config, model, [&](Count layer) { return Layer{mixer(layer), mlp}; });
}

/// Two matrices, four times as wide as the stream unless `key` says otherwise.
Mlp classic_mlp(const Config& config, std::string_view key, bool bias) {
  return {.width = config.find_count(key).value_or(4 * config.count("hidden_size")),
          .bias = bias,
          .gated = false};
}

AttentionMixer classic_attention(const Config& config, bool bias, bool rotary) {
  AttentionMixer attention = read_multi_head(config);
  attention.qkv_bias = attention.output_bias = bias;
  attention.rotary = rotary;
  return attention;
}

void llama(const Config& config, Model& model) {
  Mlp mlp = read_mlp(config);
  mlp.bias = config.flag("mlp_bias");
  stack_dense(config, model, read_grouped_query(config, "attention_bias"), mlp);
}

void mistral(const Config& config, Model& model) {
  stack_dense(config, model, read_grouped_query(config), read_mlp(config),
              config.find_count("sliding_window"));
}

void stack_qwen(const Config& config, Model& model, const AttentionMixer& attention) {
  stack_dense(config, model, attention, read_mlp(config), read_switched_window(config),
              [&](Count layer) { return layer >= config.find_count("max_window_layers", 0).value_or(0); });
}

void qwen2(const Config& config, Model& model) {
  AttentionMixer attention = read_grouped_query(config);
  attention.qkv_bias = true;
  stack_qwen(config, model, attention);
}

void qwen3(const Config& config, Model& model) {
  AttentionMixer attention = read_grouped_query(config, "attention_bias");
  attention.qk_norm = QkNorm::per_head;
  stack_qwen(config, model, attention);
}

void gemma(const Config& config, Model& model) {
  refuse_if_set(config, "use_bidirectional_attention");
  stack_dense(config, model, read_grouped_query(config, "attention_bias"), read_mlp(config));
}

/// All but every `period`-th layer has the window.
void stack_interleaved(const Config& config, Model& model, QkNorm qk_norm, Count period) {
  refuse_if_set(config, "use_bidirectional_attention");
  AttentionMixer attention = read_grouped_query(config, "attention_bias");
  attention.qk_norm = qk_norm;
  stack_dense(config, model, attention, read_mlp(config), config.find_count("sliding_window"),
              all_but_every(period));
}

void gemma2(const Config& config, Model& model) {
  model.wiring = Wiring::norm_both;
  stack_interleaved(config, model, QkNorm::none, 2);
}

void gemma3(const Config& config, Model& model) {
  model.wiring = Wiring::norm_both;
  stack_interleaved(config, model, QkNorm::per_head, config.count("sliding_window_pattern"));
}

void cohere2(const Config& config, Model& model) {
  model.wiring = Wiring::parallel_shared;
  stack_interleaved(config, model, QkNorm::none, config.count("sliding_window_pattern"));
}

void olmo2(const Config& config, Model& model) {
  model.wiring = Wiring::norm_after;
  AttentionMixer attention = read_grouped_query(config, "attention_bias");
  attention.qk_norm = QkNorm::projection;
  stack_dense(config, model, attention, read_mlp(config));
}

void phi(const Config& config, Model& model) {
  model.wiring = Wiring::parallel_shared;
  model.norm_bias = model.head_bias = true;
  AttentionMixer attention = read_grouped_query(config);
  attention.qkv_bias = attention.output_bias = true;
  if (config.flag("qk_layernorm")) attention.qk_norm = QkNorm::per_head;
  stack_dense(config, model, attention,
              {.width = config.count("intermediate_size"), .bias = true, .gated = false});
}

void starcoder2(const Config& config, Model& model) {
  model.norm_bias = true;
  const Mlp mlp{.width = config.count("intermediate_size"), .bias = config.flag("use_bias"), .gated = false};
  stack_dense(config, model, read_grouped_query(config, "use_bias"), mlp,
              config.find_count("sliding_window"));
}

void gpt2(const Config& config, Model& model) {
  refuse_if_set(config, "add_cross_attention");
  model.norm_bias = true;
  model.positions = config.count("max_position_embeddings");
  stack_dense(config, model, classic_attention(config, true, false), classic_mlp(config, "n_inner", true));
}

void gptj(const Config& config, Model& model) {
  model.wiring = Wiring::parallel_shared;
  model.norm_bias = model.head_bias = true;
  stack_dense(config, model, classic_attention(config, false, true), classic_mlp(config, "n_inner", true));
}

void gpt_neox(const Config& config, Model& model) {
  if (config.flag("use_parallel_residual")) model.wiring = Wiring::parallel;
  model.norm_bias = true;
  stack_dense(config, model, classic_attention(config, config.flag("attention_bias"), true),
              {.width = config.count("intermediate_size"), .bias = true, .gated = false});
}

void bloom(const Config& config, Model& model) {
  model.norm_bias = model.embedding_norm = true;
  stack_dense(config, model, classic_attention(config, true, false),
              {.width = 4 * model.hidden, .bias = true, .gated = false});
}

void opt(const Config& config, Model& model) {
  const bool norm_first = config.flag("do_layer_norm_before");
  model.wiring = norm_first ? Wiring::norm_before : Wiring::norm_after;
  model.final_norm = norm_first && !config.flag("_remove_final_layer_norm");
  model.norm_weight = model.norm_bias = config.flag("layer_norm_elementwise_affine");
  model.positions = config.count("max_position_embeddings") + 2;  // positions start at 2
  if (const auto width = config.find_count("word_embed_proj_dim"); width != model.hidden)
    model.embedding_width = width;
  const bool bias = config.flag("enable_bias");
  stack_dense(config, model, classic_attention(config, bias, false),
              {.width = config.count("ffn_dim"), .bias = bias, .gated = false});
}

void falcon(const Config& config, Model& model) {
  const bool is_new = config.flag("new_decoder_architecture");
  const bool has_two_norms = config.find_count("num_ln_in_parallel_attn").value_or(is_new ? 2 : 1) == 2;
  if (config.flag("parallel_attn")) model.wiring = has_two_norms ? Wiring::parallel : Wiring::parallel_shared;
  model.norm_bias = true;
  AttentionMixer attention = classic_attention(config, config.flag("bias"), !config.flag("alibi"));
  if (is_new) {
    attention.kv_heads = config.find_count("num_kv_heads").value_or(attention.heads);
  } else if (config.flag("multi_query")) {
    attention.kv_heads = 1;
  }
  if (attention.heads % attention.kv_heads != 0) {
    throw InputError(fmt::format("num_kv_heads ({}) does not divide the {} query heads", attention.kv_heads,
                                 attention.heads),
                     "restore both from the model's original config.json");
  }
  stack_dense(config, model, attention, classic_mlp(config, "ffn_hidden_size", config.flag("bias")));
}

constexpr std::array dense_table{
    Family{
        "llama", "LlamaForCausalLM",
        R"("hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32, "num_attention_heads": 32,
              "vocab_size": 32000)",
        llama},
    Family{"granite", "GraniteForCausalLM", "", llama},
    Family{
        "mistral", "MistralForCausalLM",
        R"("hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32,
              "vocab_size": 32000, "num_key_value_heads": 8, "sliding_window": 4096)",
        mistral},
    Family{"phi3", "Phi3ForCausalLM", "", mistral},
    Family{
        "qwen2", "Qwen2ForCausalLM",
        R"("hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32, "num_attention_heads": 32,
              "vocab_size": 151936, "num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 28)",
        qwen2},
    Family{"qwen3", "Qwen3ForCausalLM",
           R"("num_key_value_heads": 32, "head_dim": 128, "sliding_window": 4096, "max_window_layers": 28)",
           qwen3},
    Family{"gemma", "GemmaForCausalLM",
           R"("num_key_value_heads": 16, "head_dim": 256, "tie_word_embeddings": true)", gemma},
    Family{
        "gemma2", "Gemma2ForCausalLM",
        R"("num_key_value_heads": 4, "head_dim": 256, "sliding_window": 4096, "tie_word_embeddings": true)",
        gemma2},
    Family{
        "gemma3_text", "Gemma3ForCausalLM",
        R"("hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
              "vocab_size": 262208, "num_key_value_heads": 4, "head_dim": 256, "sliding_window": 4096,
              "sliding_window_pattern": 6, "max_position_embeddings": 131072, "tie_word_embeddings": true)",
        gemma3},
    Family{"cohere2", "Cohere2ForCausalLM",
           R"("sliding_window": 4096, "sliding_window_pattern": 4, "tie_word_embeddings": true)", cohere2},
    Family{"olmo2", "Olmo2ForCausalLM", "", olmo2},
    Family{"phi", "PhiForCausalLM", "", phi},
    Family{"starcoder2", "Starcoder2ForCausalLM",
           R"("num_key_value_heads": 2, "use_bias": true, "tie_word_embeddings": true)", starcoder2},
    Family{"gpt2", "GPT2LMHeadModel", R"("max_position_embeddings": 1024, "tie_word_embeddings": true)",
           gpt2},
    Family{"gptj", "GPTJForCausalLM", "", gptj},
    Family{"gpt_neox", "GPTNeoXForCausalLM", R"("attention_bias": true, "use_parallel_residual": true)",
           gpt_neox},
    Family{"bloom", "BloomForCausalLM", R"("tie_word_embeddings": true)", bloom},
    Family{"opt", "OPTForCausalLM",
           R"("max_position_embeddings": 2048, "do_layer_norm_before": true, "enable_bias": true,
              "layer_norm_elementwise_affine": true, "tie_word_embeddings": true)",
           opt},
    Family{"falcon", "FalconForCausalLM",
           R"("multi_query": true, "parallel_attn": true, "tie_word_embeddings": true)", falcon},
};

}  // namespace

std::span<const Family> dense_families() { return dense_table; }

}  // namespace tierline
