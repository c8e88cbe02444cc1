#include "tierline/report/explain_report.hpp"

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/machine/achieved.hpp"
#include "tierline/report/deployment_tables.hpp"
#include "tierline/report/estimate_tables.hpp"
#include "tierline/report/ledger_charts.hpp"

namespace tierline {
namespace {

/// With speculation a step yields several tokens, and decode is the mean for one.
const char* decode_unit(const Explanation& explanation) {
  return explanation.deployment.speculation ? "token" : "step";
}

PhaseView view_of(const Explanation& explanation, PhaseKind kind) {
  const std::string name(name_of(kind));
  return {.path = name,
          .title = kind == PhaseKind::decode ? "Decode " + std::string(decode_unit(explanation))
                                             : capitalized(name),
          .phase = explanation.evaluation.phases[kind],
          .program = listing_of(explanation.evaluation, kind),
          .machine = explanation.deployment.machine,
          .overlap = explanation.deployment.overlap};
}

Prose verdict_of(const Explanation& explanation) {
  const Evaluation& evaluation = explanation.evaluation;
  const Capacity& capacity = evaluation.capacity;
  const PhaseKind focus = explanation.focus;
  const PhaseView view = view_of(explanation, focus);
  const std::string phase = focus == PhaseKind::request ? "the request" : std::string(name_of(focus));
  Prose verdict = verdict_lines();
  auto& sentences = verdict.sentences;
  sentences.push_back(capitalized(fmt::format(
      "{}{} {}.", fits(capacity) ? "" : "it does not fit; with room enough, ", phase, describe_limit(view))));
  const std::string per = focus == PhaseKind::decode ? " a " + std::string(decode_unit(explanation)) : "";
  const auto rates = [&](TokenRate each) {
    const Count batch = evaluation.workload.batch;
    return fmt::format(
        "{} {}tokens/s a user{}", display(each), focus == PhaseKind::prefill ? "prompt " : "",
        batch > 1 ? fmt::format(", {} in all", display(each * static_cast<double>(batch))) : "");
  };
  sentences.push_back(
      fmt::format("{} {}.", describe_time(view, per), rates(ceiling_per_user(evaluation, focus))));
  const Estimate& estimate = explanation.estimates[focus];
  sentences.push_back(fmt::format("Estimate {}: {}.", describe(estimate, per),
                                  rates(rate_per_user(evaluation.workload, focus, estimate.time))));
  if (const auto doubts = describe_doubts(estimate)) sentences.push_back(*doubts);
  if (const auto& achieved = explanation.achieved) {
    sentences.push_back(fmt::format(
        "At achieved rates, {}: {} {}tokens/s a user.", display(achieved->phases[focus].floor.time),
        display(ceiling_per_user(*achieved, focus)), focus == PhaseKind::prefill ? "prompt " : ""));
  }
  sentences.push_back(describe_fit(explanation.deployment, capacity));
  const Share in_prefill{evaluation.phases[PhaseKind::prefill].floor.time /
                         evaluation.phases[PhaseKind::request].floor.time};
  if (focus == PhaseKind::decode && in_prefill.value > 0.5) {
    sentences.push_back(
        fmt::format("But prefill is {} of this request's floor: see --phase prefill.", display(in_prefill)));
  }
  return verdict;
}

Table inputs_of(const Explanation& explanation, const Breakdown& breakdown) {
  Table inputs = deployment_fields("inputs", explanation.deployment, explanation.evaluation.setup.plan);
  add_field(inputs, "phase", "", name_value(explanation.focus));
  add_field(inputs, "tier", "", name_value(breakdown.boundary));
  return inputs;
}

Table phase_table(const Explanation& explanation) {
  const Evaluation& evaluation = explanation.evaluation;
  Table table{.title = explanation.deployment.overlap == Overlap::full
                           ? "Floors and ceilings"
                           : "Without overlap: sums of floors, which a run can beat",
              .nesting = Nesting::by_row,
              .columns = {{"", "phase", Audience::people},
                          {"", "floor", Audience::people},
                          {"", "limit", Audience::people},
                          {"ceiling_tokens_per_s_per_user", "tokens/s a user"},
                          {"ceiling_tokens_per_s", "in all"},
                          {"", "of peak compute", Audience::people}}};
  if (has_probed_peaks(explanation.deployment.machine)) table.title += ", at achieved rates";
  for (const PhaseKind kind : every<PhaseKind>) {
    if (!has_phase(evaluation.workload, kind)) continue;
    const PhaseView view = view_of(explanation, kind);
    const Floor& floor = view.phase.floor;
    table.rows.push_back({view.path,
                          {lower_case(view.title), floor.time, label_of(view.machine, limit_of(floor)),
                           ceiling_per_user(evaluation, kind), ceiling_in_all(evaluation, kind),
                           Share{reachable_share_of_peak(floor)}}});
  }
  return table;
}

Table achieved_table(const Explanation& explanation, const Evaluation& achieved) {
  Table table{.title = "At achieved rates, which a run can beat",
              .nesting = Nesting::by_row,
              .columns = {{"", "phase", Audience::people},
                          {"achieved.floor_s", "floor"},
                          {"achieved.limit", "limit"},
                          {"achieved.ceiling_tokens_per_s_per_user", "tokens/s a user"},
                          {"achieved.ceiling_tokens_per_s", "in all"},
                          {"", "over the datasheet's", Audience::people}}};
  for (const PhaseKind kind : every<PhaseKind>) {
    if (!has_phase(achieved.workload, kind)) continue;
    const PhaseView view = view_of(explanation, kind);
    const Floor& floor = achieved.phases[kind].floor;
    table.rows.push_back({view.path,
                          {lower_case(view.title), floor.time, label_of(view.machine, limit_of(floor)),
                           ceiling_per_user(achieved, kind), ceiling_in_all(achieved, kind),
                           Factor{floor.time / view.phase.floor.time}}});
  }
  return table;
}

void add_phase(Report& report, const Explanation& explanation, PhaseKind kind, const Breakdown& breakdown) {
  if (!has_phase(explanation.evaluation.workload, kind)) {
    Table absent = program_fields("");
    add_field(absent, std::string(name_of(kind)), "", Unknown{});
    report.sections.emplace_back(absent);
    return;
  }
  const PhaseView view = view_of(explanation, kind);
  const Audience audience = kind == explanation.focus ? Audience::all : Audience::programs;
  report.sections.emplace_back(summary_fields(view));
  Table resources = resource_table(view, audience);
  if (explanation.deployment.parallel.pipeline > 1)
    resources.title += fmt::format(", in the busiest stage ({})", explanation.evaluation.busiest[kind] + 1);
  report.sections.emplace_back(resources);
  add_breakdowns(report, view, breakdown, audience);
  add_estimate_parts(report, view.path, view.title, explanation.estimates[kind], audience);
}

std::string describe_room(const Explanation& explanation) {
  std::vector<std::string> options;
  const auto add = [&](std::optional<Count> most, const char* unit, const char* condition) {
    if (most == 0) return;
    options.push_back(fmt::format(
        "for {} {}", most ? count_of(*most, unit) : fmt::format("any number of {}s", unit), condition));
  };
  add(explanation.largest_batch, "sequence", "of these lengths");
  add(explanation.longest_input, "input token", "at this batch");
  return options.empty() ? "" : fmt::format("There is room {}.", list_of(options, "or"));
}

void add_room(Report& report, const Explanation& explanation) {
  const Deployment& deployment = explanation.deployment;
  const Evaluation& evaluation = explanation.evaluation;
  report.sections.emplace_back(stage_table(deployment, evaluation));
  add_capacity(report, deployment, evaluation.capacity, explanation.ideal, describe_room(explanation));
  Table most = program_fields("capacity");
  add_field(most, "largest_batch", "", or_unknown(explanation.largest_batch));
  add_field(most, "longest_input", "", or_unknown(explanation.longest_input));
  report.sections.emplace_back(most);
  report.sections.emplace_back(headroom_table(deployment, evaluation.capacity, explanation.growth));
}

std::string describe(const TurningPoint& point, const Machine& machine) {
  const std::string limit = resource_name(machine, point.limit);
  switch (point.kind) {
    case TurningPoint::Kind::new_limit:
      return fmt::format("the limit moves from {} to {}", resource_name(machine, point.before), limit);
    case TurningPoint::Kind::same_limit: return fmt::format("the limit stays {}", limit);
    case TurningPoint::Kind::kv_passes_weights: break;
  }
  return "the cache moves more bytes than the weights";
}

Table turning_point_table(const Explanation& explanation) {
  const Machine& machine = explanation.deployment.machine;
  const Workload& workload = explanation.deployment.workload;
  Table table{.path = "turning_points",
              .title = "Where the limit changes",
              .columns = {{"phase", "phase"},
                          {"dimension", "as it grows"},
                          {"", "", Audience::people},
                          {"value", "at"},
                          {"fits", "fits"},
                          {"kind", "what happens"},
                          {"limit", "", Audience::programs}}};
  if (has_phase(workload, PhaseKind::decode)) {
    table.note = fmt::format("The batch grows at a context of {} tokens; lengths grow at batch {}.",
                             display(middle_context(workload)), display(workload.batch));
  }
  for (const TurningPoint& point : explanation.turning_points) {
    const bool never = point.kind == TurningPoint::Kind::same_limit;
    table.rows.push_back(
        {"",
         {name_value(point.phase), name_value(point.dimension), never ? "up to" : "from", point.value,
          point.fits, Label{std::string(name_of(point.kind)), describe(point, machine)},
          label_of(machine, point.limit)}});
  }
  return table;
}

Table advice_table(const Explanation& explanation) {
  const bool is_request = explanation.focus == PhaseKind::request ||
                          !has_phase(explanation.deployment.workload, PhaseKind::decode);
  Table table{
      .path = "advice",
      .title =
          "What would help " +
          std::string(explanation.focus == PhaseKind::request ? "the request" : name_of(explanation.focus)),
      .columns = {{"change", "change"},
                  {"estimate_s", "estimate"},
                  {"estimated_gain", "gain"},
                  {"estimated_request_gain", "request", is_request ? Audience::programs : Audience::all},
                  {"floor_s", "", Audience::programs},
                  {"gain", "ceiling"},
                  {"request_gain", "", Audience::programs},
                  {"limit", "next limit"},
                  {"fits", "fits"},
                  {"cost", "what it costs"}},
      .note = fmt::format("Each is one change, on a rebuilt ledger. A gain is in the estimate of tokens/s in "
                          "all{}, and \"ceiling\" is the gain at the floor.",
                          is_request ? "" : "; \"request\" includes prefill")};
  for (const Advice& advice : explanation.advice) {
    table.rows.push_back(
        {"",
         {advice.change, advice.estimate, advice.estimated_gain, advice.estimated_request_gain, advice.floor,
          advice.gain, advice.request_gain, Label{std::string(name_of(advice.limit)), advice.limit_name},
          advice.fits, advice.cost}});
  }
  return table;
}

}  // namespace

Report explain_report(const Explanation& explanation, const Breakdown& breakdown) {
  Table inputs = inputs_of(explanation, breakdown);
  Caveats caveats = explanation.caveats;
  note_calibration(inputs, caveats, explanation.deployment, explanation.estimates[explanation.focus]);
  Report report{.command = "explain",
                .sections = {deployment_title(explanation.deployment, explanation.evaluation.setup.plan),
                             verdict_of(explanation), inputs,
                             estimate_table(explanation.deployment.workload, explanation.estimates),
                             phase_table(explanation)}};
  if (explanation.achieved) report.sections.emplace_back(achieved_table(explanation, *explanation.achieved));
  for (const PhaseKind kind : every<PhaseKind>) add_phase(report, explanation, kind, breakdown);
  add_room(report, explanation);
  report.sections.emplace_back(advice_table(explanation));
  report.sections.emplace_back(turning_point_table(explanation));
  report.sections.emplace_back(working_set_table(explanation.working_sets, explanation.deployment.machine));
  add_ledger_charts(report, view_of(explanation, explanation.focus),
                    explanation.estimates[explanation.focus].time);
  report.charts.push_back(capacity_chart(explanation.deployment, explanation.evaluation.capacity));
  report.charts.push_back(advice_chart(explanation.advice, explanation.focus));
  add_caveats(report, caveats);
  return report;
}

}  // namespace tierline
