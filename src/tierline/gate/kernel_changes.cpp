#include "tierline/gate/kernel_changes.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/diagnose/diagnosis.hpp"
#include "tierline/diagnose/torch_operators.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

constexpr double least_change = 0.1;

bool differs(double before, double after) {
  return std::abs(after - before) > least_change * std::max(before, after);
}

double counter_of(const std::optional<KernelStats>& kernel, Counter counter) {
  return kernel ? kernel->counters[counter].value_or(0) : 0;
}

double spills_of(const std::optional<KernelStats>& kernel) {
  return counter_of(kernel, Counter::spill_requests) + counter_of(kernel, Counter::scratch);
}

/// Zero where it is unknown.
double occupancy_in(const std::optional<KernelStats>& kernel) {
  return counter_of(kernel, counter_of(kernel, Counter::theoretical_occupancy) > 0
                                ? Counter::theoretical_occupancy
                                : Counter::achieved_occupancy);
}

std::vector<std::string> reasons_between(const KernelStats& before, const KernelStats& after) {
  using enum Counter;
  std::vector<std::string> reasons;
  if (before.launches != after.launches)
    reasons.push_back(
        fmt::format("{}, not {}", count_of(after.launches, "launch", "launches"), display(before.launches)));
  const auto note = [&](Counter counter, const char* what, const auto& show, bool is_exact = false) {
    const auto old = before.counters[counter];
    const auto now = after.counters[counter];
    if (old && now && (is_exact ? *old != *now : differs(*old, *now)))
      reasons.push_back(fmt::format("{} {}, not {}", what, show(*now), show(*old)));
  };
  const auto share = [](double value) { return share_text(value); };
  const auto number = [](double value) {
    return value < 1e6 ? fmt::format("{:g}", value) : display(Amount{value});
  };
  note(dram_bytes, "DRAM traffic", [](double value) { return display(Traffic{value}); });
  note(spill_requests, "spill requests", number);
  note(scratch, "spill or scratch bytes", number, true);
  note(registers, "registers", number, true);
  note(before.counters[theoretical_occupancy] ? theoretical_occupancy : achieved_occupancy, "occupancy",
       share);
  note(load_sector_use, "use of loaded sectors", share);
  note(store_sector_use, "use of stored sectors", share);
  note(load_sectors_per_request, "sectors a load", number);
  note(store_sectors_per_request, "sectors a store", number);
  note(shared_load_conflicts, "bank conflicts in loads", number);
  note(shared_store_conflicts, "bank conflicts in stores", number);
  note(l2_hit_rate, "L2 hit rate", share);
  note(tensor_share, "tensor-core activity", share);
  note(blocks, "blocks", number);
  return reasons;
}

/// Sums over some of the changes.
struct ChangeSum {
  Seconds before;
  Seconds after;
  double bytes_before = 0;
  double bytes_after = 0;
  Count launches_saved = 0;

  void add(const KernelChange& change) {
    before.value += counter_of(change.before, Counter::time);
    after.value += counter_of(change.after, Counter::time);
    bytes_before += counter_of(change.before, Counter::dram_bytes);
    bytes_after += counter_of(change.after, Counter::dram_bytes);
    launches_saved -= added_launches(change);
  }
};

