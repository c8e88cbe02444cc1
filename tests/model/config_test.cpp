#include "support/deployments.hpp"
#include "tierline/model/load.hpp"
#include "tierline/model/read_config.hpp"
#include "tierline/program/residency.hpp"

namespace tierline::test {
namespace {

/// Four layers, 256 wide, with 32 heads. `more` are further members.
std::string config(const std::string& type, const std::string& more = "") {
  return R"({"model_type": ")" + type +
         R"(", "hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 4,
      "num_attention_heads": 32, "vocab_size": 1000)" +
         (more.empty() ? "" : ", ") + more + "}";
}

Model model_from(const std::string& text) { return read_config({"config.json", text}); }

Program lowered(const Model& model) { return program_of({.model = model, .machine = device("h100-sxm")}); }

Count parameters(const std::string& text) { return parameter_count(lowered(model_from(text))); }

/// Tokens cached, summed over layers, for a sequence of 10,000.
Count cached_tokens(const std::string& text) {
  const Program program = lowered(model_from(text));
  return 4 * resident_bytes(program, Role::kv_cache, prefill_step(1, 10'000)).value /
         kv_bytes_per_token(program).value;
}

// Tables 2 x 256,000 and a final norm 256; a layer has attention 4 x 65,536, MLP 3 x 131,072 and norms 512.
constexpr Count plain_llama = 512'256 + (4 * 655'872);

TEST(Families, LlamaBiasesAndTying) {
  EXPECT_EQ(parameters(config("llama")), plain_llama);
  EXPECT_EQ(parameters(config("llama", R"("tie_word_embeddings": true)")), plain_llama - 256'000);
  EXPECT_EQ(parameters(config("llama", R"("attention_bias": true)")), plain_llama + 4096);
  EXPECT_EQ(parameters(config("llama", R"("mlp_bias": true)")), plain_llama + 5120);
}

TEST(Families, EachHasFactsThatItsConfigLeavesOut) {
  EXPECT_EQ(parameters(config("qwen2")), plain_llama + 3072);       // Q, K and V biases
  EXPECT_EQ(parameters(config("mistral")), plain_llama - 393'216);  // 8 KV heads
  EXPECT_EQ(parameters(config("mistral", R"("num_key_value_heads": null)")), plain_llama);
  EXPECT_EQ(parameters(config("qwen3", R"("head_dim": 8)")), plain_llama + 64);               // QK norms
  EXPECT_EQ(parameters(config("qwen3")), plain_llama + (Count{4} * ((15 * 262'144) + 256)));  // heads of 128
}

TEST(Families, Windows) {
  EXPECT_EQ(cached_tokens(config("mistral")), 4 * 4096);
  EXPECT_EQ(cached_tokens(config("mistral", R"("sliding_window": null)")), 40'000);
  EXPECT_EQ(cached_tokens(config("llama", R"("sliding_window": 100)")), 40'000);
  EXPECT_EQ(cached_tokens(config("qwen2", R"("sliding_window": 100, "max_window_layers": 1)")), 40'000);
  EXPECT_EQ(cached_tokens(config(
                "qwen2", R"("sliding_window": 100, "max_window_layers": 1, "use_sliding_window": true)")),
            10'300);
  EXPECT_EQ(cached_tokens(config("mistral", R"("sliding_window": 100, "layer_types":
      ["full_attention", "sliding_attention", "full_attention", "sliding_attention"])")),
            20'200);
}

// The totals that the publishers' checkpoints hold.
TEST(Presets, HaveThePublishedParameterCounts) {
  for (const auto& [name, count] :
       std::vector<std::pair<const char*, Count>>{{"llama-2-7b", 6'738'415'616},
                                                  {"llama-3.1-8b", 8'030'261'248},
                                                  {"llama-3.1-405b", 405'853'388'800},
                                                  {"Llama_3.2_1B", 1'235'814'400},
                                                  {"mistral-7b-v0.1", 7'241'732'096},
                                                  {"qwen2.5-0.5b", 494'032'768},
                                                  {"qwen2.5-72b", 72'706'203'648},
                                                  {"qwen3-0.6b", 596'049'920},
                                                  {"qwen3-32b", 32'762'123'264}}) {
    EXPECT_EQ(parameter_count(lowered(load_model(name))), count) << name;
  }
}

TEST(Config, DtypeAndLongestContext) {
  EXPECT_EQ(model_from(config("llama")).dtype, std::nullopt);
  EXPECT_EQ(model_from(config("llama", R"("torch_dtype": "float32")")).dtype, formats::fp32);
  EXPECT_EQ(model_from(config("llama", R"("torch_dtype": "float32", "dtype": "float16")")).dtype,
            formats::fp16);
  const auto longest = [](const std::string& rope) {
    return model_from(config("qwen2", R"("max_position_embeddings": 32768, "rope_scaling": )" + rope))
        .max_context;
  };
  EXPECT_EQ(longest("null"), 32'768);
  EXPECT_EQ(longest(R"({"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768})"),
            131'072);
  EXPECT_EQ(longest(R"({"rope_type": "llama3", "factor": 8.0})"), 32'768);
}

TEST(Config, DefaultsThatShapeTheModelAreNoted) {
  EXPECT_THAT(model_from(config("mistral")).defaults,
              testing::UnorderedElementsAre("num_key_value_heads = 8", "sliding_window = 4096",
                                            "tie_word_embeddings = false"));
  EXPECT_THAT(load_preset("llama-3.1-8b").defaults, ElementsAre());
}

TEST(Config, WhatIsNotExactIsRefusedByName) {
  EXPECT_THAT(REFUSAL(model_from(config("t5"))), HasSubstr("model_type \"t5\" is not supported"));
  EXPECT_THAT(REFUSAL(model_from("{}")), HasSubstr("model_type is missing"));
  EXPECT_THAT(REFUSAL(model_from(config("qwen2", R"("architectures": ["Qwen2ForRewardModel"])"))),
              HasSubstr("Qwen2ForRewardModel"));
  EXPECT_THAT(REFUSAL(model_from(config("llama", R"("dtype": "float8_e4m3fn")"))),
              HasSubstr("float8_e4m3fn"));
  EXPECT_THAT(REFUSAL(model_from(config("gemma2", R"("use_bidirectional_attention": true)"))),
              HasSubstr("use_bidirectional_attention"));
  EXPECT_THAT(REFUSAL(model_from(config("llama", R"("n_layer": 5)"))),
              HasSubstr("n_layer, which means the same, is 5"));
}

TEST(Config, BadSizesAreNamed) {
  const auto with = [](const char* from, const char* to) {
    return REFUSAL(model_from(replaced(config("llama"), from, to)));
  };
  EXPECT_THAT(with("vocab_size", "other"), HasSubstr("config.json: vocab_size is missing"));
  EXPECT_THAT(with("256", "\"256\""), HasSubstr("hidden_size: found \"256\""));
  EXPECT_THAT(with("256", "true"), HasSubstr("hidden_size: found true"));
  EXPECT_THAT(with("256", "256.5"), HasSubstr("hidden_size: found 256.5"));
  EXPECT_THAT(with("256", "NaN"), HasSubstr("hidden_size"));
  EXPECT_THAT(with("256", "250"), HasSubstr("add head_dim"));
  EXPECT_THAT(with("512", "-512"), HasSubstr("intermediate_size: -512 is too small"));
  EXPECT_THAT(with(": 4,", ": 5000,"), HasSubstr("limit of 4,096"));
  EXPECT_THAT(with("32", "32, \"num_key_value_heads\": 5"),
              HasSubstr("not a multiple of num_key_value_heads"));
  EXPECT_THAT(with("32", R"(32, "layer_types": ["full_attention"])"), HasSubstr("layer_types has 1 entries"));
  EXPECT_EQ(with("256", "256.0"), "accepted");
}

TEST(Checkpoints, AreNamedAfterTheirFolderAndGoBeforePresets) {
  const Scratch scratch;
  write_file("qwen3-8b/config.json", config("llama"));
  EXPECT_EQ(load_model("qwen3-8b").hidden, 256);
  EXPECT_EQ(load_model("qwen3-8b/").name, "qwen3-8b");
  write_file("models--org--Tiny-1M/snapshots/abc/config.json", config("llama"));
  EXPECT_EQ(load_model("models--org--Tiny-1M/snapshots/abc").name, "Tiny-1M");
  EXPECT_THAT(REFUSAL(load_model("llama-3.1-8b-instruct")), HasSubstr("did you mean llama-3.1-8b?"));
}

}  // namespace
}  // namespace tierline::test
