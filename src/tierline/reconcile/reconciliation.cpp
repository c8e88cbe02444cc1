#include "tierline/reconcile/reconciliation.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/core/overloaded.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/reconcile/comparers.hpp"
#include "tierline/reconcile/identity.hpp"
#include "tierline/study/advice.hpp"

namespace tierline {
namespace {

void compare_file(Compared& compared, RecordedFile& file, const Claim& claim) {
  std::visit(Overloaded{[&](DeviceTrace& trace) {
                          take_operators_for_kernels(trace);
                          compare(compared, trace, file.tool, claim);
                        },
                        [&](KernelProfile& profile) {
                          if (!profile.order.empty()) compare(compared, profile, claim);
                        },
                        [&](LlamaBench& bench) { compare(compared, bench, claim); },
                        [&](ServingRuns& runs) { compare(compared, runs, claim); },
                        [&](MonitorLog& log) {
                          if (!log.gpus.empty())
                            require_same_device({log.gpus.front().name}, false, claim.deployment({}).machine);
                        },
                        [](auto&) {}},
             file.recording);
}

/// A snapshot has the memory of a run that another file timed.
void add_memory(Comparison& comparison, const std::vector<Inspection>& inspections) {
  for (const Inspection& inspection : inspections) {
    const auto* memory = std::get_if<InspectedMemory>(&inspection.subject);
    if (memory == nullptr || comparison.peak_allocated) continue;
    comparison.peak_allocated = memory->state.peak_allocated.value_or(memory->state.allocated);
    comparison.peak_reserved = memory->state.peak_reserved.value_or(memory->state.reserved);
  }
}

const Finding* first_finding(const Reconciliation& reconciliation, std::initializer_list<Problem> problems) {
  for (const Inspection& inspection : reconciliation.inspections) {
    const std::vector<Finding>& all = inspection.diagnosis.findings;
    const auto found = std::ranges::find_first_of(all, problems, {}, &Finding::problem);
    if (found != all.end()) return &*found;
  }
  return nullptr;
}

std::string cure_for_gap(const Reconciliation& reconciliation, const Comparison& comparison) {
  using enum GapPart;
  const GapPart part =
      std::ranges::max(every<GapPart>, {}, [&](GapPart each) { return comparison.gap[each]; });
  const std::string time = display(comparison.gap[part]);
  const auto most = [&](const auto& loss) {
    const auto row = std::ranges::max_element(comparison.operators, {}, loss);
    return row == comparison.operators.end()
               ? ""
               : fmt::format(", most of all in {}", fmt::join(row->names, " + "));
  };
  const auto remedy = [&](std::initializer_list<Problem> problems, const char* otherwise) {
    const Finding* finding = first_finding(reconciliation, problems);
    return finding != nullptr ? finding->remedy : otherwise;
  };
  switch (part) {
    case slow_kernels:
      return fmt::format(
          "Kernels lose {} to their roofs{}. Collect their counters with ncu, or perf on a CPU, and give the "
          "first to `tierline inspect`.",
          time, most([](const ComparedOperators& row) { return row.measured - row.as_run; }));
    case extra_traffic:
      return fmt::format(
          "Results make trips through memory that cost {}{}. {}", time,
          most([](const ComparedOperators& row) { return row.as_run - row.floor; }),
          remedy({Problem::unfused_chains, Problem::layout_copies}, "Fuse them with their neighbours."));
    case launch_gaps:
      return fmt::format("Gaps between launches take {}. {}", time,
                         remedy({Problem::launch_gaps}, "Capture the step in a CUDA graph."));
    case collectives:
      return fmt::format("Collectives that nothing hides take {}. {}", time,
                         remedy({Problem::exposed_collectives}, "Try a lower --tp."));
    case host_work:
      return fmt::format("The host takes {}. {}", time,
                         remedy({Problem::host_bound, Problem::synchronization, Problem::host_transfers},
                                "Trace it with stacks, to see where."));
    case unexplained: break;
  }
  return fmt::format(
      "{} is in kernels that are not the model's, or in gaps without a cause. Look at those with `tierline "
      "inspect`.",
      time);
}

std::string best_advice(const Comparison& comparison) {
  const std::vector<Advice> all =
      advise(comparison.deployment, evaluate(comparison.deployment), comparison.phase);
  const auto best = std::ranges::find_if(all, [](const Advice& each) {
    return each.fits && each.change.starts_with("--") && !each.change.starts_with("--prefix") &&
           each.estimated_gain > Factor{1.05};
  });
  if (best == all.end())
    return "The run is what was predicted, and `tierline explain` knows no change that gains.";
  return fmt::format(
      "The run is what was predicted, so change the deployment: {} is estimated to gain {} in {} ({}). "
      "`tierline explain` lists the rest.",
      best->change, display(best->estimated_gain), name_of(comparison.phase), best->cost);
}

}  // namespace

Reconciliation reconcile(std::span<const std::filesystem::path> paths, const std::optional<Claim>& claim,
                         const std::optional<Machine>& machine) {
  Reconciliation result;
  for (const std::filesystem::path& path : files_among(paths)) {
    RecordedFile file = read_recording(path);
    if (claim)
      within(path == "-" ? "standard input" : path.string(),
             [&] { compare_file(result.compared, file, *claim); });
    std::visit(
        [&](auto& recording) {
          if constexpr (requires { recording.versions; }) result.versions.merge(recording.versions);
        },
        file.recording);
    const Inspection& inspection =
        result.inspections.emplace_back(inspect(std::move(file), path.string(), {.machine = machine}));
    for (const std::string& warning : inspection.warnings) add_once(result.compared.warnings, warning);
  }
  for (Comparison& comparison : result.compared.comparisons) {
    comparison.verdict = verdict_on(comparison);
    add_memory(comparison, result.inspections);
  }
  return result;
}

const Comparison& deciding_comparison(const Compared& compared) {
  return *std::ranges::max_element(compared.comparisons, {}, [](const Comparison& each) {
    const bool is_of_most_interest = each.verdict == Verdict::consistent && each.phase == PhaseKind::decode;
    return std::tuple(each.verdict, is_of_most_interest,
                      std::abs(std::log(each.measured / each.estimate.time)));
  });
}

std::string next_thing_to_try(const Reconciliation& reconciliation) {
  const std::vector<Comparison>& all = reconciliation.compared.comparisons;
  const Comparison& deciding = deciding_comparison(reconciliation.compared);
  if (deciding.verdict == Verdict::below_floor) {
    return fmt::format(
        "Check the model, its format, the device, --tp and the lengths. If they are right, {}, or work was "
        "skipped: a cached prefix, an early stop{}.",
        deciding.device_time ? "the trace lacks kernels" : "the clock was stopped without a synchronize",
        routed_experts(deciding.deployment.model) > 0 ? ", or fewer experts than --routing assumes" : "");
  }
  if (const Finding* cause = first_finding(reconciliation, {Problem::throttling, Problem::preemption});
      cause != nullptr && deciding.verdict == Verdict::slower)
    return fmt::format("{}. {}", cause->summary, cause->remedy);
  const auto traced = std::ranges::max_element(all, {}, [](const Comparison& each) {
    return std::pair(each.is_gap_measured, each.measured.value * static_cast<double>(each.repeats));
  });
  if (traced->is_gap_measured)
    return cure_for_gap(reconciliation,
                        deciding.is_gap_measured && deciding.verdict == Verdict::slower ? deciding : *traced);
  if (deciding.verdict == Verdict::consistent) return best_advice(deciding);
  if (deciding.verdict == Verdict::faster)
    return "Check the engine and the formats. If they are right, fit the estimates to this machine: add "
           "--save runs.csv, then run `tierline calibrate runs.csv`.";
  return "Trace a few steps, to see where the time goes: `tierline explain --measurement-plan` has the "
         "commands. If nothing is wrong, add --save runs.csv and run `tierline calibrate runs.csv`.";
}

}  // namespace tierline
