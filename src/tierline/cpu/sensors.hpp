#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "tierline/cpu/topology.hpp"
#include "tierline/measure/survey.hpp"

namespace tierline::cpu {

/// What Linux has counted on some processors up to one moment.
struct Counters {
  Seconds clock;
  Seconds all;     ///< processor time, busy or idle
  Seconds busy;    ///< with any program
  Seconds ours;    ///< with this one
  Seconds stolen;  ///< by a hypervisor
  Count quota_stops = 0;
  std::optional<Count> thermal_stops;
  std::optional<Count> microjoules;  ///< of all packages
  std::optional<Count> clock_mhz;    ///< of the first processor
  std::optional<Count> power_limit_watts;
};

/// `root` holds proc and sys.
Counters read_counters(std::span<const Processor> processors, const std::filesystem::path& root = "/");

/// Adds clocks, power, throttling and noise to the survey, from counters that were read all through it.
void record_counters(Survey& survey, std::span<const Counters> history);

}  // namespace tierline::cpu
