#include "tierline/study/estimation.hpp"

#include <cmath>

#include "support/deployments.hpp"
#include "support/support.hpp"
#include "tierline/estimate/calibration_file.hpp"

namespace tierline::test {
namespace {

Estimates estimated(const Deployment& deployment) { return estimates_of(deployment, evaluate(deployment)); }

std::vector<Doubt> doubts_about(const Deployment& deployment) {
  std::vector<Doubt> doubts;
  const Estimates estimates = estimated(deployment);
  for (const Gap& gap : estimates[PhaseKind::decode].gaps) doubts.push_back(gap.doubt);
  return doubts;
}

TEST(Estimation, AnyEstimateLiesInItsRangeAboveTheFloorAndAddsUp) {
  Random random(7);
  for (int trial = 0; trial < 150; ++trial) {
    Deployment deployment = random_placement(random);
    const Estimates estimates = estimated(deployment);
    deployment.overlap = Overlap::full;
    const Evaluation evaluation = evaluate(deployment);
    for (const PhaseKind kind : every<PhaseKind>) {
      if (!has_phase(deployment.workload, kind)) continue;
      const Estimate& each = estimates[kind];
      SCOPED_TRACE(trial);
      ASSERT_TRUE(std::isfinite(each.high.value));
      EXPECT_EQ(each.floor, evaluation.phases[kind].floor.time);
      EXPECT_TRUE(each.floor <= each.low && each.low <= each.time && each.time < each.high);
      EXPECT_NEAR((each.floor + each.lost + each.overheads) / each.time, 1, 1e-9);
      Seconds parts;
      for (const Seconds part : each.by_part.values) parts += part;
      EXPECT_NEAR(parts / each.time, 1, 1e-9);
    }
    const auto steps = static_cast<double>(deployment.workload.output - 1);
    EXPECT_NEAR((estimates[PhaseKind::prefill].time + (estimates[PhaseKind::decode].time * steps)) /
                    estimates[PhaseKind::request].time,
                1, 1e-9);
  }
}

TEST(Estimation, ListsAllTheBytesAndArithmeticOfAStep) {
  // Llama-3.1-8B has 32 layers of 4,096 x (6,144 + 4,096 + 3 x 14,336) weights, and a head of 4,096 x
  // 128,256.
  const Program program = program_of(deploy("llama-3.1-8b", "h100-sxm"));
  double products = 0;
  double weights = 0;
  double work = 0;
  double cache = 0;
  for (const Call& call : calls_of(program, decode_step(3, 999), device("h100-sxm"), false).calls) {
    if (const auto* product = std::get_if<ProductCall>(&call.work)) {
      products += call.times;
      weights += call.times * product->weights.value;
      work += call.times * product->m * product->n * product->k;
    }
    if (const auto* attention = std::get_if<AttentionCall>(&call.work))
      cache += call.times * attention->cache.value;
  }
  EXPECT_EQ(products, (32 * 4) + 1);
  EXPECT_EQ(weights, 2 * 7'504'658'432.0);
  EXPECT_EQ(work, 3 * 7'504'658'432.0);
  EXPECT_EQ(cache, 3 * 1000 * 131'072.0);
}

TEST(Estimation, AFewStepsStandForALongRun) {
  for (const char* preset : {"llama-3.1-8b", "gemma-3-4b", "qwen3-30b-a3b"}) {
    Deployment deployment = deploy(preset, "h100-sxm", {.batch = 16, .input = 900, .output = 301});
    const Seconds mean = estimated(deployment)[PhaseKind::decode].time;
    Seconds sum;
    for (Count input = 900; input < 1200; ++input) {
      deployment.workload = {.batch = 16, .input = input, .output = 2};
      sum += estimated(deployment)[PhaseKind::decode].time;
    }
    EXPECT_NEAR(sum / mean, 300, 0.5) << preset;
  }
}

TEST(Estimation, MoreWorkIsNeverMuchFaster) {
  Random random(8);
  for (int trial = 0; trial < 150; ++trial) {
    Deployment deployment = random_deployment(random);
    const Seconds before = estimated(deployment)[PhaseKind::request].time;
    (random.coin() ? deployment.workload.batch : deployment.workload.input) *= 2;
    EXPECT_GT(estimated(deployment)[PhaseKind::request].time / before, 0.9) << trial;
  }
}

TEST(Estimation, NamingTheUsualEngineChangesNothing) {
  Deployment deployment = deploy("llama-3.1-70b", "h100-sxm", {.batch = 32, .input = 2048});
  deployment.parallel.pipeline = 4;
  const Seconds unnamed = estimated(deployment)[PhaseKind::request].time;
  deployment.engine = find_profile("vllm");
  EXPECT_NEAR(estimated(deployment)[PhaseKind::request].time / unnamed, 1, 1e-9);
}

TEST(Estimation, AHostThatDecodesManySequencesIsHeldByItsArithmetic) {
  Deployment deployment = deploy("llama-3.1-8b", "rtx-4090", {.batch = 1, .input = 8});
  deployment.engine = find_profile("llama.cpp");
  deployment.weights = parse_weight_scheme("q4_0");
  deployment.flags.gpu_layers = 0;
  const Seconds alone = estimated(deployment)[PhaseKind::decode].time;
  deployment.workload.batch = 30;
  EXPECT_GT(estimated(deployment)[PhaseKind::decode].time / alone, 4);
}

TEST(Estimation, SaysWhatNoMeasurementCovers) {
  Deployment deployment = deploy("llama-3.1-8b", "h100-sxm");
  deployment.engine = find_profile("vllm@0.6");
  EXPECT_THAT(doubts_about(deployment), ElementsAre());
  deployment.speculation = Speculation{.drafter = Speculation::Drafter::ngram};
  EXPECT_THAT(doubts_about(deployment), ElementsAre(Doubt::speculation));
  deployment.speculation.reset();
  deployment.streamed.weight_share = 0.5;
  EXPECT_THAT(doubts_about(deployment), ElementsAre(Doubt::work));
  deployment.streamed = {};
  deployment.machine = device("l40s");  // measured, but under another engine
  EXPECT_THAT(doubts_about(deployment), ElementsAre(Doubt::device));
  deployment.machine = device("h800");
  EXPECT_THAT(doubts_about(deployment), ElementsAre(Doubt::device));
  deployment.machine = device("tpu-v6e");
  EXPECT_THAT(doubts_about(deployment), ElementsAre(Doubt::architecture));

  const Deployment over_pcie = deploy("llama-3.1-70b", "l40s", {.batch = 64}, 8);
  EXPECT_THAT(doubts_about(over_pcie), testing::Contains(Doubt::host));

  Deployment local = deploy("llama-3.1-8b", "rtx-4090");
  local.weights = parse_weight_scheme("q4_k_m");
  EXPECT_EQ(timed_engine(local).kind, EngineKind::llama_cpp);
}

}  // namespace
}  // namespace tierline::test
