#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tierline/diagnose/diagnosis.hpp"
#include "tierline/machine/machine.hpp"
#include "tierline/machine/occupancy.hpp"
#include "tierline/profile/kernel_profile.hpp"

namespace tierline {

/// A unit that is this busy is taken for the limit. That is a convention, and Nsight Compute's.
inline constexpr double busy_unit_share = 0.6;

/// Where a kernel stands under the roof of one tier. All of it is measured, but for the device's peaks.
struct RoofPoint {
  Resource tier = Resource::memory;
  std::optional<Traffic> bytes;
  std::optional<ByteRate> rate;
  std::optional<Share> of_peak;
  std::optional<Intensity> intensity;
  std::optional<Intensity> ridge;
};

/// The most of the compute roof that a kernel with this intensity can reach.
std::optional<Share> reach_of(const RoofPoint& point);

struct Residency {
  Multiprocessor sm;
  BlockNeeds needs;
  Occupancy occupancy;
};

/// A kernel's counters, with what follows from them.
struct KernelReading {
  KernelStats
      stats;  ///< with its share of the DRAM peak and its occupancy worked out, where they were missing
  std::optional<Flops> flops;
  std::vector<RoofPoint> roofline;  ///< from the cores outwards, for the tiers of which something is known
  Constraint limit = Constraint::unknown;
  std::string busiest;  ///< the unit: "DRAM", "the tensor cores"
  double busiest_share = 0;
  std::optional<Residency> residency;
  std::vector<std::pair<std::string, double>> stalls;  ///< the top three
};

KernelReading read_kernel(const KernelStats& stats, const DeviceHints& hints,
                          const std::optional<Machine>& machine);

/// "long scoreboard 33%, wait 12%"
std::string stall_text(const KernelReading& kernel);

}  // namespace tierline
