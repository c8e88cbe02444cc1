#include <cmath>
#include <set>

#include "support/support.hpp"
#include "support/surveys.hpp"
#include "tierline/measure/curve_fits.hpp"
#include "tierline/measure/ring.hpp"

namespace tierline::test {
namespace {

TEST(Harness, StatisticsShrugOffAnOutlier) {
  const std::vector<Seconds> samples{{12}, {10}, {100}, {11}, {16}};
  const Statistics statistics = summarize(samples, {0.2});
  EXPECT_EQ(statistics.median.value, 12);
  EXPECT_EQ(statistics.trimmed_mean.value, 13);  // of 11, 12 and 16
  EXPECT_EQ(statistics.fastest.value, 10);
  EXPECT_DOUBLE_EQ(statistics.spread.value, 5.0 / 12);  // the quartiles are 11 and 16
  EXPECT_TRUE(statistics.is_settled);                   // 0.929 x 0.417 / sqrt(5) is 0.173
  EXPECT_FALSE(summarize(samples, {0.17}).is_settled);
}

/// Work on a clock of its own: a repetition takes a microsecond, and starting a run takes five.
struct PretendWork {
  std::vector<Count> runs;
  int checks = 0;
  std::function<double(std::size_t run)> slowdown = [](std::size_t) { return 1; };

