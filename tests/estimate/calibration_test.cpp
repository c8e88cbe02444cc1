#include <cmath>
#include <set>

#include "support/deployments.hpp"
#include "support/support.hpp"
#include "tierline/estimate/calibration_file.hpp"
#include "tierline/estimate/validation.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline::test {
namespace {

const char* const small_calibration = R"(
era = [{ engine = "vllm", since = "0.8" }, { engine = "vllm", since = "0.14" }]
least_widening = { device = 1.2 }
constants = [
  { values = { slowdown = 1, bandwidth = 0.8, compute = 1, cache_speed = 1, latency_us = 2 }, source = "made up" },
  { device = "sm90", work = "kernels", factors = { latency_us = 3 }, source = "made up" },
  { engine = "vllm", since = "0.8", before = "0.14", variant = "quantized", factors = { latency_us = 5 }, source = "made up" },
  { engine = "server", whole_model = true, factors = { latency_us = 7 }, source = "made up" },
]
[[evidence]]
subject = "streaming"
rows = 40
low = 0.9
high = 1.25
widening = { architecture = 2 }
covered = [{ device = "sm90" }, { device = "h100-sxm" }, { work = "streaming" }]
)";

Calibration calibration_from(const std::string& text) { return read_calibration({"mine.toml", text}); }

/// Moves 4 bytes for each of its elements.
Job copy_job(std::string_view id, Count elements) {
  return job_of(lower_elementwise({1, elements}, {.inputs = 1}), device(id), {},
                numerics_on(device(id)).storage);
}

TEST(Calibration, AppliesEachAdjustmentWithinItsScope) {
  const Calibration calibration = calibration_from(small_calibration);
  const auto latency = [&](const char* id, const char* engine, KernelClass kernels,
                           bool whole_model = false) {
    return constants_for(calibration, platform_of(device(id), parse_release(engine), whole_model),
                         kernels)[Constant::latency_us];
  };
  const KernelClass fp8{Part::matmul, Variant::fp8};
  EXPECT_EQ(latency("a100-sxm-80", "vllm", fp8), 2);
  EXPECT_EQ(latency("h200", "vllm", fp8), 6);
  EXPECT_EQ(latency("h200", "vllm", {Part::link}), 2);
  EXPECT_EQ(latency("h200", "vllm@0.8.0", fp8), 30);
  EXPECT_EQ(latency("h200", "vllm@0.13.9", {Part::matmul, Variant::w4}), 6);
  EXPECT_EQ(latency("h200", "vllm@0.14", fp8), 6);
  EXPECT_EQ(latency("l4", "sglang", fp8, true), 14);
  EXPECT_EQ(latency("l4", "llama.cpp", fp8, true), 2);
  const Scope era = era_of(calibration, parse_release("vllm@0.10.1"));
  EXPECT_EQ(name_of(era.since) + " to " + name_of(era.before), "0.8 to 0.14");
}

TEST(Calibration, AnEstimateAddsUpAndWidensWhereNothingWasMeasured) {
  const Calibration calibration = calibration_from(small_calibration);
  // 335 MB at 3.35 TB/s.
  const Estimate known = estimate(copy_job("h100-sxm", 83'750'000), calibration);
  EXPECT_NEAR(known.floor.value, 100e-6, 1e-12);
  EXPECT_NEAR(known.lost.value, 25e-6, 1e-12);
  EXPECT_NEAR(known.overheads.value, 6e-6, 1e-12);
  EXPECT_NEAR(known.low.value, 0.9 * 131e-6, 1e-12);
  EXPECT_NEAR(known.high.value, 1.25 * 131e-6, 1e-12);
  EXPECT_TRUE(known.gaps.empty());

  const Estimate sibling = estimate(copy_job("h200", 83'750'000), calibration);
  EXPECT_THAT(sibling.gaps, ElementsAre(Gap{Doubt::device, "H200"}));
  EXPECT_NEAR(sibling.high / sibling.time, 1.334, 1e-3);  // e to the root of 0.2231^2 + 0.1823^2
  const Estimate stranger = estimate(copy_job("mi300x", 83'750'000), calibration);
  EXPECT_THAT(stranger.gaps, ElementsAre(Gap{Doubt::architecture, "MI300X"}));
  EXPECT_NEAR(stranger.high / stranger.time, 2.071, 1e-3);
  EXPECT_EQ(stranger.low, stranger.floor);
}

TEST(Calibration, ReadsWhatItWrites) {
  Calibration calibration = calibration_from(small_calibration);
  calibration.adjustments[0].source = "a \"quoted\" \\ name\nwith é";
  const Calibration again = calibration_from(calibration_text(calibration));
  ASSERT_EQ(again.adjustments.size(), 4);
  for (std::size_t i = 0; i < again.adjustments.size(); ++i) {
    EXPECT_EQ(again.adjustments[i].scope, calibration.adjustments[i].scope);
    EXPECT_EQ(again.adjustments[i].values, calibration.adjustments[i].values);
    EXPECT_EQ(again.adjustments[i].factors, calibration.adjustments[i].factors);
    EXPECT_EQ(again.adjustments[i].source, calibration.adjustments[i].source);
  }
  EXPECT_EQ(again.evidence.at(0).covered, calibration.evidence[0].covered);
  EXPECT_EQ(again.evidence[0].widening[Doubt::architecture], 2);
}

