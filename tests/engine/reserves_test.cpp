// How engines take memory, against figures worked by hand. T-numbers name the cases.
#include "support/deployments.hpp"
#include "tierline/engine/overheads.hpp"

namespace tierline::test::reserves {
namespace {

constexpr Count mebibyte = Count{1} << 20;
constexpr Count gibibyte = Count{1} << 30;

Deployment served(const char* preset, const char* device_id, const char* engine, Workload workload = {},
                  Count ranks = 1) {
  Deployment deployment = deploy(preset, device_id, workload, ranks);
  deployment.engine = find_profile(engine);
  return deployment;
}

Count cache_bytes(const Deployment& deployment) {
  const Capacity capacity = evaluate(deployment).capacity;
  return (caches_in(capacity.held) + capacity.reserves.pages).value;
}

TEST(Profiles, TheNearestEarlierOneIsTaken) {
  for (const auto& [asked, taken] :
       {std::pair("vllm@0.13.1", "vllm@0.9"), std::pair("vllm@0.19.1", "vllm@0.14"),
        std::pair("VLLM@v0.20.0", "vllm@0.20"), std::pair("vllm@0.2", "vllm@0.6"),
        std::pair("vllm@0.6.3.post1", "vllm@0.6"), std::pair("vllm@7", "vllm@0.34"),
        std::pair("vllm", "vllm@0.34"), std::pair("TensorRT_LLM@1.0.0rc3", "tensorrt-llm@1.0"),
        std::pair("llama-cpp@b2796", "llama.cpp@b9222")}) {
    EXPECT_EQ(name_of(find_profile(asked)), taken);
  }
  for (const EngineKind kind : every<EngineKind>)
    EXPECT_THAT(find_profile(name_of(kind), purpose_of(kind)).source, Not(testing::IsEmpty()));
  EXPECT_THAT(REFUSAL(find_profile("vlm")), HasSubstr("use vllm, sglang"));
  EXPECT_THAT(REFUSAL(find_profile("vllm@latest")), HasSubstr("vllm@0.19.0"));
}

TEST(Profiles, DefaultsFollowTheDevice) {
  const auto tokens = [](const char* id) {
    return defaults_on(find_profile("vllm"), device(id)).chunk_tokens;
  };
  EXPECT_EQ(tokens("l4"), 2048);
  EXPECT_EQ(tokens("a100-sxm-80"), 2048);
  EXPECT_EQ(tokens("h100-sxm"), 8192);
  EXPECT_EQ(tokens("b200"), 16'384);
  // 512 + 1.5 x 8,192 + 2 x 512 + 8 x 128 MiB of 81,007.
  EXPECT_EQ(default_fraction(find_profile("sglang@0.5.6"), device("h100-sxm"), {8}, 8192, false), 0.817);
  EXPECT_EQ(default_fraction(find_profile("sglang@0.4.6"), device("h100-sxm"), {4}, 8192, false), 0.85);
}

TEST(Windows, T7LlamaCppKeepsAWindowAndAStep) {
  Deployment deployment = served("gemma-3-27b", "h100-sxm", "llama.cpp", {1, 131'071, 1});
  EXPECT_EQ(cache_bytes(deployment), 11'391'729'664);
  deployment.flags.full_windows = true;
  EXPECT_EQ(cache_bytes(deployment), 62 * gibibyte);
}

TEST(Windows, T8VllmPadsItsGroups) {
  Deployment deployment = served("gemma-3-27b", "h100-sxm", "vllm@0.19", {1, 131'071, 1});
  deployment.flags.chunk_tokens = 2048;
  constexpr Count reserved_page = 1'310'720;
  EXPECT_EQ(cache_bytes(deployment), 12'255'232'000 + reserved_page);
  deployment.engine = find_profile("vllm@0.6");
  EXPECT_EQ(cache_bytes(deployment), 62 * gibibyte);
}

TEST(Windows, VllmGrowsAPageUntilAStateFits) {
  // One attention layer of 1,000 B a token, and three recurrent ones of 40,000 B: pages of 48 tokens.
  const CacheShape shape{{{no_window, 1, {1000}}}, 3, {120'000}};
  const Paging paging{.page_tokens = 16, .windows = Windows::grouped};
  EXPECT_EQ(paged_bytes(shape, paging, {2, 100}).value, 2 * (3 + 3) * 48'000);
  EXPECT_EQ(pool_tokens(shape, paging, {60 * 48'000LL}, {1, 100}), 1000);
}

TEST(Budgets, T12EachEngineHasItsOwnRule) {
  const Overheads overheads{.activations = {2 * gibibyte}, .graphs = {gibibyte / 2}};
  const auto pages = [](const char* engine, double fraction, const Overheads& given) {
    return pool_bytes(pool_rule(find_profile(engine), {80 * gibibyte}, {16'060'522'496}, given), fraction)
               .value /
           (2 * mebibyte);
  };
  EXPECT_EQ(pages("vllm@0.19", 0.90, overheads), 28'181);
  EXPECT_EQ(pages("vllm@0.21", 0.92, overheads), 28'744);
  EXPECT_EQ(pages("tensorrt-llm", 0.90, {.activations = {2 * gibibyte}}), 29'049);
  EXPECT_EQ(pages("sglang", 0.90, overheads), 29'205);  // activations are outside its fraction
}

TEST(Budgets, T12VllmDoesNotStartWithLessFreeThanItsFraction) {
  Deployment deployment = served("llama-3.1-8b", "h100-sxm", "vllm@0.19");
  deployment.headroom.share = 0.125;
  EXPECT_TRUE(fits(evaluate(deployment).capacity));
  EXPECT_LT(evaluate(deployment).capacity.memory_fraction, 0.875);  // its default gives way
  deployment.flags.memory_fraction = 0.9;
  EXPECT_EQ(evaluate(deployment).capacity.refusal, Refusal::fraction);
  EXPECT_FALSE(fits(evaluate(deployment).capacity));
}

TEST(Budgets, VllmNeedsRoomForItsLongestSequence) {
  Deployment deployment = served("llama-3.1-8b", "rtx-4090", "vllm@0.19");
  EXPECT_TRUE(fits(evaluate(deployment).capacity));
  deployment.flags.max_context = 131'072;
  EXPECT_FALSE(fits(evaluate(deployment).capacity));
  deployment.engine = find_profile("sglang");
  EXPECT_TRUE(fits(evaluate(deployment).capacity));
  deployment.flags.max_context = 1000;
  EXPECT_EQ(evaluate(deployment).capacity.refusal, Refusal::context);
}

TEST(Budgets, VllmsPoolIsWhatItsTermsLeave) {
  // Llama-3.1-8B on an H100: the sampler's 1,024 x 128,256 x 14 B, and a stream of 8,192 x 4,096 x 2 B, are
  // its peak.
  constexpr Count activations = (1024LL * 128'256 * 14) + (64 * mebibyte) + (120 * mebibyte);
  constexpr Count others = (250 + 8 + 32) * mebibyte;
  constexpr Count pool = (81'007 * mebibyte * 9 / 10) - 16'060'522'496 - activations - others;
  EXPECT_EQ(evaluate(served("llama-3.1-8b", "h100-sxm", "vllm@0.19")).capacity.kv_pool_tokens,
            pool / (2 * mebibyte) * 16);
}

TEST(Buffers, LlamaCppsHoldsLogitsOrScores) {
  const auto buffer = [](const Deployment& deployment) {
    const Capacity capacity = evaluate(deployment).capacity;
    return (capacity.held.activations + capacity.reserves.workspace).value;
  };
  Deployment deployment = served("llama-3.1-8b", "rtx-4090", "llama.cpp", {1, 8191, 1});
  EXPECT_EQ(buffer(deployment), 4 * 512 * (128'256 + 4096));
  deployment.attention = AttentionKernel::naive;
  EXPECT_EQ(buffer(deployment), 4 * 512 * ((4 * 4096) + (33 * 8192)));
}

TEST(Formats, LlamaCppHasItsOwn) {
  Deployment deployment = served("gpt-oss-20b", "rtx-4090", "llama.cpp");
  EXPECT_EQ(plan_for(deployment).numerics.storage.weights.name, "mxfp4_moe");
  deployment.weights = parse_weight_scheme("int4");
  EXPECT_THAT(REFUSAL(plan_for(deployment)), HasSubstr("cannot load int4"));
}

TEST(Formats, TransformersCachesWholeKeysAndValuesForLatentAttention) {
  EXPECT_EQ(evaluate(served("deepseek-v3", "h200", "transformers")).capacity.kv_per_token.value,
            61 * 128 * (192 + 128) * 2);
}

}  // namespace
}  // namespace tierline::test::reserves