  Trial trial() {
    return {.run =
                [this](Count repetitions) {
                  runs.push_back(repetitions);
                  return Seconds{(5e-6 + (1e-6 * static_cast<double>(repetitions))) * slowdown(runs.size())};
                },
            .check = [this] { ++checks; }};
  }
};

TEST(Harness, RepeatsUntilTheClocksCostVanishesWhateverTheFirstRunsCost) {
  PretendWork work{.slowdown = [](std::size_t run) { return run == 1 || run == 3 ? 10'000 : 1; }};
  const Statistics statistics = measure(work.trial(), {.sample = {0.002}, .least_samples = 7});
  EXPECT_GE(work.runs.back(), 1995);
  EXPECT_LE(work.runs.back(), 2400);
  EXPECT_NEAR(statistics.median.value, 1e-6, 3e-9);
  EXPECT_EQ(statistics.samples, 7);
  EXPECT_TRUE(statistics.is_settled);
  EXPECT_EQ(work.checks, 1);
}

TEST(Harness, AWarmUpThatWasHeldUpThroughoutIsDoneAgain) {
  PretendWork work{.slowdown = [](std::size_t run) { return run <= 2 ? 10'000 : 1; }};
  EXPECT_NEAR(measure(work.trial(), {}).median.value, 1e-6, 3e-9);
}

TEST(Harness, NoiseUsesUpTheBudgetAndIsReported) {
  PretendWork work{.slowdown = [](std::size_t run) { return run % 2 == 0 ? 1 : 2; }};
  const Statistics statistics = measure(work.trial(), {.sample = {0.002}, .budget = {0.1}});
  EXPECT_FALSE(statistics.is_settled);
  EXPECT_THAT(statistics.samples,
              AllOf(testing::Ge(27), testing::Le(35)));  // of 2 to 2.4 ms and twice that, in turn
  EXPECT_GT(statistics.spread.value, 0.45);
}

TEST(Harness, AColdSampleIsOneRepetitionAfterAnEviction) {
  PretendWork work;
  Trial trial = work.trial();
  trial.evict = [&] { work.runs.push_back(0); };
  measure(trial, {.least_samples = 3});
  EXPECT_THAT(work.runs, ElementsAre(1, 1, 0, 1, 0, 1, 0, 1));
}

TEST(Harness, AWrongResultOrAVanishedLoopGivesNoTime) {
  PretendWork work;
  Trial trial = work.trial();
  trial.check = [] { require_right(false, "it"); };
  EXPECT_THROW(measure(trial, {}), WrongResult);
  EXPECT_THROW(measure({.run = [](Count) { return Seconds{1e-7}; }, .check = [] {}}, {}), WrongResult);
}

TEST(Counting, PayloadTrafficAndWriteAllocateAreKeptApart) {
  const Reading copy{.work = stream_work(Stream::copy, {0x1p30}, false), .time = {.median = {1e-3}}};
  EXPECT_NEAR(payload_rate(copy).value, 1073.7e9, 0.05e9);
  EXPECT_NEAR(traffic_rate(copy).value, 2147.5e9, 0.05e9);
  const Reading triad{.work = stream_work(Stream::triad, {8e8}, true), .time = {.median = {0.1}}};
  EXPECT_DOUBLE_EQ(payload_rate(triad).value, 24e9);
  EXPECT_DOUBLE_EQ(moved_rate(triad).value, 24e9);
  EXPECT_DOUBLE_EQ(traffic_rate(triad).value, 32e9);
  EXPECT_EQ(stream_work(Stream::read, {64}, true).allocated.value, 0);
}

TEST(Rings, ALapVisitsEveryNodeOnceAndFewStepsRepeat) {
  Random random(5);
  for (int trial = 0; trial < 40; ++trial) {
    const Ring ring(static_cast<std::uint32_t>(random.scale(12)));
    std::set<std::uint32_t> nodes;
    std::set<Count> steps;
    for (std::uint32_t hops = 0; hops < ring.nodes; ++hops) {
      nodes.insert(ring.node_at(hops));
      steps.insert(Count{ring.node_after(hops + 1)} - ring.node_at(hops));
    }
    EXPECT_EQ(nodes.size(), ring.nodes);
    EXPECT_EQ(*nodes.rbegin(), ring.nodes - 1);
    EXPECT_GE(steps.size(), ring.nodes / 3);
  }
}

constexpr Count kib = 1024;
constexpr Count mib = kib * kib;

/// Latencies of 1, 4, 20 and 90, with edges that are soft. One reading in twenty is disturbed.
Curve noisy_latencies(std::span<const Bytes> caches, double per_doubling, Random& random) {
  const auto measure_at = [&](Bytes size) {
    const auto missed = [&](int level) { return std::max(1 - std::pow(caches[level] / size, 3), 0.0); };
    const double noise =
        random.between(1, 20) == 1 ? 1.8 : 1 + (0.01 * static_cast<double>(random.between(0, 4)));
    return reading_of(size.value, 0, (1 + (3 * missed(0)) + (16 * missed(1)) + (70 * missed(2))) * noise);
  };
  Curve curve = trace(Sweep::latency, "", sizes_between({4 * kib}, {1024 * mib}, per_doubling), measure_at);
  retrace(curve, {1024 * mib}, measure_at);
  return curve;
}

TEST(CacheSizes, AreFoundInNoisyCurves) {
  Random random(11);
  for (int trial = 0; trial < 100; ++trial) {
    const std::array caches{Bytes{random.between(32, 128) * kib}, Bytes{random.between(1024, 2048) * kib},
                            Bytes{random.between(16, 96) * mib}};
    const auto found = find_caches(noisy_latencies(caches, random.coin() ? 2 : 4, random).points);
    ASSERT_EQ(found.size(), 3U) << trial;
    for (int level = 0; level < 3; ++level) {
      EXPECT_NEAR(found[level].size / caches[level], 1, 0.3) << trial;
      EXPECT_NEAR(time_each(found[level].typical).value / (std::array{1, 4, 20}[level]), 1, 0.1) << trial;
    }
  }
}

TEST(CacheSizes, AFlatCurveHasNoneAndAnUnseenCacheStaysUnmatched) {
  std::vector<Reading> flat;
  for (const Bytes size : sizes_between({kib}, {mib}, 2)) flat.push_back(reading_of(size.value, 64, 1));
  EXPECT_TRUE(find_caches(flat).empty());

  const std::vector<FoundCache> found{{{1100 * kib}}, {{20 * mib}}};
  const auto matches = match_caches(found, std::vector<Bytes>{{48 * kib}, {1280 * kib}, {48 * mib}});
  EXPECT_FALSE(matches[0]);
  EXPECT_EQ(matches[1]->size.value, 1100 * kib);
  EXPECT_EQ(matches[2]->size.value, 20 * mib);
}

TEST(LinkFits, RecoverALineAndAreNotBentByCachedSizes) {
  std::vector<Reading> points;
  for (const Bytes size : sizes_between({4}, {64 * mib}, 0.5))
    points.push_back(reading_of(size.value, as_traffic(size).value, 2e-6 + (as_traffic(size).value / 25e9)));
  const LinkFit exact = *fit_link(points);
  EXPECT_NEAR(exact.latency->value, 2e-6, 1e-15);
  EXPECT_NEAR(exact.bandwidth.value, 25e9, 1);
  EXPECT_LT(exact.worst_miss.value, 1e-9);

  for (Reading& point : points) {
    if (point.size.value >= 256 * kib && point.size.value <= 4 * mib) point.time.median.value /= 2;
  }
  const LinkFit bent = *fit_link(points);
  EXPECT_NEAR(bent.latency->value, 2e-6, 0.2e-6);
  EXPECT_NEAR(bent.bandwidth.value, 25e9, 0.1e9);
  EXPECT_NEAR(bent.worst_miss.value, 1, 0.05);
  EXPECT_FALSE(fit_link(std::vector{reading_of(4, 4, 2e-6), reading_of(8, 8, 1e-6)}));
}

TEST(Surveys, ATaskThatFailsOrIsSkippedStopsOnlyItself) {
  std::string order;
  const std::vector<Task> round{{"round", [&] { order += 'r'; }}};
  const std::vector<Task> others{{"absent", [] { throw Skipped("not here"); }},
                                 {"wrong", [] { require_right(false, "a kernel"); }},
                                 {"wrong", [&] { order += 'w'; }},
                                 {"last", [&] { order += 'l'; }}};
  std::vector<double> shares;
  const Survey survey{.checks = run_tasks(with_rounds(round, others, Depth::brief),
                                          [&](std::string_view, double done) { shares.push_back(done); })};
  EXPECT_EQ(order, "rrrrlr");
  EXPECT_THAT(checks_that(survey, Check::Status::skipped), ElementsAre("absent: not here"));
  EXPECT_THAT(checks_that(survey, Check::Status::failed),
              ElementsAre("wrong: the result of a kernel differs from its reference"));
  EXPECT_TRUE(std::ranges::is_sorted(shares));
  EXPECT_EQ(shares.back(), 1);
}

TEST(Surveys, TheBestRoundStandsAndRoundsThatDisagreeAreNoise) {
  Survey survey{.levels = {{.name = "DRAM"}}};
  std::vector<Reading>& rounds = survey.levels[0].streams[Stream::read].rounds;
  rounds = {reading_of(1, 97, 1), reading_of(1, 100, 1), reading_of(1, 50, 1)};
  note_unsteady(survey);
  EXPECT_EQ(read_rate(survey, Resource::memory)->value, 100);
  EXPECT_THAT(survey.noise, ElementsAre());
  rounds[0] = reading_of(1, 80, 1);
  note_unsteady(survey);
  EXPECT_THAT(survey.noise, ElementsAre("rates varied (DRAM reads by 20%)"));
}

}  // namespace
}  // namespace tierline::test
