#include "tierline/report/operator_report.hpp"

#include <fmt/core.h>

#include "tierline/estimate/calibration_file.hpp"
#include "tierline/report/estimate_tables.hpp"
#include "tierline/report/ledger_charts.hpp"

namespace tierline {
namespace {

Prose verdict_of(const PhaseView& view, const Estimate& estimate) {
  const Totals& totals = view.phase.totals;
  const Floor& floor = view.phase.floor;
  const auto rate = peak_for(totals, view.machine);
  const double share = reachable_share_of_peak(floor);
  std::string reach = rate && share > 0
                          ? fmt::format("{}, {} of the {} peak", display(*rate * share),
                                        display(Share{share}), totals.matrix.value > 0 ? "matrix" : "vector")
                          : display(totals.compulsory[Resource::memory] / floor.time) + " of main memory";
  const Resource limit = limit_of(floor);
  if (is_link(limit)) reach = display(totals.written[limit] / floor.time) + " sent by each device";
  Prose verdict = verdict_lines({fmt::format("It {}.", describe_limit(view)),
                                 fmt::format("{} {}.", describe_time(view, ""), reach),
                                 fmt::format("Estimate {}.", describe(estimate, ""))});
  if (const auto doubts = describe_doubts(estimate)) verdict.sentences.push_back(*doubts);
  return verdict;
}

}  // namespace

Report operator_report(const OperatorQuestion& question) {
  const auto& [program, step] = question.op;
  const Machine& machine = question.machine;
  const Phase phase = price_phase(program, step, machine, question.overlap);
  const PhaseView view{"", "One call", phase, program, machine, question.overlap};

  Table inputs = question.inputs;
  add_device_inputs(inputs, machine);
  add_field(inputs, "overlap", "", name_value(question.overlap));
  add_field(inputs, "tier", "", name_value(question.breakdown.boundary));

  const Job job = job_of(question.op, machine, question.engine, question.numerics.storage);
  const Calibration& calibration = question.calibration ? *question.calibration : built_in_calibration();
  const Estimate expected = estimate(job, calibration);
  Caveats caveats = caveats_for(question.op, question.numerics, phase.totals, machine, question.overlap);
  note_calibration(inputs, caveats, calibration, job.platform, expected);

  const Prose title = title_line(fmt::format("{} on {}", question.description, machine.name));
  Report report{.command = "op " + question.name,
                .sections = {title, verdict_of(view, expected), inputs, summary_fields(view),
                             estimate_fields("", expected), resource_table(view, Audience::all)}};
  add_estimate_parts(report, "", view.title, expected, Audience::all);
  add_breakdowns(report, view, question.breakdown, Audience::all);
  report.sections.emplace_back(working_set_table(working_sets(program, step), machine));
  add_ledger_charts(report, view, expected.time);
  add_caveats(report, caveats);
  return report;
}

}  // namespace tierline