TEST(Calibration, RefusesWhatItWouldMisread) {
  const auto with = [](const char* from, const char* to) {
    return REFUSAL(calibration_from(replaced(small_calibration, from, to)));
  };
  EXPECT_THAT(with("latency_us = 3", "latency = 3"),
              AllOf(HasSubstr("mine.toml:6"), HasSubstr("latency_us")));
  EXPECT_THAT(with("latency_us = 3", "latency_us = -3"), HasSubstr("-3 is out of range"));
  EXPECT_THAT(with("latency_us = 3", "latency_us = nan"), HasSubstr("out of range"));
  EXPECT_THAT(with("bandwidth = 0.8", "bandwidth = 0"), HasSubstr("bandwidth is zero"));
  EXPECT_THAT(with("\"kernels\"", "\"kernals\""),
              AllOf(HasSubstr("unknown kind of work \"kernals\""), HasSubstr("kernels, transfers or steps")));
  EXPECT_THAT(with("engine = \"vllm\", since = \"0.8\", before", "before"), HasSubstr("no engine"));
  EXPECT_THAT(with("era =", "format_version = 2\nera ="), HasSubstr("upgrade tierline"));
}

TEST(Calibration, TheBuiltInFitIsKeyedByKnownDevicesAndHasARangeForEverything) {
  std::set<std::string> names{"", "cpu", "probed"};
  for (const Machine& machine : catalogue()) {
    const Platform platform = platform_of(machine, {}, false);
    names.insert(platform.device.values.begin(), platform.device.values.end());
  }
  const Calibration& calibration = built_in_calibration();
  for (const Adjustment& each : calibration.adjustments) {
    EXPECT_TRUE(names.contains(each.scope.device)) << each.scope.device;
    EXPECT_FALSE(each.source.empty());
  }
  for (const Subject subject : every<Subject>)
    EXPECT_EQ(std::ranges::count(calibration.evidence, subject, &Evidence::subject), 1) << name_of(subject);
}

/// Copies of growing size on an H100 that reaches 60% of its bandwidth, and takes 9 us to launch.
std::vector<Observation> slow_copies() {
  std::vector<Observation> all;
  for (Count elements = 1000; elements < 1'000'000'000; elements = elements * 3 / 2)
    all.push_back(
        {copy_job("h100-sxm", elements), {9e-6 + (4.0 * static_cast<double>(elements) / (0.6 * 3.35e12))}});
  return all;
}

Sample sample_from(const std::vector<Observation>& observations) {
  Sample sample;
  for (const Observation& each : observations) sample.push_back(&each);
  return sample;
}

TEST(Fitting, FindsTheTrueConstantsDespiteAnOutlier) {
  std::vector<Observation> copies = slow_copies();
  copies[30].measured = copies[30].measured * 10;
  const Calibration base = calibration_from(small_calibration);
  const std::vector<Knob> knobs{
      {{}, Constant::latency_us}, {{}, Constant::bandwidth}, {{}, Constant::compute}};
  const Calibration layer = fit_knobs(sample_from(copies), base, knobs);
  const Constants found = constants_for(layered(base, layer), copies[0].job.platform, {Part::streaming});
  EXPECT_NEAR(found[Constant::latency_us], 9, 0.05);
  EXPECT_NEAR(found[Constant::bandwidth], 0.6, 0.01);
  EXPECT_EQ(found[Constant::compute], 1);
  EXPECT_EQ(layer.adjustments.at(0).rows, std::ssize(copies));
  EXPECT_EQ(fit_knobs(sample_from(copies), base, knobs, 1).adjustments.at(0).factors.size(), 1);
}

TEST(Fitting, NeverTestsAGroupOnAFitThatSawIt) {
  const std::vector<Observation> copies(6, slow_copies().front());
  const std::vector<std::string> groups{"a", "b", "a", "c", "c", "c"};
  const Calibration base = calibration_from(small_calibration);
  // Its latency, of 6 us, is multiplied by the number of rows that it saw.
  const Fitter counting = [&](const Sample& seen) {
    return layered(base, {{{.factors = {{Constant::latency_us, static_cast<double>(seen.size())}}}}});
  };
  std::vector<Count> seen;
  for (const Seconds time : left_out_times(sample_from(copies), groups, 10, counting))
    seen.push_back(std::lround(time.value / 6e-6));
  EXPECT_THAT(seen, ElementsAre(4, 5, 4, 3, 3, 3));
  EXPECT_TRUE(left_out_times(sample_from(copies), std::vector<std::string>(6, "a"), 10, counting).empty());
}

TEST(Fitting, QuantilesCountWeights) {
  EXPECT_EQ(quantile({{3, 1}, {1, 1}, {2, 1}}, 0.5), 2);
  EXPECT_EQ(quantile({{3, 5}, {1, 1}, {2, 1}}, 0.5), 3);
}

}  // namespace
}  // namespace tierline::test
