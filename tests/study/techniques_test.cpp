// Pages, prefixes, chunks and speculation, against figures worked by hand. T-numbers name the cases.
#include "support/deployments.hpp"
#include "tierline/model/load.hpp"
#include "tierline/study/explain.hpp"

namespace tierline::test::techniques {
namespace {

constexpr PhaseKind prefill = PhaseKind::prefill;
constexpr PhaseKind decode = PhaseKind::decode;
constexpr Count llama_token = 131'072;

Count cache_bytes(const Deployment& deployment) {
  const Capacity capacity = evaluate(deployment).capacity;
  return (capacity.held.kv + capacity.reserves.pages).value;
}

TEST(Paging, T11EachSequenceRoundsUpAndOnlyWholePagesAreShared) {
  Count pages = 0;
  for (const Count length : {1, 16, 17, 1000}) pages += pages_for({.tokens = length}, 16);
  EXPECT_EQ(pages, 67);

  Deployment deployment = deploy("llama-3.1-8b", "h100-sxm", {4, 200, 1, 100});
  deployment.flags.page_tokens = 16;
  EXPECT_EQ(cache_bytes(deployment), llama_token * 16 * 34);
  EXPECT_EQ(evaluate(deployment).capacity.reserves.pages.value, llama_token * 4 * 8);
}

TEST(Prefix, IsNeitherComputedAgainNorHeldTwice) {
  const auto work = [](Workload workload) {
    return evaluate(deploy("llama-3.1-8b", "h100-sxm", workload)).phases[prefill].totals.matrix.value;
  };
  constexpr double head = 1'050'673'152;
  EXPECT_EQ(work({1, 4000, 1, 3000}), work({1, 4000, 1}) - work({1, 3000, 1}) + head);

  const Evaluation shared = evaluate(deploy("llama-3.1-8b", "h100-sxm", {8, 4000, 2, 3000}));
  EXPECT_EQ(shared.capacity.held.kv.value, (3000 + (8 * 1001)) * llama_token);
  EXPECT_EQ(role_traffic(shared, decode, Role::kv_cache, Resource::memory),
            (3000 + (8 * 1001)) * llama_token);
  EXPECT_GT(shared.phases[decode].totals.scheduled[Resource::memory].value,
            15e9 + (8.0 * 4001 * llama_token));
}

TEST(Chunks, ReadTheWeightsAndTheCacheAgainButDoTheSameWork) {
  Deployment deployment = deploy("llama-3.1-8b", "h100-sxm", {1, 1000, 1});
  const Evaluation whole = evaluate(deployment);
  deployment.flags.chunk_tokens = 300;
  const Evaluation cut = evaluate(deployment);
  EXPECT_EQ(cut.phases[prefill].totals.matrix, whole.phases[prefill].totals.matrix);
  const auto more = [&](Role role) {
    return role_traffic(cut, prefill, role, Resource::memory) -
           role_traffic(whole, prefill, role, Resource::memory);
  };
  EXPECT_EQ(more(Role::weights), 3 * 32 * 436'224'000.0);
  EXPECT_EQ(more(Role::kv_cache), (300 + 600 + 900) * llama_token);
  EXPECT_NEAR(cut.capacity.held.activations / whole.capacity.held.activations, 0.3, 1e-9);
}

TEST(Chunks, TakeAsManyStepsAsAnEngineThatFillsEach) {
  Random random(12);
  for (int trial = 0; trial < 40; ++trial) {
    Deployment deployment = deploy("smollm2-135m", "h100-sxm", {random.scale(6), random.scale(12), 1});
    const Count chunk = random.scale(10);
    deployment.flags.chunk_tokens = chunk;
    const Evaluation evaluation = evaluate(deployment);
    const auto groups =
        group_by(Grouping::tensor, evaluation.phases[prefill].ledger, evaluation.setup.stages[0]);
    const Traffic read =
        std::ranges::find(groups, "o_proj.weight", &Group::name)->totals.compulsory[Resource::memory];
    EXPECT_EQ(read.value / (30 * 576 * 576 * 2),
              ceil_div(deployment.workload.batch * deployment.workload.input, chunk))
        << trial;
  }
}

TEST(Chunks, UnevenStepsAreNoSlowerThanEvenOnes) {
  const auto seconds = [](Workload workload) {
    Deployment deployment = deploy("llama-3.1-8b", "h100-sxm", workload);
    deployment.flags.chunk_tokens = 300;
    return evaluate(deployment).phases[prefill].floor.time.value;
  };
  EXPECT_NEAR(seconds({3, 200, 1}) / seconds({2, 300, 1}), 1, 0.01);
}

TEST(Chunks, AndDraftsSeeTheRightTokensUnderAttentionGroups) {
  Deployment deployment = deploy("mixtral-8x7b", "h200", {3, 4096, 1}, 2);
  deployment.parallel.attention_data = 2;
  const auto work = [](const Deployment& of) { return evaluate(of).phases[prefill].totals.matrix.value; };
  const double whole = work(deployment);
  deployment.flags.chunk_tokens = 1024;
  EXPECT_NEAR(work(deployment) / whole, 1, 1e-12);
  deployment.speculation = speculation_with("qwen3-30b-a3b", load_preset);
  EXPECT_NEAR((work(deployment) - whole) / work(deploy("qwen3-30b-a3b", "h200", {2, 4096, 1})), 1, 1e-12);
}

TEST(RecurrentState, SetsVllmsPageAndIsKeptForEachDraft) {
  Deployment deployment = deploy("qwen3.5-27b", "h200", {10, 1000, 1, 700});
  deployment.engine = find_profile("vllm@0.21");
  const auto setup = set_up(deployment);
  // A layer's state is 48 x 128 x 128 x 4 + 10,240 x 3 x 2 B, and a token takes 4,096.
  EXPECT_EQ(setup.page_tokens, 784);
  EXPECT_EQ(prompts_of(setup, deployment, deployment.workload).cached_tokens, 0);

  const Bytes plain = evaluate(deployment).capacity.reserves.pages;
  deployment.speculation = Speculation{.drafter = Speculation::Drafter::ngram, .tokens = 3};
  EXPECT_EQ((evaluate(deployment).capacity.reserves.pages - plain).value, 784LL * 4096 * 48 * 10 * 3);
}

TEST(Speculation, AHeadOnALaterStageNeedsItsOwnEmbedding) {
  Deployment deployment = deploy("qwen3.5-27b", "h200");
  deployment.speculation = Speculation{};
  EXPECT_EQ(set_up(deployment).draft_weights.value, 0);
  deployment.parallel.pipeline = 2;
  EXPECT_EQ(set_up(deployment).draft_weights.value, 248'320LL * 5120 * 2);
}

double decode_seconds(const Deployment& deployment) {
  return evaluate(deployment).phases[decode].floor.time.value;
}

TEST(Speculation, T28VerifyingTouchesMoreExperts) {
  const Speculation lookup{.drafter = Speculation::Drafter::ngram, .tokens = 4, .acceptance = 0.8};
  EXPECT_DOUBLE_EQ(tokens_per_round(lookup), 3.3616);
  // The case's drafts each take a twentieth of a plain step.
  const auto speed_up = [&](const char* preset) {
    Deployment deployment = deploy(preset, "h100-sxm", {1, 1, 2});
    const double plain = decode_seconds(deployment);
    deployment.speculation = lookup;
    return plain / (decode_seconds(deployment) + (4 * 0.05 * plain / 3.3616));
  };
  EXPECT_NEAR(speed_up("llama-3.1-8b"), 2.80, 0.005);
  EXPECT_NEAR(speed_up("qwen3-30b-a3b"), 1.04, 0.005);
}

TEST(Speculation, ADraftModelTakesTimeAndRoom) {
  Deployment deployment = deploy("llama-3.1-8b", "h100-sxm", {2, 1, 2});
  deployment.speculation = {Speculation::Drafter::model, load_preset("llama-3.2-1b"), 4, 0.8};
  const Evaluation evaluation = evaluate(deployment);
  EXPECT_EQ(evaluation.capacity.held.draft.value, 2 * 1'235'814'400LL);
  EXPECT_EQ(evaluation.capacity.held.kv.value, (llama_token + 32'768) * 2 * 6);
  constexpr double round = 15'009'857'536 + (4 * 2'471'632'896.0);
  EXPECT_NEAR(evaluation.phases[decode].totals.compulsory[Resource::memory].value * 3.3616 / round, 1, 0.001);
  EXPECT_NEAR(evaluation.phases[decode].floor.time.value * 3.35e12 * 3.3616 / round, 1, 0.001);
}

TEST(Speculation, AnEngineLoadsThePredictionHeadOnlyToDraft) {
  Deployment deployment = deploy("deepseek-v3", "h200", {1, 100, 1}, 8);
  deployment.engine = find_profile("vllm");
  EXPECT_EQ(evaluate(deployment).capacity.held.prediction.value, 0);
  deployment.speculation = Speculation{};
  const Holdings held = evaluate(deployment).capacity.held;
  EXPECT_GT(held.prediction.value, 11e9 / 8);
  EXPECT_EQ(held.kv.value, 100 * 62 * 576 * 2);

  deployment.model = load_preset("llama-3.1-8b");
  EXPECT_THAT(REFUSAL(validate(deployment)), HasSubstr("no prediction layers"));
}

TEST(AnyPlacement, HasSoundFloorsAndHeadroomThatAddsUp) {
  Random random(13);
  for (int trial = 0; trial < 120 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const Deployment deployment = random_placement(random);
    validate(deployment);
    const Evaluation evaluation = evaluate(deployment);
    const Phase& request = evaluation.phases[PhaseKind::request];
    for (const TrafficRow& row : request.ledger.traffic) {
      ASSERT_GE(row.compulsory.value, 0);
      ASSERT_GE(row.scheduled.value * (1 + 1e-12), row.compulsory.value);
    }
    const auto decodes = static_cast<double>(deployment.workload.output - 1);
    EXPECT_NEAR((evaluation.phases[prefill].floor.time + (evaluation.phases[decode].floor.time * decodes)) /
                    request.floor.time,
                1, 1e-12);

    const Capacity& capacity = evaluation.capacity;
    const Capacity ideal = capacity_for(evaluation.setup, deployment, deployment.workload, View::ideal);
    EXPECT_GE(spare(ideal), spare(capacity));
    const Growth growth = growth_for(evaluation.setup, deployment, capacity);
    EXPECT_GE(std::min({growth.kv_growth, growth.burst, growth.failed_hosts}).value, 0);
  }
}

TEST(AnyPlacement, IsExplained) {
  Random random(14);
  for (int trial = 0; trial < 12; ++trial) {
    for (const Advice& item : explain(random_placement(random)).advice)
      EXPECT_TRUE(std::isfinite(item.gain.value) && item.gain.value > 0) << trial << item.change;
  }
}

}  // namespace
}  // namespace tierline::test::techniques
