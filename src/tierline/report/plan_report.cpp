#include "tierline/report/plan_report.hpp"

#include <fmt/core.h>

#include "tierline/report/deployment_tables.hpp"
#include "tierline/report/estimate_tables.hpp"
#include "tierline/report/phase_tables.hpp"
#include "tierline/report/row_maker.hpp"

namespace tierline {
namespace {

Prose verdict_of(const MeasurementPlan& plan) {
  const bool decodes = has_phase(plan.deployment.workload, PhaseKind::decode);
  const Estimate& estimate = plan.estimates[decodes ? PhaseKind::decode : PhaseKind::prefill];
  Prose verdict = verdict_lines(
      {fmt::format("The hypothesis: {} takes {}, over a floor of {}.", decodes ? "decode" : "prefill",
                   describe(estimate, decodes ? " a step" : ""), display(estimate.floor)),
       describe_fit(plan.deployment, plan.evaluation.capacity)});
  if (const auto doubts = describe_doubts(estimate)) verdict.sentences.push_back(*doubts);
  return verdict;
}

void add_run(Report& report, const PlannedRun& run, std::size_t number) {
  const std::string path = "measurements." + run.id;
  report.sections.emplace_back(Prose{path + ".commands", fmt::format("{}. {}", number, run.title),
                                     Prose::Style::script, run.commands});
  Table table{.path = path + ".expected"};
  for (const Expectation& each : run.expectations) {
    const RowMaker row(table);
    row("reading", "reading", each.reading);
    row("estimate", "estimate", as_value(each.expected));
    row("low", "from", each.range ? as_value(each.range->first) : Blank{});
    row("high", "to", each.range ? as_value(each.range->second) : Blank{});
    row("refuted_by", "refuted by", each.refuted_by);
  }
  report.sections.emplace_back(std::move(table));
}

void add_matrix(Report& report, const std::vector<MatrixCell>& matrix) {
  Table table{.path = "matrix",
              .title = "Benchmark matrix, with estimates",
              .note =
                  "A cold run is the first after loading: only its floor is known. With clients, prefill is "
                  "the mean time to a first token; start the server for the most of them."};
  Prose commands{.title = "Its commands", .style = Prose::Style::script};
  for (const MatrixCell& cell : matrix) {
    const RowMaker row(table);
    const auto estimate = [&](PhaseKind phase, Seconds Estimate::* time, bool holds_cold = false) {
      const auto& known = cell.estimates[phase];
      return known && (holds_cold || !cell.is_cold) ? Value((*known).*time) : Unknown{};
    };
    row("", "run", std::ssize(table.rows));
    row("batch", "batch", cell.has_clients ? Value(Blank{}) : cell.workload.batch);
    row("concurrency", "clients", cell.has_clients ? Value(cell.workload.batch) : Blank{});
    row("input", "input", cell.workload.input);
    row("output", "output", cell.workload.output);
    row("state", "state", std::string(cell.is_cold ? "cold" : "warm"));
    row("fits", "fits", cell.fits);
    row("prefill_estimate_s", "prefill", estimate(PhaseKind::prefill, &Estimate::time));
    row("decode_estimate_s", "decode", estimate(PhaseKind::decode, &Estimate::time));
    row("request_estimate_s", "request", estimate(PhaseKind::request, &Estimate::time));
    row("request_floor_s", "its floor", estimate(PhaseKind::request, &Estimate::floor, true));
    row("command", "", cell.command);
    if (cell.fits) commands.sentences.push_back(cell.command);
  }
  report.sections.emplace_back(std::move(table));
  report.sections.emplace_back(std::move(commands));
}

}  // namespace

Report plan_report(const MeasurementPlan& plan) {
  const Plan& lowered = plan.evaluation.setup.plan;
  Report report{"explain",
                {deployment_title(plan.deployment, lowered), verdict_of(plan),
                 deployment_fields("inputs", plan.deployment, lowered)}};
  for (std::size_t i = 0; i < plan.runs.size(); ++i) add_run(report, plan.runs[i], i + 1);
  add_matrix(report, plan.matrix);
  add_caveats(report, plan.caveats);
  return report;
}

}  // namespace tierline
