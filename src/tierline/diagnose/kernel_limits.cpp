#include "tierline/diagnose/kernel_limits.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

/// Counts of vector instructions miss whatever the tensor cores do.
std::optional<Flops> counted_flops(const KernelCounters& counters) {
  using enum Counter;
  const bool uses_tensor_cores = counters[tensor_share] > 0 || counters[tensor_instructions] > 0;
  if (!counters[tensor_flops] && (uses_tensor_cores || (!counters[fp32_flops] && !counters[fp64_flops])))
    return std::nullopt;
  return Flops{counters[tensor_flops].value_or(0) + counters[fp32_flops].value_or(0) +
               counters[fp64_flops].value_or(0)};
}

/// For the arithmetic that the kernel does most of. No peak of fp64 is known.
std::optional<FlopRate> compute_roof(const KernelStats& kernel, const std::optional<Machine>& machine) {
  using enum Counter;
  const auto of = [&](Counter counter) { return kernel.counters[counter].value_or(0); };
  if (!machine || of(fp64_flops) > std::max(of(fp32_flops), of(tensor_flops))) return std::nullopt;
  if (of(tensor_flops) <= of(fp32_flops)) return peak(*machine, Precision::fp32);
  const auto place = find_name(kernel.tensor_type, enum_names<Precision>);
  return place ? peak(*machine, static_cast<Precision>(*place)) : std::nullopt;
}

/// A tier's peak is what the profiler measured it against, at the clocks of the run, or else the device's.
RoofPoint roof_point(const KernelReading& kernel, Resource tier, Counter moved, Counter share,
                     const std::optional<Machine>& machine) {
  const KernelCounters& counters = kernel.stats.counters;
  RoofPoint point{tier, as_unit<Traffic>(counters[moved]), {}, as_unit<Share>(counters[share])};
  if (!point.bytes) return point;
  if (kernel.flops && point.bytes->value > 0) point.intensity = *kernel.flops / *point.bytes;
  std::optional<ByteRate> roof = machine ? bandwidth(*machine, tier) : std::nullopt;
  if (const double time = counters[Counter::time].value_or(0); time > 0) {
    const ByteRate rate = *point.bytes / Seconds{time};
    point.rate = rate;
    // A cache's share is that of its busiest part, which need not be its data path.
    if (tier == Resource::memory && point.of_peak > Share{} && rate.value > 0)
      roof = rate / point.of_peak.value_or(Share{1}).value;
    if (!point.of_peak && roof) point.of_peak = Share{rate / *roof};
  }
  if (const auto top = compute_roof(kernel.stats, machine); top && roof && point.intensity)
    point.ridge = *top / *roof;
  return point;
}

/// L1's share is of the cycles in which it was active, so the share of all memory caps it.
void name_limit(KernelReading& kernel) {
  using enum Counter;
  const KernelCounters& counters = kernel.stats.counters;
  const auto near_cores = counters[memory_share] ? counters[memory_share] : counters[l1_share];
  for (const auto& [share, unit, bound] :
       {std::tuple(counters[dram_share], "DRAM", Constraint::memory),
        std::tuple(counters[l2_share], "L2", Constraint::memory),
        std::tuple(near_cores, "L1 and shared memory", Constraint::memory),
        std::tuple(counters[tensor_share], "the tensor cores", Constraint::compute),
        std::tuple(counters[compute_share], "the SMs' pipelines", Constraint::compute)}) {
    if (!share || *share <= kernel.busiest_share) continue;
    kernel.busiest = unit;
    kernel.busiest_share = *share;
    kernel.limit = bound;
  }
  if (kernel.busiest_share < busy_unit_share)
    kernel.limit = counters[compute_share] && near_cores ? Constraint::latency : Constraint::unknown;
}

std::optional<Residency> residency_of(const KernelCounters& counters, std::string_view architecture) {
  using enum Counter;
  const auto sm = find_multiprocessor(architecture);
  const auto block = as_count(counters[threads]);
  const auto each = as_count(counters[registers]);
  const auto shared =
      as_bytes(counters[static_shared].value_or(-1e30) + counters[dynamic_shared].value_or(0));
  if (!sm || !block || !each || !shared || *block == 0 || *each == 0 || *each > most_thread_registers)
    return std::nullopt;
  const BlockNeeds needs{*block, *each, *shared};
  const Occupancy occupancy = occupancy_of(*sm, needs);
  return occupancy.blocks > 0 ? std::optional(Residency{*sm, needs, occupancy}) : std::nullopt;
}

}  // namespace

std::optional<Share> reach_of(const RoofPoint& point) {
  if (!point.intensity || !point.ridge) return std::nullopt;
  return Share{std::min(*point.intensity / *point.ridge, 1.0)};
}

KernelReading read_kernel(const KernelStats& stats, const DeviceHints& hints,
                          const std::optional<Machine>& machine) {
  using enum Counter;
  KernelReading kernel{stats, counted_flops(stats.counters)};
  KernelCounters& counters = kernel.stats.counters;
  for (const auto& [tier, moved, share] :
       {std::tuple(Resource::sram, l1_bytes, l1_share), std::tuple(Resource::l2, l2_bytes, l2_share),
        std::tuple(Resource::memory, dram_bytes, dram_share)}) {
    const RoofPoint point = roof_point(kernel, tier, moved, share, machine);
    if (point.bytes || point.of_peak) kernel.roofline.push_back(point);
    if (point.of_peak && tier == Resource::memory) counters[dram_share] = point.of_peak->value;
  }
  name_limit(kernel);
  const std::string of_machine = machine ? value_of(machine->compute_capability).value_or("") : "";
  kernel.residency = residency_of(counters, hints.architecture.empty() ? of_machine : hints.architecture);
  if (kernel.residency && !counters[theoretical_occupancy])
    counters[theoretical_occupancy] = kernel.residency->occupancy.share;
  kernel.stalls.assign(stats.stalls.begin(), stats.stalls.end());
  std::ranges::stable_sort(kernel.stalls, std::greater{}, [](const auto& stall) { return stall.second; });
  kernel.stalls.resize(std::min<std::size_t>(kernel.stalls.size(), 3));
  return kernel;
}

std::string stall_text(const KernelReading& kernel) {
  std::string text;
  for (const auto& [reason, share] : kernel.stalls) text += fmt::format(", {} {}", reason, share_text(share));
  return text.erase(0, 2);
}

}  // namespace tierline
