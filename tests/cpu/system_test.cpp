#include <map>

#include <fmt/core.h>

#include "support/environment.hpp"
#include "support/support.hpp"
#include "support/surveys.hpp"
#include "tierline/cpu/allowance.hpp"
#include "tierline/cpu/cache_levels.hpp"
#include "tierline/cpu/sensors.hpp"
#include "tierline/cpu/working_sets.hpp"

namespace tierline::test {
namespace {

/// Made-up proc and sys folders, in a scratch folder.
class System : public testing::Test {
 protected:
  static void put(const std::map<std::string, std::string>& files) {
    for (const auto& [path, text] : files) {
      std::filesystem::create_directories(std::filesystem::path(path).parent_path());
      write_file(path, text + "\n");
    }
  }

  static void join_version_2() {
    put({{"proc/self/cgroup", "0::/jobs/ours"},
         {"proc/self/mountinfo",
          "24 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 24 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 "
          "rw"}});
  }

  static Count threads_on(Count processors) {
    return cpu::usable_threads(cpu::read_allowance("."), processors);
  }

 private:
  Scratch m_scratch;
};

TEST_F(System, ThreadsFollowTheTightestQuotaAndTheAffinity) {
  EXPECT_EQ(threads_on(96), 96);  // absent files mean no limit
  join_version_2();
  put({{"sys/fs/cgroup/jobs/ours/cpu.max", "765000 100000"}});
  EXPECT_EQ(threads_on(96), 7);
  put({{"sys/fs/cgroup/jobs/ours/cpu.max", "50000 100000"}});
  EXPECT_EQ(threads_on(96), 1);
  put({{"sys/fs/cgroup/jobs/ours/cpu.max", "max 100000"}});
  EXPECT_EQ(threads_on(4), 4);
  put({{"sys/fs/cgroup/jobs/cpu.max", "400000 100000"}, {"sys/fs/cgroup/others/cpu.max", "100000 100000"}});
  EXPECT_EQ(threads_on(96), 4);
  EXPECT_EQ(threads_on(2), 2);
}

TEST_F(System, AContainerOfVersion1SeesItsOwnGroupAsTheWholeTree) {
  put({{"proc/self/cgroup", "5:cpuset:/docker/abc\n4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc"},
       {"proc/self/mountinfo",
        "40 30 0:1 /docker/abc /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
        "41 30 0:2 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro master:1 - cgroup cgroup rw,cpu,cpuacct\n"
        "42 30 0:3 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory"},
       {"proc/meminfo", "MemTotal:        1000 kB\nMemAvailable:     900 kB"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"}});
  EXPECT_EQ(threads_on(96), 96);
  EXPECT_EQ(cpu::read_allowance(".").free_memory, Bytes{921'600});
  put({{"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "765000"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "5000"}});
  EXPECT_EQ(threads_on(96), 7);
  EXPECT_EQ(cpu::read_allowance(".").memory, Bytes{5000});
}

TEST_F(System, FreeMemoryIsTheLimitLessWhatCannotBeDropped) {
  join_version_2();
  put({{"proc/meminfo", "MemTotal: 64000 kB\nMemAvailable: 60000 kB"},
       {"sys/fs/cgroup/jobs/ours/memory.max", "max"},
       {"sys/fs/cgroup/jobs/memory.max", "512000"},
       {"sys/fs/cgroup/jobs/memory.current", "300000"},
       {"sys/fs/cgroup/jobs/memory.stat", "active_file 7\ninactive_file 100000"}});
  EXPECT_EQ(cpu::read_allowance(".").memory, Bytes{512'000});
  EXPECT_EQ(cpu::read_allowance(".").free_memory, Bytes{312'000});
  put({{"proc/self/limits", "Max address space         20480                unlimited            bytes"},
       {"proc/self/status", "VmSize:\t 5 kB"}});
  EXPECT_EQ(cpu::read_allowance(".").free_memory, Bytes{15'360});
}

TEST_F(System, ClocksPowerThrottlingAndThievesAreRecorded) {
  const auto counters_after = [](int seconds, const char* kilohertz) {
    // In each second: 60 ticks busy, 20 idle and 20 stolen, and 150 J.
    put({{"proc/stat",
          fmt::format("cpu  1 1 1 1 1 1 1 1\ncpu3 {0} 0 0 {1} 0 0 0 {1} 0 0\ncpu30 9 9 9 9 9 9 9 9",
                      60 * seconds, 20 * seconds)},
         {"sys/devices/system/cpu/cpu3/cpufreq/scaling_cur_freq", kilohertz},
         {"sys/devices/system/cpu/cpu3/thermal_throttle/core_throttle_count", std::to_string(seconds)},
         {"sys/class/powercap/intel-rapl:0/name", "package-0"},
         {"sys/class/powercap/intel-rapl:0/energy_uj", std::to_string(seconds * 150'000'000)},
         {"sys/class/powercap/intel-rapl:1/name", "psys"},
         {"sys/class/powercap/intel-rapl:1/energy_uj", std::to_string(seconds * 200'000'000)}});
    cpu::Counters counters = cpu::read_counters(std::array{3U}, ".");
    counters.clock = {static_cast<double>(seconds)};
    counters.ours = counters.clock * 0.3;
    return counters;
  };
  Survey survey;
  cpu::record_counters(survey, std::array{counters_after(1, "800000"), counters_after(3, "3400000"),
                                          counters_after(5, "2900000")});
  EXPECT_EQ(survey.environment.clock_mhz, 3400);
  EXPECT_EQ(survey.environment.least_clock_mhz, 2900);  // the first was read before any load
  EXPECT_EQ(survey.environment.power_watts, 150);
  EXPECT_THAT(survey.noise, ElementsAre("the processor was throttled by heat",
                                        "other programs took 30% of the processors' time",
                                        "the hypervisor took 20% of the processors' time"));
}

TEST_F(System, WhatItDoesNotTellStaysUnknown) {
  Survey survey;
  const cpu::Counters nothing = cpu::read_counters(std::array{0U}, ".");
  cpu::record_counters(survey, std::array{nothing, nothing});
  EXPECT_FALSE(survey.environment.clock_mhz || survey.environment.power_watts ||
               survey.environment.throttling);
  EXPECT_THAT(survey.noise, ElementsAre());
}

TEST(Layout, AWorkingSetOutgrowsEverySliceOfTheLastCacheOrSaysThatItCannot) {
  constexpr Bytes mebibyte{1 << 20};
  Variables variables;
  variables.set("HWLOC_SYNTHETIC", "l3:8(size=33554432) l2:2(size=524288) l1d:1(size=32768) core:1 pu:2");
  const cpu::Topology topology;
  const std::span<const cpu::Processor> all = topology.processors();
  ASSERT_EQ(all.size(), 32U);
  EXPECT_THAT(all.first(3), ElementsAre(0, 4, 8));
  EXPECT_EQ(topology.cores_of(all.first(16)), 16);
  EXPECT_EQ(topology.caches_of(std::array{28U, 29U, 31U})[2].total, mebibyte * 32);

  const std::vector<cpu::Cache> caches = topology.caches_of(all);
  EXPECT_EQ(caches[2].total, mebibyte * 256);
  const cpu::WorkingSet free = cpu::beyond_caches(caches, mebibyte * 100'000);
  EXPECT_GE(free.size, mebibyte * 1024);
  EXPECT_FALSE(free.is_affected_by_cache);
  const cpu::WorkingSet cramped = cpu::beyond_caches(caches, mebibyte * 256);
  EXPECT_EQ(cramped.size, mebibyte * 256);
  EXPECT_TRUE(cramped.is_affected_by_cache);

  // Two threads share a core's 32 KiB and 512 KiB.
  EXPECT_EQ(cpu::within_cache(caches, 0, 32).size, Bytes{8192});
  EXPECT_EQ(cpu::within_cache(caches, 1, 32).size, Bytes{65'536});
}

TEST(Layout, ALastCacheThatIsSmallerThanThoseInsideItIsMarked) {
  const std::vector<cpu::Cache> caches{{.total = {100}}, {.total = {2000}}, {.total = {1600}}};
  const cpu::WorkingSet set = cpu::within_cache(caches, 2, 1);
  EXPECT_EQ(set.size, Bytes{2800});
  EXPECT_TRUE(set.is_affected_by_cache);
}

TEST(Layout, StepsThatATlbCausesAreNoCaches) {
  // Nanoseconds up to each size in KiB. The steps at 384 KiB and at 128 MiB are the TLBs'.
  const std::map<Count, double> latency{{48, 1.5},  {384, 4.3},     {1280, 6.9},
                                        {6144, 24}, {131'072, 110}, {max_count, 180}};
  const Curve chased = trace(Sweep::latency, "", sizes_between({6144}, {400 << 20}, 2), [&](Bytes size) {
    return reading_of(size.value, 0, latency.lower_bound(size.value / 1024)->second);
  });
  const std::vector<cpu::Cache> reported{{{48 << 10}}, {{1280 << 10}}, {{48 << 20}}};
  const std::vector<Level> levels = cpu::cache_levels(reported, 1, {}, chased).levels;
  ASSERT_EQ(levels.size(), 3U);
  EXPECT_EQ(time_each(*levels[1].latency).value, 4.3);
  EXPECT_NEAR(*levels[1].size_by_latency / reported[1].size, 1, 0.2);
  EXPECT_EQ(time_each(*levels[2].latency).value, 24);
  EXPECT_FALSE(levels[2].size_by_bandwidth);
}

}  // namespace
}  // namespace tierline::test