/// Kernels went, and their work is in one that spills or keeps fewer warps, and the whole is no faster.
std::optional<Backfire> failed_fusion(const std::vector<KernelChange>& changes) {
  ChangeSum sum;
  double gone_occupancy = 0;
  double gone_time = 0;
  for (const KernelChange& change : changes) {
    sum.add(change);
    if (change.after) continue;
    gone_time += counter_of(change.before, Counter::time);
    gone_occupancy += counter_of(change.before, Counter::time) * occupancy_in(change.before);
  }
  const bool counts_bytes = sum.bytes_before > 0 && sum.bytes_after > 0;
  if (gone_time <= 0 || sum.launches_saved <= 0 || (counts_bytes && sum.bytes_after >= sum.bytes_before) ||
      sum.after < sum.before * 0.95)
    return std::nullopt;
  for (const KernelChange& change : changes) {
    if (change.growth.value < gone_time / 2) continue;
    const double usual = change.before ? occupancy_in(change.before) : gone_occupancy / gone_time;
    std::vector<std::string> faults;
    if (spills_of(change.after) > spills_of(change.before)) faults.emplace_back("spills");
    if (const double now = occupancy_in(change.after); now > 0 && now <= 0.75 * usual)
      faults.push_back(fmt::format("has an occupancy of {}, not {}", share_text(now), share_text(usual)));
    if (faults.empty()) continue;
    const std::string saved = counts_bytes
                                  ? display(Traffic{sum.bytes_before - sum.bytes_after}) + " of DRAM traffic"
                                  : count_of(sum.launches_saved, "launch", "launches");
    return Backfire{"fusion", fmt::format("Fusing saved {}, but {} {}: the work takes {}, where it took {}. "
                                          "Split it, or give it smaller tiles.",
                                          saved, short_name(change.name), list_of(faults, "and"),
                                          display(sum.after), display(sum.before))};
  }
  return std::nullopt;
}

/// Kernels that convert numbers grew by half of what the products gained, or more.
std::optional<Backfire> failed_quantization(const std::vector<KernelChange>& changes, Seconds whole) {
  ChangeSum products;
  ChangeSum conversions;
  const KernelChange* worst = nullptr;
  for (const KernelChange& change : changes) {
    if (kind_of_work(change.name) == KernelKind::product) {
      products.add(change);
    } else if (mentions_any(lower_case(short_name(change.name)),
                            {"quant", "cast_", "convert", "fp8", "float8", "int8", "unpack", "absmax"})) {
      conversions.add(change);
      if (worst == nullptr || change.growth > worst->growth) worst = &change;
    }
  }
  const Seconds gain = products.before - products.after;
  const Seconds cost = conversions.after - conversions.before;
  if (worst == nullptr || cost < whole * 0.02 || cost < gain / 2) return std::nullopt;
  return Backfire{
      "quantization",
      fmt::format("Products gained {}, and converting numbers costs {} more, most of it in {}. Use kernels "
                  "that convert as they load, or fuse the conversion into the kernel before.",
                  gain.value > 0 ? display(gain) : "nothing", display(cost), short_name(worst->name))};
}

}  // namespace

KernelChanges changes_between(const std::vector<KernelStats>& before, const std::vector<KernelStats>& after) {
  std::map<std::string, KernelChange> by_name;
  for (const KernelStats& kernel : before) by_name[kernel.name].before = kernel;
  for (const KernelStats& kernel : after) by_name[kernel.name].after = kernel;
  const Seconds whole{total_of(before, Counter::time).value_or(0)};
  KernelChanges changes;
  for (auto& [name, change] : by_name) {
    const double old = counter_of(change.before, Counter::time);
    const double now = counter_of(change.after, Counter::time);
    change.name = name;
    change.growth = {now - old};
    if (change.before && change.after) {
      change.reasons = reasons_between(*change.before, *change.after);
    } else {
      change.reasons = {change.after ? "new" : "gone"};
      if (spills_of(change.after) > 0) change.reasons.emplace_back("it spills");
    }
    if (change.reasons.empty() && differs(old, now) && std::abs(now - old) > 0.005 * whole.value)
      change.reasons = {"nothing recorded says why"};
    if (!change.reasons.empty()) changes.kernels.push_back(std::move(change));
  }
  std::ranges::stable_sort(changes.kernels, std::greater{},
                           [](const KernelChange& change) { return std::abs(change.growth.value); });
  for (const auto& backfire : {failed_fusion(changes.kernels), failed_quantization(changes.kernels, whole)}) {
    if (backfire) changes.backfires.push_back(*backfire);
  }
  return changes;
}

}  // namespace tierline
