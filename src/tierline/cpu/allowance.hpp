#pragma once

#include <filesystem>
#include <optional>

#include "tierline/core/units.hpp"

namespace tierline::cpu {

/// What the system lets this process use. Each limit is the tightest among its cgroup and that one's
/// ancestors, in version 1 or 2.
struct Allowance {
  std::optional<double> cpus;   ///< a quota of processor time
  std::optional<Bytes> memory;  ///< installed, or the limit
  std::optional<Bytes> free_memory;
  Count throttled_periods = 0;  ///< so far, for running over a quota
};

/// `root` holds proc and sys.
Allowance read_allowance(const std::filesystem::path& root = "/");

/// Threads that can all run at once, on `processors` that the affinity allows.
Count usable_threads(const Allowance& allowance, Count processors);

}  // namespace tierline::cpu
