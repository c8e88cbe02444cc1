#include "support/deployments.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/model/load.hpp"
#include "tierline/program/residency.hpp"

namespace tierline::test {
namespace {

Count weight_bytes(const char* preset, const char* weights, Count ranks = 1) {
  Deployment deployment = deploy(preset, "h100-sxm", {}, ranks);
  deployment.weights = parse_weight_scheme(weights);
  return resident_bytes(program_of(deployment), Role::weights).value;
}

// Llama-3.1-8B: 6,979,321,856 weights in 224 matrices of 1,376,256 rows in all, and 1,050,939,392 others.
TEST(Weights, QuantizationSparesEmbeddingHeadAndNorms) {
  constexpr Count others = Count{2} * 1'050'939'392;
  EXPECT_EQ(weight_bytes("llama-3.1-8b", "fp32"), 32'121'044'992);
  EXPECT_EQ(weight_bytes("llama-3.1-8b", "fp8"), others + 6'979'321'856 + 896);
  EXPECT_EQ(weight_bytes("llama-3.1-8b", "w8a8"), others + 6'979'321'856 + 2'752'512);
  EXPECT_EQ(weight_bytes("llama-3.1-8b", "int4"), 5'727'854'592);
  EXPECT_EQ(weight_bytes("llama-3.1-8b", "nvfp4"), others + 3'925'868'544 + 896);
  EXPECT_EQ(weight_bytes("llama-3.1-8b", "mxfp4"), others + 3'707'764'736);
}

TEST(Sharding, T33NormsAreWholeOnEveryRank) {
  EXPECT_EQ(weight_bytes("llama-3.1-70b", "bf16", 8), 17'640'734'720);
}

TEST(Sharding, KvHeadsAreCopiedOnceRanksOutnumberThem) {
  const auto per_token = [](Count ranks) {
    return kv_bytes_per_token(program_of(deploy("llama-3.1-70b", "h100-sxm", {}, ranks))).value;
  };
  EXPECT_EQ(per_token(4), 81'920);
  EXPECT_EQ(per_token(8), 40'960);
  EXPECT_EQ(per_token(16), 40'960);
}

TEST(Sharding, T4AnImpossibleSplitOffersThoseThatWork) {
  EXPECT_THAT(REFUSAL(require_splittable(load_preset("qwen2.5-7b"), {8})),
              AllOf(HasSubstr("28 query heads"), HasSubstr("use --tp 1, 2 or 4")));
  EXPECT_THAT(REFUSAL(require_splittable(load_preset("qwen2.5-7b"), {7})), HasSubstr("4 KV heads"));
  EXPECT_THAT(REFUSAL(require_splittable(load_preset("qwen2.5-7b"), {28})), HasSubstr("feed-forward"));
}

/// Such as "bf16" or "converted to fp16".
std::string in_words(const Arithmetic& arithmetic) {
  return (arithmetic.converts ? "converted to " : "") + std::string(name_of(arithmetic.precision));
}

TEST(Numerics, WeightsUseTheFastestPeakThatTheyCan) {
  const auto matrices = [](const char* id, const char* weights) {
    return in_words(numerics_on(device(id), weights).matrices);
  };
  EXPECT_EQ(matrices("h100-sxm", "fp8"), "fp8");
  EXPECT_EQ(matrices("h100-sxm", "fp32"), "tf32");
  EXPECT_EQ(matrices("h100-sxm", "w8a8"), "int8");
  EXPECT_EQ(matrices("h100-sxm", "int8"), "converted to bf16");
  EXPECT_EQ(matrices("gaudi3", "int4"), "converted to bf16");
  EXPECT_EQ(matrices("rtx-3090", "int4"), "converted to fp16_acc16");
  EXPECT_EQ(matrices("mi355x", "mxfp4"), "fp4");
  EXPECT_EQ(matrices("mi355x", "nvfp4"), "converted to bf16");
  EXPECT_EQ(matrices("h100-sxm", "nvfp4"), "converted to bf16");
  EXPECT_EQ(matrices("a100-sxm-80", "fp8"), "converted to bf16");
  EXPECT_EQ(matrices("b200", "nvfp4"), "fp4");
  EXPECT_EQ(matrices("b300", "w8a8"), "converted to bf16");
  EXPECT_EQ(matrices("rtx-4090", "fp16"), "fp16_acc16");
  EXPECT_EQ(matrices("rtx-4090", "bf16"), "bf16");
  EXPECT_EQ(matrices("t4", "bf16"), "converted to fp16");
  EXPECT_EQ(matrices("tpu-v5e", "fp32"), "converted to bf16");
}

TEST(Numerics, Mxfp4WeightsMeetFp8ActivationsWhereTheHardwareCan) {
  EXPECT_EQ(in_words(plan_for(deploy("gpt-oss-20b", "b200")).numerics.matrices), "fp8");
  EXPECT_EQ(in_words(plan_for(deploy("gpt-oss-20b", "h200")).numerics.matrices), "converted to bf16");
}

TEST(Numerics, ActivationsAreQuantizedOnlyWhereThatIsComputed) {
  EXPECT_EQ(numerics_on(device("h100-sxm"), "fp8").matrices.inputs, formats::fp8);
  EXPECT_EQ(numerics_on(device("a100-sxm-80"), "fp8").matrices.inputs, std::nullopt);
  EXPECT_EQ(in_words(numerics_on(device("a100-sxm-80"), "bf16", "fp8").attention), "converted to bf16");
  EXPECT_EQ(in_words(numerics_on(device("h100-sxm"), "bf16", "int8").attention), "converted to bf16");
}

TEST(Lowering, EveryTensorIsMadeBeforeItIsUsedAndUsedIfItIsMade) {
  Random random(2);
  for (int trial = 0; trial < 100; ++trial) {
    for (const Tensor& tensor : program_of(random_deployment(random)).tensors) {
      ASSERT_FALSE(tensor.consumers.empty()) << tensor.name;
      ASSERT_EQ(tensor.producer.has_value(), tensor.lifetime != Lifetime::model) << tensor.name;
      if (tensor.role == Role::state) continue;  // one operator reads and rewrites it
      ASSERT_TRUE(!tensor.producer || *tensor.producer < tensor.consumers.front()) << tensor.name;
    }
  }
}

}  // namespace
}  // namespace tierline::test
