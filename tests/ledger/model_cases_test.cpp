// Whole models, against figures worked by hand from their shapes. A-numbers name the cases.
#include "support/deployments.hpp"
#include "tierline/program/residency.hpp"
#include "tierline/study/turning_points.hpp"
#include "tierline/study/working_sets.hpp"

namespace tierline::test {
namespace {

using enum Resource;

const Phase& decode(const Evaluation& evaluation) { return evaluation.phases[PhaseKind::decode]; }

Totals group(const Evaluation& evaluation, Grouping by, std::string_view name,
             PhaseKind phase = PhaseKind::decode) {
  for (const Group& candidate : group_by(by, evaluation.phases[phase].ledger, evaluation.setup.stages[0])) {
    if (candidate.name == name) return candidate.totals;
  }
  throw std::logic_error("no group " + std::string(name));
}

double role_bytes(const Evaluation& evaluation, std::string_view role, PhaseKind phase = PhaseKind::decode) {
  return group(evaluation, Grouping::role, role, phase).compulsory[memory].value;
}

double milliseconds_for(Traffic bytes, const Machine& machine) {
  Totals totals;
  totals.compulsory[memory] = bytes;
  return floor_of(totals, machine, Overlap::full).time.value * 1e3;
}

TEST(Models, A11FeedForwardWeights) {
  const Evaluation llama = evaluate(deploy("llama-3-70b", "h100-sxm", {1, 1, 2}));
  Traffic all_layers;
  for (const char* name : {"gate_proj.weight", "up_proj.weight", "down_proj.weight"}) {
    const Traffic matrices = group(llama, Grouping::tensor, name).compulsory[memory];
    EXPECT_EQ(matrices.value / 80, 469'762'048);
    all_layers += matrices;
  }
  EXPECT_EQ(all_layers.value, 112'742'891'520);
  EXPECT_NEAR(milliseconds_for(all_layers / 80, device("h100-sxm")), 0.420682, 0.0000005);
}

TEST(Models, A12DecodeStreamsAllButTheEmbeddingTable) {
  const Evaluation large = evaluate(deploy("llama-3-70b", "h100-sxm", {1, 1, 2}));
  EXPECT_EQ(parameter_count(large.setup.stages[0]), 70'553'706'496);
  EXPECT_EQ(role_bytes(large, "weights"), 139'006'066'688 + 16'384);  // and one row of the table
  EXPECT_NEAR(decode(large).floor.time.value * 1e3, 41.494, 0.001);
  EXPECT_FALSE(fits(large.capacity));
  const Evaluation small = evaluate(deploy("llama-3-8b", "h100-sxm", {1, 1, 2}));
  EXPECT_EQ(role_bytes(small, "weights"), 15'009'849'344 + 8192);
  EXPECT_NEAR(decode(small).floor.time.value * 1e3, 4.481, 0.001);
  EXPECT_NEAR(milliseconds_for({140e9}, device("h100-sxm")), 41.791, 0.0005);
}

TEST(Models, ATiedHeadStreamsTheTable) {
  const Evaluation tied = evaluate(deploy("llama-3.2-1b", "h100-sxm", {1, 1, 2}));
  EXPECT_EQ(role_bytes(tied, "weights"), 2'471'632'896);
  EXPECT_EQ(group(tied, Grouping::op, "lm_head").matrix.value, 525'336'576);
}

TEST(Models, A13OnlyBandwidthMovesADecodeFloor) {
  EXPECT_NEAR(milliseconds_for({140e9}, device("h200")), 29.167, 0.0005);
  EXPECT_DOUBLE_EQ(milliseconds_for({140e9}, device("gb200")), 17.5);
  Deployment deployment = deploy("llama-3-70b", "h200", {1, 1, 2});
  const Seconds before = decode(evaluate(deployment)).floor.time;
  deployment.machine.peaks[Precision::bf16]->value.value *= 10;
  EXPECT_EQ(decode(evaluate(deployment)).floor.time, before);
}

TEST(Models, A14OneLayersCacheAgainstL2) {
  const auto layer_cache = [](Count heads, Count tokens) {
    Deployment deployment = deploy("llama-2-7b", "h100-sxm", {1, tokens, 1});
    deployment.model.groups[0].layer.mixer = AttentionMixer{heads, heads, 128};
    const auto sets = working_sets(deployment, evaluate(deployment));
    const Bytes size = std::ranges::find(sets, "layer_kv", &WorkingSet::id)->size;
    return std::pair(size.value, *fits_in(size, deployment.machine, l2));
  };
  EXPECT_THAT(layer_cache(32, 1024), testing::Pair(16'777'216, true));
  EXPECT_THAT(layer_cache(32, 3200), testing::Pair(52'428'800, true));
  EXPECT_THAT(layer_cache(32, 8192), testing::Pair(134'217'728, false));
  EXPECT_THAT(layer_cache(96, 2048), testing::Pair(100'663'296, false));
  EXPECT_EQ(fits_in(stored_size(formats::bf16, 4096, 4096), device("h100-sxm"), l2), true);
  EXPECT_EQ(fits_in(stored_size(formats::fp32, 4096, 4096), device("h100-sxm"), l2), false);
}

Count kv_crossing(const Deployment& deployment) {
  for (const TurningPoint& point : find_turning_points(deployment, set_up(deployment))) {
    if (point.kind == TurningPoint::Kind::kv_passes_weights && point.dimension == Dimension::context)
      return point.value;
  }
  return 0;
}

TEST(Models, A15CacheAgainstWeights) {
  Deployment large = deploy("llama-3-70b", "h100-sxm", {1, 8191, 2});
  const Evaluation step = evaluate(large);
  const double cache = role_bytes(step, "kv_read") + role_bytes(step, "kv_write");
  EXPECT_EQ(step.capacity.kv_per_token.value, 327'680);
  EXPECT_EQ(cache, 2'684'354'560);
  EXPECT_NEAR(cache / decode(step).totals.compulsory[memory].value, 0.0189, 0.00005);
  EXPECT_EQ(kv_crossing(large), 424'213);
  EXPECT_EQ(kv_crossing(deploy("llama-3-8b", "h100-sxm")), 114'517);
  large.kv = formats::fp8;
  EXPECT_EQ(evaluate(large).capacity.kv_per_token.value, 163'840);
}

TEST(Models, T29PrefillHasTheCausalTriangleAndOneRowOfLogits) {
  const Evaluation prompt = evaluate(deploy("llama-3.1-8b", "h100-sxm", {1, 8192, 1}));
  const Phase& prefill = prompt.phases[PhaseKind::prefill];
  EXPECT_EQ(prefill.totals.matrix.value, 114'349'209'288'704.0 + 17'594'333'528'064 + 1'050'673'152);
  EXPECT_EQ(limit_of(prefill.floor), compute);
  EXPECT_NEAR(prefill.floor.time.value, 133.34e-3, 0.02e-3);
  EXPECT_EQ(role_bytes(prompt, "kv_write", PhaseKind::prefill), 1'073'741'824);
  EXPECT_EQ(role_bytes(prompt, "kv_read", PhaseKind::prefill), 0);  // they could stay on chip
  EXPECT_EQ(role_bytes(prompt, "logits", PhaseKind::prefill), 513'024);
}

TEST(Models, T31TheDecodeFloorReadsWeightsOnceAndEachCache) {
  EXPECT_NEAR(decode(evaluate(deploy("llama-3.1-8b", "h100-sxm", {1, 8191, 2}))).floor.time.value, 4.801e-3,
              1e-6);
  // With 16 MB of logits, which the worked case leaves out.
  EXPECT_NEAR(decode(evaluate(deploy("llama-3.1-8b", "h100-sxm", {32, 8191, 2}))).floor.time.value, 14.737e-3,
              6e-6);
}

TEST(Models, T32LogitsAreHeldOnlyForPositionsThatNeedThem) {
  const Program program = program_of(deploy("qwen3-0.6b", "h100-sxm"));
  const Tensor& logits = *std::ranges::find(program.tensors, "logits", &Tensor::name);
  EXPECT_EQ(stored_size(logits, {{{1, 32'768, 0, 32'768}}}).value, 19'914'555'392);
  EXPECT_EQ(stored_size(logits, prefill_step(1, 32'768)).value, 607'744);
}

TEST(Models, ASlidingWindowCapsCacheTrafficAndAttention) {
  const Evaluation mistral = evaluate(deploy("mistral-7b-v0.1", "h100-sxm", {2, 10'000, 50}));
  EXPECT_EQ(mistral.capacity.held.kv.value, 2 * 536'870'912);
  EXPECT_EQ(role_bytes(mistral, "kv_read") + role_bytes(mistral, "kv_write"), 2.0 * 536'870'912);
  // 4,096 x 4,097 / 2 pairs until the window is full, then 4,096 for each of 5,904 tokens.
  EXPECT_EQ(group(mistral, Grouping::op, "attention", PhaseKind::prefill).matrix.value,
            2.0 * 32 * 4 * 4096 * (8'390'656 + 24'182'784));
}

TEST(Models, T34TensorParallelismSendsTwoAllReducesALayer) {
  const Evaluation eight = evaluate(deploy("llama-3.1-70b", "h100-sxm", {1, 1, 2}, 8));
  const Traffic layers = group(eight, Grouping::op, "mixer_all_reduce").compulsory[link] +
                         group(eight, Grouping::op, "mlp_all_reduce").compulsory[link];
  EXPECT_EQ(layers.value, 4'587'520);
  EXPECT_EQ(decode(eight).totals.compulsory[link].value, 4'587'520 + 28'672 + 224'448);  // embedding, logits
  EXPECT_EQ(collective_count(eight.setup.stages[0]), 162);
  EXPECT_EQ(decode(evaluate(deploy("llama-3.1-70b", "h100-sxm", {1, 1, 2}))).totals.compulsory[link].value,
            0);
}

TEST(Models, OuterLinksCarryOneRanksShare) {
  const auto sent = [](const char* id, Count ranks, Resource over) {
    return group(evaluate(deploy("llama-3.1-70b", id, {1, 1, 2}, ranks)), Grouping::op,
                 "embedding_all_reduce")
        .compulsory[over]
        .value;
  };
  EXPECT_EQ(sent("h100-sxm", 16, link), 28'672);
  EXPECT_EQ(sent("h100-sxm", 16, network), 2048);
  EXPECT_EQ(sent("rtx-4090", 4, host_link), 24'576);
  EXPECT_EQ(sent("rtx-4090", 4, link), 0);
}

TEST(Models, TokenIdsCrossToTheHostUnlessMemoryIsUnified) {
  EXPECT_EQ(decode(evaluate(deploy("qwen3-8b", "h100-sxm", {5, 9, 2}))).totals.compulsory[host_link].value,
            40);
  EXPECT_EQ(decode(evaluate(deploy("qwen3-8b", "m4-max", {5, 9, 2}))).totals.compulsory[host_link].value, 0);
}

TEST(Models, WithoutOverlapComputeMemoryAndLinksAdd) {
  Deployment deployment = deploy("llama-3.1-70b", "h100-sxm", {32, 100, 2}, 4);
  deployment.overlap = Overlap::none;
  const Evaluation evaluation = evaluate(deployment);
  const Totals& totals = decode(evaluation).totals;
  const double expected = (totals.matrix.value / 989.4e12) + (totals.compulsory[memory].value / 3.35e12) +
                          (totals.compulsory[link].value / 450e9) + (128 / 64e9) + (4 * 256 / 614.4e9);
  EXPECT_DOUBLE_EQ(decode(evaluation).floor.time.value, expected);
}

TEST(Models, ActivationsPeakInTheFeedForward) {
  // Fused: the stream and its norm (4,096 each) with the gated product (14,336), for each of 1,000 tokens.
  Deployment deployment = deploy("llama-3.1-8b", "h100-sxm");
  EXPECT_EQ(peak_activation_bytes(program_of(deployment), prefill_step(1, 1000)).value,
            2000 * (8192 + 14'336));
  // Unfused: the stream, gate, up and their product.
  deployment.fusion = Fusion::none;
  EXPECT_EQ(peak_activation_bytes(program_of(deployment), prefill_step(1, 1000)).value,
            2000 * (4096 + (3 * 14'336)));
}

}  // namespace
}  // namespace tierline::test
