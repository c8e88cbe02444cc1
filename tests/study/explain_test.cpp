#include "tierline/study/explain.hpp"

#include "support/deployments.hpp"
#include "tierline/study/search.hpp"

namespace tierline::test {
namespace {

using testing::Contains;

std::vector<std::string> changes(const Explanation& explanation) {
  std::vector<std::string> names(explanation.advice.size());
  std::ranges::transform(explanation.advice, names.begin(), &Advice::change);
  return names;
}

Advice advice(const Explanation& explanation, std::string_view change) {
  const auto found = std::ranges::find(explanation.advice, change, &Advice::change);
  if (found == explanation.advice.end()) throw std::logic_error("no advice " + std::string(change));
  return *found;
}

TEST(Search, FindsTheFirstValueOrNone) {
  for (Count answer = 3; answer <= 70; ++answer)
    EXPECT_EQ(first_where(3, 70, [&](Count value) { return value >= answer; }), answer);
  EXPECT_EQ(first_where(3, 70, [](Count value) { return value > 70; }), std::nullopt);
}

TEST(Capacity, ItemsAndHeadroom) {
  Deployment deployment = deploy("llama-3.1-8b", "h100-sxm", {32, 8191, 2});
  deployment.headroom.share = 0.25;
  const Capacity capacity = evaluate(deployment).capacity;
  EXPECT_EQ(capacity.held.weights.value, 16'060'522'496);
  EXPECT_EQ(capacity.held.kv.value, 34'359'738'368);
  EXPECT_EQ(capacity.held.activations.value, 369'098'752);  // a chunk of 8,192 tokens, not the whole prefill
  EXPECT_EQ(capacity.held_back.value, 21'235'499'008);
  EXPECT_EQ(capacity.kv_pool_tokens, 360'693);  // (63,706,497,024 - 16,429,621,248) / 131,072
}

TEST(Capacity, EagerCodeDoesNotChunk) {
  Deployment deployment = deploy("llama-3.1-8b", "h100-sxm", {16, 8192, 2});
  EXPECT_TRUE(fits(evaluate(deployment).capacity));
  deployment.attention = AttentionKernel::naive;
  EXPECT_GT(evaluate(deployment).capacity.held.activations.value,
            Count{128} << 30);  // scores and probabilities
}

TEST(Capacity, TheLargestBatchAndInputFitAndOneMoreDoesNot) {
  Random random(9);
  const auto fits_with = [](Deployment deployment, Count Workload::* field, Count value) {
    deployment.workload.*field = value;
    return fits(capacity_for(set_up(deployment), deployment, deployment.workload));
  };
  for (int trial = 0; trial < 60; ++trial) {
    const Deployment deployment = random_deployment(random);
    const auto setup = set_up(deployment);
    for (const auto& [field, most] : {std::pair(&Workload::batch, largest_batch(setup, deployment)),
                                      std::pair(&Workload::input, longest_input(setup, deployment))}) {
      if (!most) continue;
      EXPECT_TRUE(*most == 0 || fits_with(deployment, field, *most)) << trial;
      EXPECT_FALSE(fits_with(deployment, field, *most + 1)) << trial;
    }
  }
}

TEST(TurningPoints, TheLimitDiffersOnTheirTwoSides) {
  const Deployment deployment = deploy("llama-3.1-8b", "h100-sxm", {1, 31, 2});
  const auto points = find_turning_points(deployment, set_up(deployment));
  // A sequence adds 15,026,094,080 FLOP, 15.187 us; and 4,715,520 B, 1.408 us, to the weights' 4,480.55 us.
  const TurningPoint& first = points.front();
  EXPECT_EQ(first.kind, TurningPoint::Kind::new_limit);
  EXPECT_EQ(first.dimension, Dimension::batch);
  EXPECT_EQ(first.value, 326);
  EXPECT_EQ(first.before, Resource::memory);
  EXPECT_EQ(first.limit, Resource::compute);
}

TEST(Advice, EachChangeIsPricedOnItsOwnLedgerAndRanked) {
  const Explanation result = explain(deploy("llama-3.1-8b", "h100-sxm", {32, 8191, 2}));
  EXPECT_THAT(changes(result), testing::UnorderedElementsAre(
                                   "--tp 2", "--dp 2", "--kv fp8", "--draft llama-3.2-1b", "--device h200",
                                   "--weights int4", "--batch 63", "--weights fp8", "twice the FLOP/s"));
  EXPECT_TRUE(std::ranges::is_sorted(result.advice, std::greater(),
                                     [](const Advice& each) { return each.estimated_gain.value; }));
  EXPECT_NEAR(advice(result, "--kv fp8").floor.value, (15.01e9 + 17.18e9 + 0.016e9) / 3.35e12, 1e-6);
  EXPECT_NEAR(advice(result, "--device h200").gain.value, 4.8 / 3.35, 1e-9);
  EXPECT_EQ(advice(result, "twice the FLOP/s").gain.value, 1);
  EXPECT_GT(advice(result, "twice the FLOP/s").request_gain.value, 1.9);
}

TEST(Advice, NamesTheNextLimit) {
  const Explanation result = explain(deploy("llama-3.1-8b", "h100-sxm", {128, 32, 2}));
  EXPECT_EQ(limit_of(result.evaluation.phases[PhaseKind::decode].floor), Resource::memory);
  EXPECT_EQ(advice(result, "--weights int4").limit, Resource::compute);
}

TEST(Advice, WhatMakesItFitComesFirst) {
  const Explanation result = explain(deploy("llama-3.1-70b", "rtx-4090"));
  EXPECT_THAT(result.caveats.warnings, Contains(HasSubstr("does not fit")));
  EXPECT_TRUE(advice(result, "--tp 8").fits);
  EXPECT_TRUE(advice(result, "--device h200").fits);
  EXPECT_FALSE(advice(result, "--weights int4").fits);
  EXPECT_TRUE(std::ranges::is_partitioned(result.advice, &Advice::fits));
}

TEST(Advice, OffersOnlyWhatApplies) {
  Deployment deployment = deploy("llama-3.1-8b", "a100-sxm-80", {1, 8192, 1});
  deployment.kv = formats::fp8;
  EXPECT_THAT(changes(explain(deployment)),
              AllOf(Contains("--weights w8a8"), Not(Contains("--kv fp8")), Not(Contains("--fusion full"))));
  deployment.fusion = Fusion::none;
  deployment.attention = AttentionKernel::naive;
  const Explanation eager = explain(deployment);
  EXPECT_THAT(changes(eager), Contains("--fusion full"));
  EXPECT_EQ(advice(eager, "--attention flash").limit, Resource::compute);
}

TEST(Advice, FewerDevicesWhenTheLinkIsTheLimit) {
  const Explanation result = explain(deploy("llama-3.1-8b", "rtx-4090", {8, 2048, 1}, 8));
  EXPECT_EQ(limit_of(result.evaluation.phases[PhaseKind::prefill].floor), Resource::host_link);
  EXPECT_GT(advice(result, "--tp 4").gain.value, 1);
}

TEST(Advice, SaysWhatAGainRestsOnAndDropsWhatOnlyHarms) {
  EXPECT_THAT(advice(explain(deploy("llama-3.1-8b", "rtx-3090")), "--weights int4").cost,
              HasSubstr("fp16 accumulation"));
  EXPECT_THAT(advice(explain(deploy("llama-3.1-8b", "m3-ultra")), "--tp 2").cost,
              HasSubstr("network at 1.25 GB/s"));
  EXPECT_THAT(advice(explain(deploy("llama-3.1-70b", "h100-sxm")), "--device h200").cost,
              HasSubstr("under 10%"));
  EXPECT_THAT(changes(explain(deploy("llama-3.1-8b", "rtx-4090", {8, 2048, 1}, 8))),
              Not(Contains("--tp 16")));
}

TEST(Caveats, SayWhatTheAnswerRestsOn) {
  const auto caveats = [](const Deployment& deployment) {
    return caveats_for(deployment, evaluate(deployment));
  };
  EXPECT_THAT(caveats(deploy("llama-3.1-8b", "h100-sxm")).warnings, testing::IsEmpty());
  EXPECT_THAT(caveats(deploy("llama-2-7b", "h100-sxm", {1, 4096, 2})).warnings,
              ElementsAre(HasSubstr("more than the 4,096")));
  EXPECT_THAT(caveats(deploy("qwen3-8b", "dgx-spark")).warnings,
              ElementsAre(AllOf(HasSubstr("peak.bf16"), HasSubstr("unverified"))));
  EXPECT_THAT(caveats(deploy("qwen3-0.6b", "t4")).assumptions,
              Contains(HasSubstr("bf16 weights are converted")));
  EXPECT_THAT(caveats(deploy("llama-3.1-405b", "h100-sxm", {}, 16)).assumptions,
              Contains(HasSubstr("network.bandwidth of H100 SXM is 50.0 GB/s")));
}

TEST(Explain, AnswersForAnyDeployment) {
  Random random(10);
  for (int trial = 0; trial < 25; ++trial) {
    const Explanation result = explain(random_deployment(random));
    for (const Advice& item : result.advice)
      EXPECT_TRUE(std::isfinite(item.gain.value) && item.gain.value > 0) << trial << item.change;
  }
}

}  // namespace
}  // namespace tierline::test
