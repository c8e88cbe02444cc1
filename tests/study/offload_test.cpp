// What the host keeps and computes, against figures worked by hand. T-numbers name the cases.
#include "support/deployments.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/program/residency.hpp"
#include "tierline/study/explain.hpp"

namespace tierline::test::offloading {
namespace {

using enum Resource;
constexpr PhaseKind prefill = PhaseKind::prefill;
constexpr PhaseKind decode = PhaseKind::decode;

/// With round rates: 80 GB/s of host memory, 1,000 on the device, and 25 between them.
Deployment on_a_card(const char* preset, Workload workload = {1, 1, 2}) {
  Deployment deployment = deploy(preset, "rtx-4090", workload);
  for (const char* rate :
       {"host.bandwidth=80GB/s", "memory.bandwidth=1000GB/s", "host_link.bandwidth=25GB/s"})
    override_figure(deployment.machine, rate, "test");
  return deployment;
}

Deployment with_llama_cpp(const char* preset, EngineFlags flags = {}, Workload workload = {1, 1, 2}) {
  Deployment deployment = on_a_card(preset, workload);
  deployment.weights = parse_weight_scheme("q4_k_m");
  deployment.engine = find_profile("llama.cpp");
  deployment.flags = flags;
  return deployment;
}

double seconds(const Deployment& deployment, PhaseKind phase) {
  return evaluate(deployment).phases[phase].floor.time.value;
}

TEST(LlamaCpp, T15ATiedTableIsHeldTwice) {
  const Capacity capacity = evaluate(with_llama_cpp("llama-3.2-1b")).capacity;
  EXPECT_EQ(capacity.held.weights.value, 799'862'784);
  EXPECT_EQ(capacity.on_host.value, 215'470'080);
  EXPECT_EQ(host_bytes(set_up(with_llama_cpp("llama-3.2-1b", {.gpu_layers = 0})).stages[0]).value,
            799'862'784);
}

TEST(LlamaCpp, T22TheHeadGoesFirstThenLayersFromTheLast) {
  const auto on_device = [](Count layers) {
    const Capacity capacity = evaluate(with_llama_cpp("qwen2.5-7b", {.gpu_layers = layers})).capacity;
    return std::pair(capacity.held.weights.value, capacity.kv_per_token.value / 2048);
  };
  EXPECT_THAT(on_device(1), testing::Pair(447'082'496, 0));
  EXPECT_THAT(on_device(28), testing::Pair(4'221'446'144, 27));
  EXPECT_THAT(on_device(29), testing::Pair(4'370'558'976, 28));
  EXPECT_EQ(on_device(999), on_device(29));
}

TEST(LlamaCpp, T26InDecodeTheCpuReadsItsExpertsWhileTheDeviceWaits) {
  const Evaluation evaluation = evaluate(with_llama_cpp("qwen3-30b-a3b", {.cpu_moe = 48}));
  EXPECT_EQ(role_traffic(evaluation, decode, Role::experts, host), 1'097'072'640);
  EXPECT_EQ(role_traffic(evaluation, decode, Role::experts, host_link), 0);
  EXPECT_EQ(role_traffic(evaluation, decode, Role::weights, memory), 822'523'904);
  EXPECT_NEAR(evaluation.phases[decode].floor.time.value, 14.54e-3, 0.005e-3);
  EXPECT_EQ(limit_of(evaluation.phases[decode].floor), host);
}

TEST(LlamaCpp, T27InPrefillTheExpertsCrossOnceAChunk) {
  Deployment deployment = with_llama_cpp("qwen3-30b-a3b", {.cpu_moe = 48}, {1, 2048, 1});
  EXPECT_NEAR(role_traffic(evaluate(deployment), prefill, Role::experts, host_link), 4 * 17'553'162'240.0, 1);
  EXPECT_NEAR(seconds(deployment, prefill), 2.81, 0.005);
  deployment.flags.chunk_tokens = 2048;
  EXPECT_NEAR(seconds(deployment, prefill), 0.70, 0.005);
}

TEST(LlamaCpp, ThirtyTwoSequencesDecodeOnTheDeviceToo) {
  const auto copied = [](Count batch) {
    const Evaluation evaluation = evaluate(with_llama_cpp("qwen2.5-7b", {.gpu_layers = 28}, {batch, 1, 2}));
    return role_traffic(evaluation, decode, Role::weights, host_link);
  };
  EXPECT_EQ(copied(31), 0);
  EXPECT_EQ(copied(32), 4'370'558'976 - 4'221'446'144);
}

TEST(LlamaCpp, TheStreamCrossesOnceBetweenTheTwoRunsOfLayers) {
  const Evaluation evaluation = evaluate(with_llama_cpp("qwen2.5-7b", {.gpu_layers = 15}));
  EXPECT_EQ(role_traffic(evaluation, decode, Role::activations, host_link), 3584 * 2);
}

TEST(LlamaCpp, WithTheCacheOnTheHostTheCpuAttends) {
  Deployment deployment = with_llama_cpp("qwen2.5-7b", {}, {64, 999, 2});
  deployment.streamed.kv_share = 1;
  const Evaluation evaluation = evaluate(deployment);
  EXPECT_EQ(evaluation.capacity.held.kv.value, 0);
  EXPECT_EQ(role_traffic(evaluation, decode, Role::kv_cache, host), 64.0 * 1000 * 57'344);
  EXPECT_EQ(role_traffic(evaluation, decode, Role::kv_cache, host_link), 0);
}

TEST(Streaming, WeightsCrossInEveryStepOnOrOffTheCriticalPath) {
  constexpr double streamed = 32 * 436'224'000.0 / 4;
  constexpr double resident = 15'009'857'536 - streamed;
  Deployment deployment = on_a_card("llama-3.1-8b");
  deployment.streamed.weight_share = 0.25;
  const Evaluation evaluation = evaluate(deployment);
  EXPECT_EQ(evaluation.capacity.held.weights.value, 16'060'522'496 - streamed);
  EXPECT_EQ(evaluation.capacity.on_host.value, streamed);
  EXPECT_EQ(role_traffic(evaluation, decode, Role::weights, memory), resident);
  EXPECT_NEAR(seconds(deployment, decode), streamed / 25e9, 1e-9);

  deployment.streamed.prefetched = false;
  EXPECT_NEAR(seconds(deployment, decode), (streamed / 25e9) + (resident / 1e12), 1e-6);
  deployment.streamed = {.weight_bytes = {static_cast<Count>(streamed)}, .pinned = false};
  override_figure(deployment.machine, "host.bandwidth=50GB/s", "test");
  EXPECT_NEAR(seconds(deployment, decode), 3 * streamed / 50e9, 1e-9);
}

TEST(Streaming, DevicesShareTheirHost) {
  Deployment deployment = on_a_card("llama-3.1-8b", {8, 1, 2});
  deployment.streamed.weight_share = 1;
  deployment.parallel.data = 8;
  EXPECT_NEAR(seconds(deployment, decode), 8 * 32 * 436'224'000.0 / 80e9, 1e-9);
  override_figure(deployment.machine, "host.capacity=100GB", "test");
  EXPECT_EQ(evaluate(deployment).capacity.refusal, Refusal::host);
  override_figure(deployment.machine, "host.capacity=112GB", "test");
  EXPECT_TRUE(fits(evaluate(deployment).capacity));
}

TEST(Streaming, TheFullestHostDecides) {
  Deployment deployment = on_a_card("llama-3.1-70b");
  deployment.streamed.weight_bytes = {Count{1} << 30};
  for (const Parallelism& split :
       {Parallelism{.tensor = 4, .data = 3}, Parallelism{.tensor = 4, .pipeline = 3}}) {
    deployment.parallel = split;
    EXPECT_NEAR(evaluate(deployment).capacity.on_host / deployment.streamed.weight_bytes, 8, 1e-6);
  }
}

TEST(Streaming, StagesThatOverlapShareTheirHostToo) {
  Deployment deployment = on_a_card("llama-3.1-8b", {1, 8, 1});
  deployment.streamed.weight_share = 1;
  deployment.parallel.pipeline = 8;
  EXPECT_NEAR(seconds(deployment, prefill), 32 * 436'224'000.0 / 80e9, 1e-9);
}

TEST(Streaming, ACacheIsReadOneWayAndWrittenTheOther) {
  Deployment deployment = on_a_card("llama-3.1-8b", {2, 1000, 2});
  deployment.streamed.kv_share = 0.5;
  const Evaluation evaluation = evaluate(deployment);
  EXPECT_EQ(evaluation.capacity.held.kv.value, 1001 * 131'072);
  EXPECT_EQ(role_traffic(evaluation, decode, Role::kv_cache, host_link), 1001 * 131'072);
  EXPECT_EQ(evaluation.phases[decode].totals.written[host_link].value, 131'072 + 8);  // and two token ids
}

Machine device_with(const std::string& size) {
  return read_device(
      {"device.toml",
       "[peak]\nfp16 = '50TFLOP/s'\n[memory]\nbandwidth = '256GB/s'\ncapacity = '" + size + "'"});
}

TEST(UnifiedMemory, T47IsOnePoolAndOneBus) {
  for (const auto& [size, gibibytes] : {std::pair("128GiB", 128), std::pair("96GiB", 96)}) {
    Deployment deployment = with_llama_cpp("qwen2.5-7b", {.gpu_layers = 10});
    deployment.machine = device_with(size);
    const Explanation result = explain(deployment);
    const Capacity& capacity = result.evaluation.capacity;
    EXPECT_EQ(capacity.total.value, Count{gibibytes} << 30);
    EXPECT_EQ(capacity.held.weights.value, 4'677'120'000);
    EXPECT_GT(capacity.reserves.runtime.value, 0);
    EXPECT_EQ(capacity.on_host.value, 0);
    EXPECT_EQ(result.evaluation.phases[PhaseKind::request].totals.scheduled[host_link].value, 0);
    EXPECT_THAT(result.caveats.assumptions, testing::Contains(HasSubstr("same pool and bus")));
  }
  Deployment spark = deploy("qwen3-8b", "dgx-spark");
  spark.streamed.weight_share = 0.5;
  EXPECT_THAT(REFUSAL(validate(spark)), HasSubstr("nowhere to offload to"));
}

TEST(Capacity, T38ACardSoldAs80GbHolds82) {
  Deployment deployment = deploy("llama-3.1-8b", "h100-sxm", {1, 500'256, 1});
  deployment.machine = device_with("81559MiB");
  const Capacity capacity = evaluate(deployment).capacity;
  EXPECT_NEAR(as_traffic(required(capacity)).value, 82e9, 1e6);
  EXPECT_EQ(capacity.total.value, 85'520'809'984);
  EXPECT_TRUE(fits(capacity));
}

}  // namespace
}  // namespace tierline::test::offloading
