#include "tierline/report/calibrate_report.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/estimate/validation.hpp"

namespace tierline {
namespace {

/// Of the size of the relative error, over the runs that could be left out; if none could, over all that have
/// a time.
struct ErrorSummary {
  Count runs = 0;
  Share median;
  Share ninetieth;
};

template <class TimeOf>
ErrorSummary errors_of(const Calibrated& result, const TimeOf& time_of) {
  std::vector<Weighted> errors;
  const bool is_tested =
      std::ranges::any_of(result.runs, [](const CheckedRun& each) { return each.left_out.has_value(); });
  for (const CheckedRun& each : result.runs) {
    if (each.left_out.has_value() == is_tested && time_of(each).value > 0)
      errors.push_back({std::abs((time_of(each) / each.run.time) - 1)});
  }
  return {std::ssize(errors), {quantile(errors, 0.5)}, {quantile(errors, 0.9)}};
}

Prose calibration_verdict(const Calibrated& result, const ErrorSummary& before, const ErrorSummary& after,
                          const std::string& saved) {
  Prose verdict = verdict_lines();
  auto& sentences = verdict.sentences;
  if (after.runs == 0) {
    sentences.emplace_back("There are too few different runs to leave one out, so this fit is untested.");
  } else {
    sentences.push_back(fmt::format("On runs that the fit had not seen, the median error goes from {} to {}.",
                                    display(before.median), display(after.median)));
    if (after.median > before.median)
      sentences.emplace_back("The built-in constants do better: keep to them, or add runs.");
  }
  for (const CalibratedPlatform& platform : result.platforms) {
    if (platform.constants < platform.allowed || platform.allowed >= platform.candidates) continue;
    sentences.push_back(
        fmt::format("With {} of {} on {}, it fits only {} of {} constants; each needs {} runs.",
                    count_of(platform.runs, "run"), platform.era.engine, platform.device, platform.constants,
                    platform.candidates, runs_for_each_constant));
  }
  if (const Count odd =
          std::ranges::count_if(result.runs, [](const CheckedRun& each) { return !each.suspicions.empty(); });
      odd > 0)
    sentences.push_back(
        fmt::format("The warnings cast doubt on {}: look there first.", count_of(odd, "run")));
  sentences.push_back(saved.empty() ? "Nothing was saved: add --save FILE, and pass that to --calibration."
                                    : fmt::format("Use it with --calibration {}.", saved));
  return verdict;
}

Table error_table(const Calibrated& result, const ErrorSummary& before, const ErrorSummary& after) {
  Table table{
      .path = "errors",
      .title = "Error of the estimate",
      .nesting = Nesting::by_row,
      .columns = {
          {"", "", Audience::people}, {"runs", "runs"}, {"median", "median"}, {"p90", "90th percentile"}}};
  const auto add = [&](const char* key, const char* name, const ErrorSummary& errors) {
    const auto known = [&](Share share) { return errors.runs > 0 ? Value(share) : Unknown{}; };
    table.rows.push_back({key, {name, errors.runs, known(errors.median), known(errors.ninetieth)}});
  };
  add("before", "before", before);
  add("after", "after, on runs left out of the fit", after);
  add("fitted", "after, on the runs that were fitted",
      errors_of(result, [](const CheckedRun& each) { return each.fitted; }));
  return table;
}

Table platform_table(const Calibrated& result) {
  Table table{.path = "platforms",
              .title = "What it holds for",
              .columns = {{"device", "device"},
                          {"engine", "engine"},
                          {"runs", "runs"},
                          {"constants", "constants fitted"},
                          {"most_constants", "at most"},
                          {"has_range", "own ranges"}},
              .note = fmt::format("A range of its own takes {} models, and {} different runs of one phase.",
                                  least_models_for_range, least_runs_for_range)};
  for (const CalibratedPlatform& each : result.platforms) {
    table.rows.push_back({"",
                          {each.device, releases_in(each.era), each.runs, each.constants,
                           std::min(each.allowed, each.candidates), each.has_range}});
  }
  return table;
}

Table factor_table(const Calibration& layer) {
  Table table{.path = "factors",
              .title = "Factors on the built-in constants",
              .columns = {{"device", "device"},
                          {"engine", "engine"},
                          {"work", "work"},
                          {"variant", "variant"},
                          {"constant", "constant"},
                          {"factor", "factor"}},
              .note = "A factor also scales the phases that were not measured."};
  for (const Adjustment& each : layer.adjustments) {
    const Scope& scope = each.scope;
    for (const auto& [constant, factor] : each.factors) {
      table.rows.push_back(
          {"",
           {scope.device, scope.engine, scope.part.empty() ? "all" : scope.part,
            scope.variant.empty() ? "all" : scope.variant, name_value(constant), Factor{factor}}});
    }
  }
  return table;
}

/// People get the few that are furthest off.
Table run_table(const Calibrated& result) {
  constexpr std::size_t most_shown = 10;
  const auto miss = [](const CheckedRun& each) {
    return std::abs(std::log(each.left_out.value_or(each.fitted) / each.run.time));
  };
  std::vector<CheckedRun> runs = result.runs;
  std::ranges::stable_sort(runs, std::greater(), miss);
  Table table{.path = "runs",
              .title = runs.size() > most_shown ? "The runs that are furthest off" : "The runs",
              .columns = {{"row", "row"},
                          {"model", "model"},
                          {"batch", "batch"},
                          {"input", "in"},
                          {"output", "out"},
                          {"phase", "phase"},
                          {"measured_s", "measured"},
                          {"floor_s", "floor", Audience::programs},
                          {"before_s", "before"},
                          {"left_out_s", "left out"},
                          {"fitted_s", "fitted"}}};
  for (const CheckedRun& each : runs) {
    const Workload& workload = each.run.deployment.workload;
    table.rows.push_back({"",
                          {each.run.place, each.run.deployment.model.name, workload.batch, workload.input,
                           workload.output, name_value(each.run.phase), each.run.time, each.floor,
                           each.before, or_unknown(each.left_out), each.fitted},
                          table.rows.size() < most_shown ? Audience::all : Audience::programs});
  }
  return table;
}

}  // namespace

Report calibrate_report(const Calibrated& result, const std::string& source, const std::string& saved) {
  const ErrorSummary before = errors_of(result, [](const CheckedRun& each) { return each.before; });
  const ErrorSummary after =
      errors_of(result, [](const CheckedRun& each) { return each.left_out.value_or(Seconds{}); });
  Table inputs = program_fields("inputs");
  add_field(inputs, "runs", "", source);
  add_field(inputs, "save", "", text_or_unknown(saved));
  const Prose title =
      title_line(fmt::format("Calibration on {} in {}", count_of(std::ssize(result.runs), "run"), source));
  Report report{.command = "calibrate",
                .sections = {title, calibration_verdict(result, before, after, saved), inputs,
                             error_table(result, before, after), platform_table(result),
                             factor_table(result.layer), run_table(result)}};
  for (const CheckedRun& each : result.runs) {
    for (const std::string& suspicion : each.suspicions)
      report.warnings.push_back(fmt::format("{}: {}.", each.run.place, suspicion));
  }
  return report;
}

}  // namespace tierline
