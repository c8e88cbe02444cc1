#include "tierline/cpu/rig.hpp"

#include <set>

#include <hwy/targets.h>
#include <sched.h>

#include "support/environment.hpp"
#include "support/support.hpp"
#include "support/surveys.hpp"
#include "tierline/cpu/survey.hpp"

namespace tierline::test {
namespace {

const Effort glance = hasty(Depth::quick).effort;

/// On two threads, where the machine has them.
cpu::Rig small_rig(Bytes total) {
  const cpu::Topology topology;
  return {topology,
          std::span(topology.processors()).first(std::min<std::size_t>(topology.processors().size(), 2)),
          total};
}

TEST(Teams, EachMemberStaysOnItsProcessorAndTheCallerIsSetFree) {
  const cpu::Topology topology;
  {
    cpu::Team team(topology, topology.processors());
    std::vector<cpu::Processor> places(team.size());
    std::vector<int> jobs(team.size());
    for (int job = 0; job < 200; ++job) {
      if (job == 100) std::this_thread::sleep_for(std::chrono::milliseconds(20));  // so that they fall asleep
      team.run([&](Count member) {
        places[member] = sched_getcpu();
        ++jobs[member];
      });
    }
    EXPECT_THAT(jobs, testing::Each(200));
    EXPECT_TRUE(!team.is_pinned() || places == topology.processors());
  }
  EXPECT_EQ(cpu::Topology().processors(), topology.processors());
}

TEST(CpuKernels, EveryOneMatchesItsReferenceOnEveryInstructionSet) {
  std::set<std::string> instruction_sets;
  for (std::int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets & -targets);
    const cpu::ProbeKernels kernels = cpu::probe_kernels();
    if (!instruction_sets.insert(kernels.instruction_set).second) continue;
    SCOPED_TRACE(kernels.instruction_set);
    cpu::Rig rig = small_rig({5 << 20});
    for (const cpu::StreamKernel& kernel : kernels.streams) {
      EXPECT_EQ(rig.stream(kernel, {10'000}, glance).size, Bytes{9216} * rig.threads());
      EXPECT_NO_THROW(rig.stream(kernel, rig.slice_size(), glance));
    }
    for (const cpu::PeakKernel& kernel : kernels.peaks)
      EXPECT_EQ(kernel.run(), kernel.multiply_adds) << kernel.name;
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_GE(instruction_sets.size(), 2U);
}

cpu::StreamKernel honest_kernel;

TEST(CpuKernels, OneThatSkipsWorkIsCaughtEvenAfterAnHonestRun) {
  cpu::Rig rig = small_rig({1 << 20});
  for (const cpu::StreamKernel& kernel : cpu::probe_kernels().streams) {
    honest_kernel = kernel;
    rig.stream(kernel, {12'288}, glance);
    cpu::StreamKernel lazy = kernel;
    lazy.run = [](std::span<float> window, Count passes, float seed) {
      return honest_kernel.run(window.first(window.size() / 2), passes, seed);
    };
    EXPECT_THROW(rig.stream(lazy, {12'288}, glance), WrongResult) << name_of(kernel.stream);
  }
  const cpu::PeakKernel idle{.run = [] { return static_cast<double>(sched_yield()); }, .multiply_adds = 8};
  EXPECT_THROW(rig.peak(idle, glance), WrongResult);
}

TEST(CpuSurveys, AMachineOfTwoNodesGetsEveryLevelCurveAndPath) {
  Variables variables;
  variables.set("HWLOC_SYNTHETIC",
                "pack:2 [numa(memory=1GB)] l3:1(size=262144) l2:1(size=65536) l1d:1(size=16384) core:1 pu:1");
  const Survey survey = cpu::survey(hasty(Depth::full), ignore_progress);
  EXPECT_THAT(checks_that(survey, Check::Status::failed), ElementsAre());
  EXPECT_THAT(checks_that(survey, Check::Status::skipped), ElementsAre());
  ASSERT_EQ(survey.levels.size(), 4U);
  EXPECT_EQ(survey.levels[2].reported_size, Bytes{262'144});
  EXPECT_TRUE(survey.levels[2].cold_read);
  for (const Level& level : survey.levels) {
    for (const Headline& stream : level.streams.values) EXPECT_NE(stream.best(), nullptr) << level.name;
  }
  // Under a quota of one processor, only the first node has a thread.
  ASSERT_EQ(std::ssize(survey.numa), 2 * survey.units);
  EXPECT_EQ(survey.numa[1].cpu_node, 0);
  EXPECT_EQ(survey.numa[1].memory_node, 1);
  EXPECT_THAT(survey.noise, testing::Contains("threads could not be pinned"));
}

TEST(CpuSurveys, LimitsAreKeptAndNamed) {
  Variables variables;
  variables.set("HWLOC_SYNTHETIC", "l3:1(size=33554432) l1d:1(size=16384) core:1 pu:1");
  const Survey survey = cpu::survey(hasty(Depth::quick), ignore_progress);
  EXPECT_TRUE(survey.levels.back().is_affected_by_cache);
  EXPECT_LE(survey.levels.back().streams[Stream::read].best()->size, least_probe_memory);
  EXPECT_THAT(
      survey.limits,
      ElementsAre("4.00 MiB is too little to get past the caches, so DRAM may seem faster than it is"));
  EXPECT_THAT(checks_that(survey, Check::Status::skipped), ElementsAre(HasSubstr("cold read")));
}

TEST(CpuSurveys, ASystemThatReportsNoCachesIsStillMeasured) {
  Variables variables;
  variables.set("HWLOC_SYNTHETIC", "core:1 pu:1");
  const Survey survey = cpu::survey(hasty(Depth::quick), ignore_progress);
  EXPECT_THAT(checks_that(survey, Check::Status::failed), ElementsAre());
  EXPECT_TRUE(read_rate(survey, Resource::memory));
  for (const Level& level : survey.levels) EXPECT_FALSE(level.reported_size);
}

}  // namespace
}  // namespace tierline::test
