#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tierline/core/names.hpp"
#include "tierline/core/units.hpp"

namespace tierline {

/// What a file says of the device that it was made on.
struct DeviceHints {
  std::string name;
  std::string architecture;  ///< "9.0"; only of NVIDIA's
  std::optional<Count> units;
  std::optional<Bytes> memory;
};

/// Of the software that a file names: "llama.cpp" and "b5163".
using Versions = std::map<std::string, std::string>;

/// What profilers can know of a kernel, in base units and with shares from 0 to 1.
enum class Counter : std::uint8_t {
  // Sums over its launches.
  time,
  dram_bytes,
  l2_bytes,
  l1_bytes,
  fp32_flops,  ///< with those of fp16 outside the tensor cores
  fp64_flops,
  tensor_flops,
  tensor_instructions,
  load_requests,
  store_requests,
  load_sectors,
  store_sectors,
  shared_load_conflicts,
  shared_store_conflicts,
  shared_load_wavefronts,
  shared_store_wavefronts,
  spill_requests,
  local_sectors,
  // Means over their time. The first six are shares of a peak.
  dram_share,
  l2_share,
  l1_share,
  memory_share,  ///< of the busiest unit on the way to memory
  compute_share,
  tensor_share,
  l2_hit_rate,
  load_sectors_per_request,
  store_sectors_per_request,
  load_sector_use,
  store_sector_use,
  spill_overhead,
  theoretical_occupancy,
  achieved_occupancy,
  // The same in each.
  blocks,
  threads,
  registers,
  static_shared,
  dynamic_shared,
  scratch,  ///< bytes of private memory for a thread, on AMD's GPUs
};
constexpr auto names_of(Counter /*tag*/) {
  return make_names(
      "time_s", "dram_bytes", "l2_bytes", "l1_bytes", "fp32_flops", "fp64_flops", "tensor_flops",
      "tensor_instructions", "load_requests", "store_requests", "load_sectors", "store_sectors",
      "shared_load_conflicts", "shared_store_conflicts", "shared_load_wavefronts", "shared_store_wavefronts",
      "spill_requests", "local_sectors", "dram_share", "l2_share", "l1_share", "memory_share",
      "compute_share", "tensor_share", "l2_hit_rate", "load_sectors_per_request", "store_sectors_per_request",
      "load_sector_use", "store_sector_use", "spill_overhead", "theoretical_occupancy", "achieved_occupancy",
      "blocks", "threads", "registers", "static_shared_bytes", "dynamic_shared_bytes", "scratch_bytes");
}
constexpr bool is_summed(Counter counter) { return counter < Counter::dram_share; }

/// Missing is not zero.
using KernelCounters = EnumMap<Counter, std::optional<double>>;

/// Launches of one kernel, of one size, with the same counters known.
struct KernelStats {
  std::string name;
  Count launches = 1;
  KernelCounters counters;
  std::map<std::string, double>
      stalls;               ///< the share of a warp's cycles, by the profiler's word for each reason
  std::string tensor_type;  ///< of most of `tensor_flops`: "bf16"
  /// The counters of loads stand for stores too.
  bool joins_global_ways = false;
  bool joins_shared_ways = false;
};

struct ProfiledLaunch {
  std::string name;
  Seconds time;
  std::optional<Traffic> dram_bytes;
};

/// What a profiler or a table knows of a run's kernels, without the gaps between them.
struct KernelProfile {
  std::vector<KernelStats> kernels;  ///< the longest first, and otherwise as they came
  DeviceHints device;
  std::optional<Seconds> host_copies;
  std::vector<ProfiledLaunch> order;  ///< empty for a summary
};

/// Adds up launches that are alike.
class KernelMerger {
 public:
  void add(KernelStats launch);
  std::vector<KernelStats> finish() &&;

 private:
  std::vector<KernelStats> m_kernels;
  std::map<std::string, std::size_t> m_places;
};

/// Over the kernels that have it; nothing if none does.
std::optional<double> total_of(const std::vector<KernelStats>& kernels, Counter counter);

}  // namespace tierline
