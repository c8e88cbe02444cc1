// Each family against figures from outside this project: transformers' counts, or sums worked by hand.
// T-numbers name the cases.
#include "tierline/model/families.hpp"

#include <set>

#include "support/deployments.hpp"
#include "tierline/lower/lower.hpp"
#include "tierline/lower/single_operator.hpp"
#include "tierline/model/read_config.hpp"
#include "tierline/program/residency.hpp"

namespace tierline::test::families {
namespace {

Program in_bf16(const Model& model, Count ranks = 1) {
  return program_of({.model = model,
                     .machine = device("h200"),
                     .weights = parse_weight_scheme("bf16"),
                     .parallel = {.tensor = ranks}});
}

Program preset(const char* name, Count ranks = 1) { return in_bf16(deploy(name, "h200").model, ranks); }

Count held(const Program& program, Role role, Count tokens) {
  return resident_bytes(program, role, prefill_step(1, tokens)).value;
}

Traffic read_in_decode(const Program& program, Role role, Count batch, Count cached) {
  return traffic_of(price(program, decode_step(batch, cached), device("h200")), program, role,
                    Resource::memory);
}

Flops work_of(const Program& program, const Step& step, std::string_view name) {
  const auto groups = group_by(Grouping::op, price(program, step, device("h200")), program);
  return std::ranges::find(groups, name, &Group::name)->totals.matrix;
}

TEST(EveryFamily, MatchesTransformersOnASmallConfig) {
  // Parameters, active parameters, and cache bytes at 5,000 tokens, as transformers 5 builds each.
  struct Known {
    const char* type;
    Count parameters;
    Count active;
    Count cache;
  };
  const std::vector<Known> table{
      {"bloom", 6'575'104, 6'575'104, 40'960'000},
      {"cohere2", 5'501'184, 5'501'184, 35'405'824},
      {"deepseek_v2", 692'973'824, 157'008'128, 46'080'000},
      {"deepseek_v3", 2'144'936'192, 147'398'912, 46'080'000},
      {"deepseek_v32", 2'245'994'752, 248'457'472, 46'080'000},
      {"falcon", 5'536'256, 5'536'256, 1'280'000},
      {"gemma", 53'737'728, 53'737'728, 655'360'000},
      {"gemma2", 41'158'912, 41'158'912, 149'028'864},
      {"gemma3_text", 41'163'008, 41'163'008, 137'920'512},
      {"glm4_moe", 978'903'296, 25'157'888, 10'240'000},
      {"gpt2", 6'836'736, 6'836'736, 40'960'000},
      {"gpt_neox", 4'729'344, 4'729'344, 40'960'000},
      {"gpt_oss", 415'256'064, 17'604'096, 42'008'576},
      {"gptj", 6'819'304, 6'819'304, 40'960'000},
      {"granite", 5'759'232, 5'759'232, 40'960'000},
      {"jamba", 30'499'920, 8'479'824, 1'280'000},
      {"kimi_k2", 2'144'936'192, 147'398'912, 46'080'000},
      {"llama", 5'759'232, 5'759'232, 40'960'000},
      {"llama4_text", 74'998'016, 30'957'824, 163'840'000},
      {"mamba", 3'760'384, 3'760'384, 0},
      {"minimax_m2", 827'359'488, 28'344'576, 163'840'000},
      {"mistral", 4'972'800, 4'972'800, 8'388'608},
      {"mixtral", 27'009'280, 8'134'912, 10'240'000},
      {"nemotron_h", 90'954'752, 43'719'680, 40'960'000},
      {"olmo2", 5'763'328, 5'763'328, 40'960'000},
      {"opt", 4'998'144, 4'998'144, 40'960'000},
      {"phi", 4'726'248, 4'726'248, 40'960'000},
      {"phi3", 5'759'232, 5'759'232, 40'960'000},
      {"qwen2", 5'765'376, 5'765'376, 40'960'000},
      {"qwen2_moe", 555'866'368, 54'122'752, 20'480'000},
      {"qwen3", 37'218'560, 37'218'560, 655'360'000},
      {"qwen3_5_moe_text", 848'064'896, 49'049'984, 20'480'000},
      {"qwen3_5_text", 42'756'480, 42'756'480, 40'960'000},
      {"qwen3_moe", 605'938'048, 11'395'456, 5'120'000},
      {"qwen3_next", 1'653'895'552, 49'574'272, 20'480'000},
      {"starcoder2", 3'486'464, 3'486'464, 2'560'000},
  };
  std::set<std::string_view> untested;
  for (const auto all : {dense_families(), expert_families(), recurrent_families()}) {
    for (const Family& family : all) untested.insert(family.model_type);
  }
  for (const Known& known : table) {
    const std::string text = R"({"model_type": ")" + std::string(known.type) + R"(", "hidden_size": 256,
        "num_hidden_layers": 8, "num_attention_heads": 32, "vocab_size": 1000, "intermediate_size": 512,
        "ffn_dim": 512, "num_experts_per_tok": 2, "hybrid_override_pattern": "M*-EM*-E"})";
    const Model model = read_config(Document{known.type, text});
    const Program program = in_bf16(model);
    EXPECT_EQ(parameter_count(program), known.parameters) << known.type;
    EXPECT_EQ(active_parameter_count(program), known.active) << known.type;
    EXPECT_EQ(held(program, Role::kv_cache, 5000), known.cache) << known.type;
    EXPECT_GT(
        evaluate({.model = model, .machine = device("h200")}).phases[PhaseKind::decode].floor.time.value, 0);
    untested.erase(known.type);
  }
  EXPECT_THAT(untested, ElementsAre());
}

TEST(Wrappers, CountTheirTowersApart) {
  for (const auto& [name, text, vision] : {std::tuple{"gemma-3-4b", 3'880'263'168, 419'816'304},
                                           std::tuple{"llama-4-scout", 107'769'861'120, 871'932'416},
                                           std::tuple{"mistral-small-3.1-24b", 23'572'403'200, 438'958'080},
                                           std::tuple{"qwen3.5-35b-a3b", 34'660'610'688, 446'571'248}}) {
    const Program program = preset(name);
    EXPECT_EQ(parameter_count(program), text) << name;
    EXPECT_EQ(program.idle.vision.value, Count{2} * vision) << name;
  }
}

TEST(Wrappers, TakeDefaultsForWhatANestedConfigOmits) {
  const Model llava =
      read_config(Document{"llava", R"({"model_type": "llava", "text_config": {"vocab_size": 32064},
      "vision_config": {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "image_size": 336, "patch_size": 14}})"});
  EXPECT_EQ(parameter_count(in_bf16(llava)), 6'738'939'904);
  EXPECT_EQ(llava.vision_parameters, 324'487'168);
  EXPECT_THAT(llava.defaults, testing::Contains("num_hidden_layers = 32"));
  const auto qwen_tower = [](const std::string& type, const std::string& sizes) {
    return read_config(Document{type, R"({"text_config": {}, "model_type": ")" + type +
                                          R"(", "vision_config": {)" + sizes + "}}"})
        .vision_parameters;
  };
  EXPECT_EQ(qwen_tower("qwen2_vl", R"("hidden_size": 1536)"), 665'271'296);
  EXPECT_EQ(qwen_tower("qwen2_5_vl", R"("hidden_size": 1280)"), 676'550'144);
}

TEST(Presets, KeepTheirCheckpointsQuantization) {
  const auto bytes = [](const char* name) { return weight_bytes(program_of(deploy(name, "h200"))).value; };
  EXPECT_EQ(bytes("gpt-oss-20b"), 13'761'264'768);  // the total in its index
  EXPECT_NEAR(static_cast<double>(bytes("deepseek-v3")), 673e9, 1e9);
}

TEST(Sharding, ASplitThroughBlocksAddsNoPadding) {
  const auto expert_bytes = [](Count ranks) {
    Deployment deployment = deploy("qwen3-30b-a3b", "h200", {}, ranks);
    deployment.weights = parse_weight_scheme("q4_k_m");
    return resident_bytes(program_of(deployment), Role::experts).value;
  };
  EXPECT_EQ(8 * expert_bytes(8), expert_bytes(1));  // 96 columns each, of blocks of 256
}

TEST(Caches, ThePoolOfAWindowedModelHoldsWholeSequences) {
  const Deployment gemma = deploy("gemma-3-27b", "h100-sxm", {1, 32'768, 1});
  EXPECT_EQ(*evaluate(gemma).capacity.kv_pool_tokens / 32'768, largest_batch(set_up(gemma), gemma));
}

TEST(Wrappers, Gemma3StatesItsLengthAlreadyStretched) {
  const Model model =
      read_config({"config.json", R"({"model_type": "gemma3", "text_config": {"hidden_size": 64,
      "num_hidden_layers": 6, "rope_scaling": {"rope_type": "linear", "factor": 8}}})"});
  EXPECT_EQ(model.max_context, 131'072);
}

TEST(Caches, T1T2T6) {
  EXPECT_EQ(held(preset("llama-3.1-8b"), Role::kv_cache, 8192), 1'073'741'824);
  EXPECT_EQ(held(preset("qwen3-0.6b"), Role::kv_cache, 40'960), 4'697'620'480);
  const Program gemma = preset("gemma-3-27b");
  EXPECT_EQ(held(gemma, Role::kv_cache, 131'072), 11'173'625'856);
  EXPECT_EQ(read_in_decode(gemma, Role::kv_cache, 1, 131'071).value, 11'173'625'856);
}

TEST(Caches, AChunkIsReadOnlyAsFarAsItIsFilled) {
  // 4,096 B a token and layer; 12 layers see all 8,202 tokens, and 36 the 10 of the second chunk.
  EXPECT_EQ(read_in_decode(preset("llama-4-scout"), Role::kv_cache, 1, 8201).value,
            4096.0 * ((12 * 8202) + (36 * 10)));
}

TEST(Tables, T13T14) {
  EXPECT_EQ(parameter_count(preset("llama-3.2-1b")), 1'235'814'400);
  EXPECT_EQ(work_of(preset("llama-3.2-1b"), decode_step(1, 1), "lm_head").value, 525'336'576);
  EXPECT_EQ(read_in_decode(preset("llama-3.1-8b"), Role::weights, 1, 1).value, 15'009'857'536);
  EXPECT_EQ(read_in_decode(preset("llama-3.2-1b"), Role::weights, 1, 1).value, 2'471'632'896);
}

TEST(MixturesOfExperts, T23AllAreHeldAndT24SomeAreRead) {
  const Program qwen = preset("qwen3-30b-a3b");
  EXPECT_EQ(weight_bytes(qwen).value, 61'064'245'248);
  EXPECT_EQ(active_parameter_count(qwen), 3'353'032'704);
  for (const auto& [batch, gigabytes] : {std::pair{1, 6.084}, std::pair{16, 39.796}, std::pair{64, 59.510}}) {
    const Traffic bytes =
        read_in_decode(qwen, Role::weights, batch, 1) + read_in_decode(qwen, Role::experts, batch, 1);
    EXPECT_NEAR(bytes.value / 1e9, gigabytes, 0.001);
  }
  EXPECT_EQ(work_of(qwen, decode_step(64, 1), "expert_up_proj").value, 2.0 * 64 * 8 * 48 * 2048 * 768);
}

TEST(MixturesOfExperts, OneLayerAlone) {
  const Plan plan{.numerics = numerics_on(device("h200")),
                  .parallel = {.tensor = 2},
                  .routing = parse_routing("balanced")};
  const SingleOperator op =
      lower_moe({.tokens = 4, .hidden = 1000, .intermediate = 600, .experts = 64, .top_k = 3}, plan);
  const Totals totals = totals_of(price(op.program, op.step, device("h200")));
  EXPECT_EQ(totals.matrix.value, 2 * 12 * 3 * 300'000);
  // Twelve experts of three matrices, tokens in and out, and an index and a weight for each route.
  EXPECT_EQ(totals.compulsory[Resource::memory].value, (12 * 3 * 600'000) + 16'000 + 96);
}

TEST(LatentAttention, HoldsOneLatentOnEveryRankAndTakesTheCheaperForm) {
  EXPECT_EQ(kv_bytes_per_token(preset("deepseek-v3", 8)).value, 70'272);
  const Program deepseek = preset("deepseek-v3");
  EXPECT_EQ(read_in_decode(deepseek, Role::kv_cache, 1, 999).value, 70'272'000);
  constexpr double heads = 61 * 128;
  EXPECT_EQ(work_of(deepseek, decode_step(1, 999), "attention").value, heads * 1000 * 2 * (576 + 512));
  EXPECT_EQ(work_of(deepseek, prefill_step(1, 1000), "attention").value, heads * 500'500 * 2 * (192 + 128));
}

TEST(LatentAttention, AnIndexerReadsEverythingSoThatAttentionNeedNot) {
  const Program sparse = preset("deepseek-v3.2");
  EXPECT_EQ(held(sparse, Role::kv_cache, 100'000), Count{100'000} * 70'272);
  EXPECT_EQ(read_in_decode(sparse, Role::kv_cache, 1, 99'999).value, 2048 * 70'272);
  EXPECT_EQ(read_in_decode(sparse, Role::index_cache, 1, 99'999).value, 100'000.0 * 61 * 132);
  EXPECT_EQ(work_of(sparse, decode_step(1, 99'999), "indexer").value, 100'000.0 * 61 * 64 * 2 * 128);
}

TEST(RecurrentLayers, ReadAndRewriteAStateThatDoesNotGrow) {
  // 23 layers of 64 x 64 x 128 in fp32, and 3 earlier inputs of 6,144 channels in bf16.
  constexpr Count state = Count{23} * ((524'288 * 4) + (18'432 * 2));
  const Program nemotron = preset("nemotron-3-nano-30b-a3b");
  EXPECT_EQ(held(nemotron, Role::state, 10), state);
  EXPECT_EQ(held(nemotron, Role::state, 100'000), state);
  EXPECT_EQ(read_in_decode(nemotron, Role::state, 5, 100).value, state * 2 * 5);
  EXPECT_EQ(traffic_of(price(nemotron, prefill_step(1, 100), device("h200")), nemotron, Role::state,
                       Resource::memory)
                .value,
            state);
}

TEST(PredictionLayers, MatchThePublishedCheckpoint) {
  const Deployment glm = deploy("glm-4.5", "h200", {}, 8);
  // The Hub's count for the layer, less 160 router biases, which are not parameters.
  EXPECT_EQ(parameter_count(lower_prediction(glm.model, {.numerics = plan_for(glm).numerics})),
            5'539'962'272 - 160);
  const Capacity capacity = evaluate(glm).capacity;
  EXPECT_EQ(required(capacity),
            capacity.held.weights + capacity.held.prediction + capacity.held.kv + capacity.held.activations);
  EXPECT_GT(capacity.held.prediction.value, 1'300'000'000);
}

}  // namespace
}  // namespace tierline::test::families
