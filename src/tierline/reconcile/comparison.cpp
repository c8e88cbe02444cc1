#include "tierline/reconcile/comparison.hpp"

#include <cmath>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/machine/achieved.hpp"

namespace tierline {
namespace {

/// "2k" is "2048", and "vllm@0.19" says more than "vllm".
bool says_the_same(const std::string& typed, const std::string& stated) {
  if (lower_case(typed.substr(0, typed.find('@'))) == stated.substr(0, stated.find('@'))) return true;
  try {
    return parse_count(typed, 0, max_count) == parse_count(stated, 0, max_count);
  } catch (const InputError&) {
    return false;
  }
}

constexpr bool is_transfer(Part part) { return part >= Part::link && part <= Part::network; }

}  // namespace

std::vector<std::pair<std::string, Seconds>> unmapped_kernels(const Compared& compared) {
  std::vector<std::pair<std::string, Seconds>> kernels(compared.unmapped.begin(), compared.unmapped.end());
  std::ranges::stable_sort(kernels, std::greater{}, [](const auto& kernel) { return kernel.second; });
  return kernels;
}

std::optional<Share> mapped_share(const Compared& compared) {
  if (compared.kernel_time.value <= 0) return std::nullopt;
  Seconds unmapped;
  for (const auto& [name, time] : unmapped_kernels(compared)) unmapped += time;
  return Share{1 - (unmapped / compared.kernel_time)};
}

Deployment stated_deployment(const Claim& claim, FlagValues& stated, const FlagValues& usual,
                             Warnings& warnings) {
  for (auto& [flag, value] : stated) {
    const auto typed = claim.typed.find(flag);
    if (typed == claim.typed.end()) continue;
    if (says_the_same(typed->second, value)) {
      if (value.find('@') == std::string::npos || typed->second.find('@') != std::string::npos)
        value = typed->second;
    } else if (flag != "--input" && flag != "--output") {
      add_once(warnings, fmt::format("The file states {} {}, which is taken in place of {}.", flag, value,
                                     typed->second));
    }
  }
  for (const auto& [flag, value] : usual) {
    if (!claim.typed.contains(flag) && !claim.typed.contains("--from")) stated.try_emplace(flag, value);
  }
  Deployment deployment = claim.deployment(stated);
  validate(deployment);
  return deployment;
}

void add_ledger(Comparison& comparison, const Phase& phase, const Program& program) {
  comparison.bytes = phase.totals.compulsory[Resource::memory];
  comparison.scheduled_bytes = phase.totals.scheduled[Resource::memory];
  comparison.peak = peak_for(phase.totals, comparison.deployment.machine);
  if (comparison.phase != PhaseKind::request) comparison.launches = kernel_count(program);
}

std::optional<Share> standard_error(std::span<const Seconds> times) {
  if (times.size() < 2) return std::nullopt;
  const auto count = static_cast<double>(times.size());
  double mean = 0;
  double squares = 0;
  for (const Seconds time : times) mean += time.value / count;
  for (const Seconds time : times) squares += std::pow(time.value - mean, 2);
  return mean > 0 ? std::optional(Share{std::sqrt(squares / (count - 1) / count) / mean}) : std::nullopt;
}

GapParts estimated_gap(const Comparison& comparison, const Timed& work, const Floor& floor) {
  using enum GapPart;
  const Estimate& estimate = comparison.estimate;
  const double scale = estimate.time / total_of(work.timing);
  GapParts gap;
  for (const Part part : every<Part>) {
    if (is_step(part)) {
      gap[host_work] += estimate.by_part[part];
    } else if (is_transfer(part)) {
      gap[collectives] += estimate.by_part[part];
    } else {
      gap[launch_gaps] += work.timing.latency[part] * scale;
    }
  }
  gap[collectives] = std::max(
      gap[collectives] - floor.charged_to[Resource::link] - floor.charged_to[Resource::network], Seconds{});
  // Each takes no more than the parts before it have left of the estimate.
  Seconds left = estimate.time - estimate.floor;
  const Traffic further =
      comparison.scheduled_bytes.value_or(Traffic{}) - comparison.bytes.value_or(Traffic{});
  gap[extra_traffic] = further / memory_bandwidth(comparison.deployment.machine);
  for (const GapPart part : {host_work, collectives, launch_gaps, extra_traffic}) {
    gap[part] = std::clamp(gap[part], Seconds{}, std::max(left, Seconds{}));
    left = left - gap[part];
  }
  gap[slow_kernels] = left;
  gap[unexplained] = comparison.measured - estimate.time;
  return gap;
}

Traffic least_counted(Traffic compulsory, const Machine& machine) {
  return std::max((compulsory * 0.9) - as_traffic(capacity(machine, Resource::l2).value_or(Bytes{})),
                  Traffic{});
}

bool has_too_few_bytes(const Comparison& comparison) {
  return comparison.measured_bytes &&
         comparison.measured_bytes <
             least_counted(comparison.bytes.value_or(Traffic{}), comparison.deployment.machine);
}

// Probed rates can be beaten, but not twice over.
Verdict verdict_on(const Comparison& comparison) {
  const Estimate& estimate = comparison.estimate;
  const Seconds bound = estimate.floor * (has_probed_peaks(comparison.deployment.machine) ? 0.5 : 1);
  if (comparison.device_time.value_or(comparison.measured) < bound || has_too_few_bytes(comparison))
    return Verdict::below_floor;
  if (comparison.measured > estimate.high) return Verdict::slower;
  return comparison.measured < estimate.low ? Verdict::faster : Verdict::consistent;
}

std::string label_of(const Workload& workload, PhaseKind phase) {
  std::string label =
      fmt::format("batch {}, {} in", display(workload.batch), display(workload.input - workload.prefix));
  if (workload.prefix > 0) label += " after " + display(workload.prefix);
  return phase == PhaseKind::prefill ? label : fmt::format("{}, {} out", label, display(workload.output));
}

}  // namespace tierline
