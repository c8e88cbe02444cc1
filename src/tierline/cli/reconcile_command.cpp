#include <fmt/core.h>

#include "tierline/cli/claim.hpp"
#include "tierline/cli/commands.hpp"
#include "tierline/cli/deployment_flags.hpp"
#include "tierline/cli/measured_runs.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/report/reconcile_report.hpp"

namespace tierline::cli {
namespace {

/// A trace's time has the profiler's in it, and a server's is no fixed batch's.
std::string save_times(const Compared& compared, const Claim& claim, const std::filesystem::path& path) {
  std::vector<FlagValues> rows;
  for (const Comparison& each : compared.comparisons) {
    if (!each.is_calibrating || each.verdict == Verdict::below_floor) continue;
    FlagValues& row = rows.emplace_back(each.stated);
    row.insert(claim.typed.begin(), claim.typed.end());
    row.erase("--calibration");
    row["format-version"] = "1";
    row["metric"] = std::array{"ttft_s", "tpot_s", "e2e_s"}[static_cast<std::size_t>(each.phase)];
    row["value"] = fmt::format("{}", each.measured.value);
  }
  if (rows.empty())
    return "Nothing is saved: only a benchmark of a fixed batch, above its floor, can calibrate.";
  return fmt::format("{} added to {}, for `tierline calibrate`.",
                     count_of(append_runs(path, rows), "run was", "runs were"), path.string());
}

Outcome run_reconcile(const Arguments& arguments) {
  const std::vector<std::string> names = arguments.all("FILE");
  const std::vector<std::filesystem::path> paths(names.begin(), names.end());
  require_apart(arguments, {"--save", "--out"}, files_among(paths));
  refuse_if(arguments.has("--save") && arguments.all("--set").size() > 1,
            "--save cannot hold several --set in a row", "put them in a device file");
  const Claim claim = read_claim(arguments);
  Reconciliation result = reconcile(paths, claim, claim.deployment({}).machine);
  refuse_if(result.compared.comparisons.empty(),
            arguments.has("--phase") ? "the files have no time of that --phase"
                                     : "the files have no time of the model's",
            "give a trace, each launch's counters, or a benchmark's result: `tierline explain "
            "--measurement-plan` has the commands");
  if (arguments.has("--save"))
    result.compared.notes.push_back(save_times(result.compared, claim, arguments.text("--save")));
  return {reconcile_report(result), deciding_comparison(result.compared).verdict == Verdict::below_floor};
}

}  // namespace

Command reconcile_command() {
  std::vector<Parameter> parameters = deployment_parameters();
  parameters.front().arity = Parameter::Arity::required;
  parameters.insert(
      parameters.begin() + 1,
      {"FILE", "", "A trace, counters or a benchmark's result; beside those, a snapshot or a monitor's log",
       Parameter::Arity::one_or_more});
  parameters.push_back({"--phase", "PHASE", "prefill or decode, for a trace that does not say what it ran"});
  parameters.push_back({"--save", "FILE", "Add the benchmarks' times to this CSV file, for calibrate"});
  return {.name = "reconcile",
          .summary = "Whether a measurement bears the prediction out, and where the time went",
          .parameters = parameters,
          .examples = {"reconcile llama-3.1-8b --device rtx-4090 examples/llama-bench.md"},
          .run = run_reconcile};
}

}  // namespace tierline::cli
