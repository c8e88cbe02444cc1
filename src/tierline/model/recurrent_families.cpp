// Families in which some or all layers keep a fixed state in place of a cache.
#include <array>
#include <map>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/model/families.hpp"
#include "tierline/model/family_parts.hpp"

namespace tierline {
namespace {

Count step_rank(const Config& config, std::string_view key) {
  const Json* stated = config.find(key);
  return stated == nullptr || *stated == "auto" ? ceil_div<Count>(config.count("hidden_size"), 16)
                                                : config.count(key);
}

Count kernel_size(const Config& config, std::string_view key) { return config.count(key, 1024); }

void mamba(const Config& config, Model& model) {
  const auto width = config.find_count("intermediate_size");
  const MambaMixer mixer{.width = width ? *width : config.count("expand", 1024) * model.hidden,
                         .state = config.count("state_size"),
                         .step_rank = step_rank(config, "time_step_rank"),
                         .kernel = kernel_size(config, "conv_kernel"),
                         .bias = config.flag("use_bias"),
                         .convolution_bias = config.flag("use_conv_bias")};
  stack_layers(config, model, [&](Count) { return Layer{mixer, Absent{}}; });
}

void jamba(const Config& config, Model& model) {
  AttentionMixer attention = read_grouped_query(config);
  attention.rotary = false;
  const MambaMixer mixer{.width = config.count("mamba_expand", 1024) * model.hidden,
                         .state = config.count("mamba_d_state"),
                         .step_rank = step_rank(config, "mamba_dt_rank"),
                         .kernel = kernel_size(config, "mamba_d_conv"),
                         .bias = config.flag("mamba_proj_bias"),
                         .convolution_bias = config.flag("mamba_conv_bias"),
                         .rate_norms = true};
  stack_layers(config, model, [&](Count layer) {
    const auto is = [&](const std::string& kind) {
      return layer % config.count(kind + "_layer_period") == config.find_count(kind + "_layer_offset", 0);
    };
    const bool is_sparse = is("expert") && config.count("num_experts") > 1;
    return Layer{is("attn") ? Mixer(attention) : mixer,
                 is_sparse ? FeedForward(read_experts(config, "intermediate_size")) : read_mlp(config)};
  });
}

/// One letter for each layer: M for Mamba 2, * for attention, - for a feed-forward network, E for experts.
std::string nemotron_pattern(const Config& config) {
  auto names = config.find_texts("layers_block_type");
  if (!names) names = config.find_texts("layer_types");
  if (!names) {
    if (auto pattern = config.find_text("hybrid_override_pattern")) return *pattern;
    throw InputError("hybrid_override_pattern is missing", "add it from the model's original config.json");
  }
  const std::map<std::string, char> letters{{"mamba", 'M'},     {"linear_attention", 'M'},
                                            {"attention", '*'}, {"full_attention", '*'},
                                            {"mlp", '-'},       {"moe", 'E'}};
  std::string pattern;
  for (const std::string& name : *names) {
    if (!letters.contains(name))
      throw InputError(fmt::format("layers_block_type: {} is not supported", in_quotes(name)),
                       "use mamba, attention, mlp or moe");
    pattern += letters.at(name);
  }
  return pattern;
}

/// A layer is a mixer or a feed-forward network, never both.
Layer nemotron_layer(const Config& config, char letter) {
  const auto either = [&](const char* first, const char* second) {
    return config.has(first) ? first : second;
  };
  const auto mlp = [&](std::string_view key) {
    return Mlp{.width = config.count(key), .bias = config.flag("mlp_bias"), .gated = false};
  };
  if (letter == '-') return {Absent{}, mlp("intermediate_size")};
  if (letter == 'M') {
    return {Mamba2Mixer{.heads = config.count("mamba_num_heads"),
                        .head_dim = config.count("mamba_head_dim"),
                        .groups = config.count(either("mamba_n_groups", "n_groups")),
                        .state = config.count("ssm_state_size"),
                        .kernel = kernel_size(config, either("mamba_d_conv", "conv_kernel")),
                        .bias = config.flag("use_bias"),
                        .convolution_bias = config.flag(either("mamba_conv_bias", "use_conv_bias"))},
            Absent{}};
  }
  if (letter == '*') {
    AttentionMixer attention = read_grouped_query(config);
    attention.rotary = false;
    return {attention, Absent{}};
  }
  if (letter != 'E') {
    throw InputError(fmt::format("hybrid_override_pattern: {} is not supported", in_quotes({&letter, 1})),
                     "a layer is one of M, *, - and E");
  }
  refuse_if_set(config, "moe_latent_size");
  Experts experts = read_experts(config, "moe_intermediate_size");
  experts.expert.gated = false;
  experts.shared = mlp("moe_shared_expert_intermediate_size");
  return {Absent{}, experts};
}

void nemotron_h(const Config& config, Model& model) {
  const std::string pattern = nemotron_pattern(config);
  if (pattern.empty() || std::ssize(pattern) > limits::layers) {
    throw InputError(fmt::format("hybrid_override_pattern has {} layers", pattern.size()),
                     fmt::format("give from 1 to {}", limits::layers));
  }
  std::vector<Layer> layers;
  for (const char letter : pattern) layers.push_back(nemotron_layer(config, letter));
  model.groups = group_layers(layers);
  if (config.find_count("num_nextn_predict_layers", 0).value_or(0) > 0) {
    model.warnings.emplace_back("The prediction layers of nemotron_h are not counted.");
  }
}

/// Gated delta layers, with gated attention in every few.
void stack_delta(const Config& config, Model& model, const std::function<FeedForward(Count)>& feed_forward) {
  AttentionMixer attention = read_grouped_query(config, "attention_bias");
  attention.qk_norm = QkNorm::per_head;
  attention.gated = true;
  const DeltaMixer delta{config.count("linear_num_key_heads"), config.count("linear_num_value_heads"),
                         config.count("linear_key_head_dim"), config.count("linear_value_head_dim"),
                         kernel_size(config, "linear_conv_kernel_dim")};
  const LayerTest is_linear = listed_layers(config, "layer_types", "linear_attention", "full_attention",
                                            all_but_every(config.count("full_attention_interval")));
  stack_layers(config, model, [&](Count layer) {
    return Layer{is_linear(layer) ? Mixer(delta) : attention, feed_forward(layer)};
  });
  read_prediction(config, model, "mtp_num_hidden_layers", {attention, feed_forward(layer_count(model) - 1)},
                  config.flag("mtp_use_dedicated_embeddings"));
}

void qwen3_next(const Config& config, Model& model) {
  stack_delta(config, model, qwen_feed_forward(config, true));
}

void qwen3_5(const Config& config, Model& model) {
  stack_delta(config, model, [&](Count) { return read_mlp(config); });
}

void qwen3_5_moe(const Config& config, Model& model) {
  stack_delta(config, model, [&](Count) { return read_qwen_experts(config, true); });
}

constexpr std::array recurrent_table{
    Family{
        "mamba", "MambaForCausalLM",
        R"("state_size": 16, "expand": 2, "conv_kernel": 4, "use_conv_bias": true, "tie_word_embeddings": true)",
        mamba},
    Family{"jamba", "JambaForCausalLM",
           R"("num_key_value_heads": 8, "num_experts": 16, "num_experts_per_tok": 2, "expert_layer_period": 2,
              "expert_layer_offset": 1, "attn_layer_period": 8, "attn_layer_offset": 4, "mamba_d_state": 16,
              "mamba_d_conv": 4, "mamba_expand": 2, "mamba_conv_bias": true)",
           jamba},
    Family{"nemotron_h", "NemotronHForCausalLM",
           R"("num_key_value_heads": 8, "head_dim": 128, "ssm_state_size": 128, "mamba_num_heads": 128,
              "mamba_head_dim": 64, "n_groups": 8, "conv_kernel": 4, "use_conv_bias": true, "num_experts": 8,
              "num_experts_per_tok": 2, "moe_intermediate_size": 7688, "moe_shared_expert_intermediate_size": 7688,
              "mamba_ssm_cache_dtype": "float32")",
           nemotron_h},
    Family{
        "qwen3_next", "Qwen3NextForCausalLM",
        R"("num_key_value_heads": 2, "head_dim": 256, "full_attention_interval": 4, "linear_num_key_heads": 16,
              "linear_num_value_heads": 32, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
              "linear_conv_kernel_dim": 4, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512,
              "num_experts": 512, "num_experts_per_tok": 10)",
        qwen3_next},
    Family{
        "qwen3_5_text", "Qwen3_5ForCausalLM",
        R"("hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32, "num_attention_heads": 16,
              "vocab_size": 248320, "num_key_value_heads": 4, "head_dim": 256, "full_attention_interval": 4,
              "linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_key_head_dim": 128,
              "linear_value_head_dim": 128, "linear_conv_kernel_dim": 4)",
        qwen3_5},
    Family{"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM",
           R"("hidden_size": 2048, "num_hidden_layers": 40, "num_attention_heads": 16, "vocab_size": 248320,
              "num_key_value_heads": 2, "head_dim": 256, "full_attention_interval": 4, "linear_num_key_heads": 16,
              "linear_num_value_heads": 32, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
              "linear_conv_kernel_dim": 4, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512,
              "num_experts": 256, "num_experts_per_tok": 8)",
           qwen3_5_moe},
};

}  // namespace

std::span<const Family> recurrent_families() { return recurrent_table; }

}  // namespace tierline
