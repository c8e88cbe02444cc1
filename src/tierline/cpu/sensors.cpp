#include "tierline/cpu/sensors.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>

#include <fmt/core.h>
#include <unistd.h>

#include "tierline/cpu/allowance.hpp"
#include "tierline/cpu/system_files.hpp"

namespace tierline::cpu {
namespace {

void add_count(std::optional<Count>& sum, std::optional<Count> term, Count divisor = 1) {
  if (term) sum = sum.value_or(0) + (*term / divisor);
}

void add_times(Counters& counters, std::string_view stat, Processor processor) {
  enum Column : std::uint8_t { user, nice, system, idle, waiting, interrupts, soft_interrupts, stolen };
  const std::vector<Count> ticks = numbers_in(stat, fmt::format("cpu{} ", processor));
  if (ticks.size() <= stolen) return;
  const auto seconds = [](Count count) {
    return Seconds{static_cast<double>(count) / static_cast<double>(sysconf(_SC_CLK_TCK))};
  };
  const Seconds busy =
      seconds(ticks[user] + ticks[nice] + ticks[system] + ticks[interrupts] + ticks[soft_interrupts]);
  counters.busy += busy;
  counters.stolen += seconds(ticks[stolen]);
  counters.all += busy + seconds(ticks[idle] + ticks[waiting] + ticks[stolen]);
}

void record_clock_and_power(Environment& environment, const Counters& before, const Counters& after) {
  note_clock(environment, after.clock_mhz);
  // The energy counter moves once a millisecond, and wraps round.
  const Seconds time = after.clock - before.clock;
  if (!before.microjoules || !after.microjoules || *after.microjoules <= *before.microjoules ||
      time.value < 0.05)
    return;
  const Count watts =
      std::llround(static_cast<double>(*after.microjoules - *before.microjoules) / 1e6 / time.value);
  environment.power_watts = std::max(environment.power_watts.value_or(0), watts);
}

}  // namespace

Counters read_counters(std::span<const Processor> processors, const std::filesystem::path& root) {
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  Counters counters{.clock = {now.count()},
                    .ours = {static_cast<double>(std::clock()) / CLOCKS_PER_SEC},
                    .quota_stops = read_allowance(root).throttled_periods};
  const auto folder = [&](Processor processor) {
    return root / fmt::format("sys/devices/system/cpu/cpu{}", processor);
  };
  const std::string stat = system_text(root / "proc/stat");
  for (const Processor processor : processors) {
    add_times(counters, stat, processor);
    for (const char* count : {"core_throttle_count", "package_throttle_count"})
      add_count(counters.thermal_stops, system_number(folder(processor) / "thermal_throttle" / count));
  }
  add_count(counters.clock_mhz, system_number(folder(processors.front()) / "cpufreq/scaling_cur_freq"), 1000);
  if (!counters.clock_mhz) counters.clock_mhz = system_number(root / "proc/cpuinfo", "cpu MHz\t\t:");
  for (int zone = 0;; ++zone) {
    const auto power = root / fmt::format("sys/class/powercap/intel-rapl:{}", zone);
    const std::string name = system_text(power / "name");
    if (name.empty()) return counters;
    if (!name.starts_with("package")) continue;
    add_count(counters.microjoules, system_number(power / "energy_uj"));
    add_count(counters.power_limit_watts, system_number(power / "constraint_0_power_limit_uw"), 1'000'000);
  }
}

void record_counters(Survey& survey, std::span<const Counters> history) {
  Environment& environment = survey.environment;
  for (std::size_t i = 1; i < history.size(); ++i)
    record_clock_and_power(environment, history[i - 1], history[i]);
  const Counters& first = history.front();
  const Counters& last = history.back();
  environment.power_limit_watts = last.power_limit_watts;

  std::vector<std::string> throttling;
  if (last.thermal_stops > first.thermal_stops) throttling.emplace_back("heat");
  if (last.quota_stops > first.quota_stops) throttling.emplace_back("the cgroup's quota");
  if (!throttling.empty())
    survey.noise.push_back("the processor was throttled by " + list_of(throttling, "and"));
  if (!throttling.empty() || last.thermal_stops) environment.throttling = throttling;

  // Linux counts in ticks of 10 ms, which a short span cannot resolve.
  constexpr Seconds least_span{1};
  constexpr Share most_lost{0.1};
  const Seconds all = last.all - first.all;
  if (all < least_span) return;
  for (const auto& [thief, time] :
       {std::pair{"other programs", (last.busy - first.busy) - (last.ours - first.ours)},
        std::pair{"the hypervisor", last.stolen - first.stolen}}) {
    if (const Share lost{time / all}; lost > most_lost)
      survey.noise.push_back(fmt::format("{} took {} of the processors' time", thief, display(lost)));
  }
}

}  // namespace tierline::cpu
