#include "tierline/estimate/call_time.hpp"

#include "support/support.hpp"
#include "tierline/estimate/timeline.hpp"

// Other tests use the names of resources, which clash with those of constants in a unity build.
namespace tierline::test::timing {
namespace {

using enum Constant;

/// 100 units, 1 TB/s, and 10 TFLOP/s on the vector units.
constexpr Chip round_chip{
    .units = 100, .bandwidth = {1e12}, .vector_peak = {1e13}, .cache = {1e7}, .watts = 100};
constexpr ArithmeticRate hundred_teraflops{{1e14}};

/// Everything at its peak, but for `terms`.
Constants with_terms(std::initializer_list<std::pair<Constant, double>> terms) {
  Constants constants;
  for (const Constant constant : {slowdown, Constant::bandwidth, compute, cache_speed})
    constants[constant] = 1;
  for (const auto& [constant, value] : terms) constants[constant] = value;
  return constants;
}

double microseconds(const decltype(Call::work)& work,
                    std::initializer_list<std::pair<Constant, double>> terms = {}) {
  const CallTime time = time_of({.work = work}, round_chip, with_terms(terms));
  return (time.busy + time.latency).value * 1e6;
}

TEST(CallTime, AThinProductStreamsItsWeights) {
  const ProductCall call{
      .m = 1, .n = 6400, .k = 1000, .weights = {1e7}, .between = {1e7}, .rate = hundred_teraflops};
  EXPECT_NEAR(microseconds(call), 10, 1e-9);
  EXPECT_NEAR(microseconds(call, {{Constant::bandwidth, 0.8}, {latency_us, 3}}), 15.5, 1e-9);
  // The working set equals the cache, so half of it is found there and moves twice as fast.
  EXPECT_NEAR(microseconds(call, {{cache_reach, 1}, {cache_speed, 2}}), 7.5, 1e-9);
  // Widening 6.4 million weights at 100 operations each takes 64 us, and a tile of 16 rows 2.048 more.
  EXPECT_NEAR(microseconds(call, {{vector_work, 100}}), 66.048, 1e-9);
}

TEST(CallTime, NoFactorMovesBytesFasterThanThePeak) {
  // 10 MB at 1 TB/s.
  const ProductCall call{.m = 1, .n = 6400, .k = 1000, .weights = {1e7}, .rate = hundred_teraflops};
  EXPECT_NEAR(microseconds(call, {{Constant::bandwidth, 0.8}, {slowdown, 0.9}}), 11.25, 1e-9);
  EXPECT_NEAR(microseconds(call, {{Constant::bandwidth, 0.8}, {slowdown, 0.5}}), 10, 1e-9);
}

TEST(CallTime, OneTileTooManyCostsAWave) {
  // With small tiles made dear, 128 x 256 x 1,000 is 65.536 us on one unit.
  const auto with_tiles = [](double tiles, double lost) {
    return microseconds(ProductCall{.m = 128, .n = 256 * tiles, .k = 1000, .rate = hundred_teraflops},
                        {{waves, lost}, {small_tiles, 100}});
  };
  EXPECT_NEAR(with_tiles(100, 1), 65.536, 1e-9);
  EXPECT_NEAR(with_tiles(101, 1), 131.072, 1e-9);
  EXPECT_NEAR(with_tiles(101, 0), 66.19136, 1e-9);
}

TEST(CallTime, PowerHoldsArithmeticBack) {
  // 6.5536 GFLOP at 100 pJ each is 0.65536 J, or 6.55 ms at 100 W: a hundred times the time at the peak.
  ProductCall call{.m = 128, .n = 25600, .k = 1000, .rate = hundred_teraflops};
  EXPECT_NEAR(microseconds(call, {{energy_pj, 100}}), 6553.6, 1e-3);
  call.rate.width = 0.5;
  EXPECT_NEAR(microseconds(call, {{energy_pj, 100}}), 3276.8, 1e-3);
}

TEST(CallTime, AShortKernelOutrunsThePowerLimit) {
  // One that is as long as the burst saves half of the 40%.
  const ProductCall call{.m = 128, .n = 25600, .k = 1000, .rate = hundred_teraflops};
  EXPECT_NEAR(microseconds(call, {{energy_pj, 100}, {burst_us, 6553.6}}), 6553.6 * 0.8, 1e-3);
}

TEST(CallTime, OverlappingActivitiesTakeBetweenTheLongerAndTheirSum) {
  EXPECT_DOUBLE_EQ(overlapped({4}, {2}, 0).value, 4);
  EXPECT_DOUBLE_EQ(overlapped({2}, {4}, 2).value, 5);
  EXPECT_NEAR(overlapped({4}, {2}, 1e9).value, 6, 1e-6);
  EXPECT_DOUBLE_EQ(overlapped({}, {}, 1).value, 0);
}

TEST(CallTime, AttentionOverFewHeadsLeavesUnitsIdleUnlessItSplitsTheKeys) {
  // Ten blocks that draw 1 GB/s each take 1,000 us for 10 MB; a hundred take 100 us.
  const AttentionCall call{
      .keys = 4096, .heads = 10, .kv_heads = 10, .cache = {1e7}, .rate = hundred_teraflops};
  EXPECT_NEAR(microseconds(call, {{unit_gb_s, 1}}), 1000, 0.01);
  EXPECT_NEAR(microseconds(call, {{unit_gb_s, 1}, {splits, 16}}), 100, 0.01);
}

TEST(CallTime, UnfusedOperatorsPayForLaunchesAndRoundTrips) {
  const StreamingCall call{.launches = 1, .fused = 2, .bytes = {1e6}, .spared = {4e6}};
  EXPECT_NEAR(microseconds(call, {{latency_us, 3}}), 3 + 1, 1e-9);
  EXPECT_NEAR(microseconds(call, {{latency_us, 3}, {unfused, 1}}), 9 + 5, 1e-9);
}

TEST(CallTime, ASlowProtocolLosesNoMoreThanTheNextOnesLatency) {
  const auto with_wire = [](double seconds) {
    return microseconds(TransferCall{.wire = {seconds}, .ranks = 8},
                        {{latency_us, 5}, {rank_growth, 0.5}, {small_slowdown, 2}, {small_us, 10}});
  };
  // Six further ranks make each latency four times as long.
  EXPECT_NEAR(with_wire(1e-8), 20 + 0.03, 1e-6);
  EXPECT_NEAR(with_wire(1e-2), 20 + 10'000 + 40, 1e-3);
}

TEST(CallTime, AHostThatIssuesSlowlySetsThePace) {
  const StepCall step{.sequences = 10, .operators = 500};
  const Constants constants = with_terms({{dispatch_us, 20}, {latency_us, 100}, {sequence_us, 5}});
  EXPECT_NEAR(host_time(step, {4e-3}, round_chip, constants).value, 6e-3 + 150e-6, 1e-12);
  EXPECT_NEAR(host_time(step, {40e-3}, round_chip, constants).value, 150e-6, 1e-12);
}

TEST(CallTime, AFullQueueStallsAPipeline) {
  // 300 operators to a stage, against a queue of 100: odds of nine to one.
  EXPECT_DOUBLE_EQ(stall_of({.operators = 600}, 2, with_terms({{stall, 0.05}, {queue, 100}})), 0.95);
}

TEST(Timeline, StagesTakeTurnsUnlessStepsFollowEachOther) {
  const auto stage = [](double seconds) {
    return std::vector<Call>{{{Part::link}, 1, TransferCall{.wire = {seconds}}}};
  };
  Pass pass{.stages = {stage(1), stage(3), stage(2)}, .times = 10};
  const Tuning tuning{round_chip, {{{Part::link}, with_terms({})}}};
  EXPECT_DOUBLE_EQ(total_of(time_of({&pass, 1}, tuning)).value, 60);
  pass.in_flight = 10;
  EXPECT_DOUBLE_EQ(total_of(time_of({&pass, 1}, tuning)).value, 33);
}

}  // namespace
}  // namespace tierline::test::timing
