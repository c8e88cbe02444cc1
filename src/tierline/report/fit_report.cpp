#include "tierline/report/fit_report.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/machine/achieved.hpp"
#include "tierline/report/deployment_tables.hpp"
#include "tierline/report/estimate_tables.hpp"
#include "tierline/report/ledger_charts.hpp"
#include "tierline/report/phase_tables.hpp"
#include "tierline/study/launch_settings.hpp"
#include "tierline/study/placement_caveats.hpp"

namespace tierline {
namespace {

constexpr EnumMap<Goal, const char*> goal_words{{"longest context", "most sequences", "fewest devices",
                                                 "most layers on the device",
                                                 "fewest layers' experts on the CPU"}};

/// What makes `explain` show the same deployment, after the flags that `fit` was given.
std::string flags_for(const FitQuestion& question, Goal goal, const Fit& found) {
  const Deployment& given = question.deployment;
  const Deployment& fitted = found.deployment;
  std::string flags = fmt::format("--{} {}", name_of(goal), found.value);
  if (goal == Goal::context) {
    flags = fmt::format("--input {}", fitted.workload.input);
    if (given.flags.max_context) flags += fmt::format(" --max-context {}", found.value);
  } else if (goal == Goal::batch && given.flags.max_sequences) {
    flags += fmt::format(" --max-sequences {}",
                         at_peak(fitted, fitted.workload, fitted.headroom).batch / fitted.parallel.data);
  } else if (goal == Goal::devices) {
    flags = flags_between(given.parallel, fitted.parallel);
  }
  if (question.engine_was_named || !given.engine) return flags;
  return fmt::format("--engine {}{}{}", name_of(given.engine->kind), flags.empty() ? "" : " ", flags);
}

std::string describe(Goal goal, const Fit& found) {
  const Workload& workload = found.deployment.workload;
  const bool is_memory = found.bound == Bound::memory;
  switch (goal) {
    case Goal::context:
      return fmt::format("{} {} fits, for {}",
                         found.bound == Bound::model ? "The model's whole context of" : "A context of up to",
                         count_of(found.value, "token"), count_of(workload.batch, "sequence") + " at a time");
    case Goal::batch:
      return fmt::format("{} {} of {} fit{} at a time", found.bound == Bound::input ? "More than" : "Up to",
                         count_of(found.value, "sequence"),
                         count_of(workload.input + workload.output, "token"), found.value == 1 ? "s" : "");
    case Goal::devices: {
      const std::string split = flags_between({}, found.deployment.parallel);
      return fmt::format(
          "It takes {}{}{}", count_of(found.value, "device"),
          host_count(found.deployment) > 1 ? " in " + count_of(host_count(found.deployment), "host") : "",
          split.empty() ? "" : ", as " + split);
    }
    case Goal::gpu_layers:
      return fmt::format("{} of {} layers fit on the device, the head included",
                         is_memory ? display(found.value) : "All",
                         offloadable_layers(found.deployment.model));
    case Goal::cpu_moe: break;
  }
  return is_memory ? fmt::format("It fits with the experts of {} on the CPU", count_of(found.value, "layer"))
                   : "It fits with no experts on the CPU";
}

Prose verdict_of(const Deployment& given, const FitAnswer& answer, const Fit& found,
                 const Evaluation& evaluation, const Estimates& estimates) {
  Prose verdict = verdict_lines({describe(answer.goal, found) + "."});
  verdict.sentences.push_back(describe_fit(found.deployment, evaluation.capacity));
  if (answer.ideal && answer.ideal->value != found.value)
    verdict.sentences.push_back(
        fmt::format("Without the engine's reserves it would be {}.", display(answer.ideal->value)));
  if (has_phase(evaluation.workload, PhaseKind::decode) && found.deployment.overlap == Overlap::full) {
    verdict.sentences.push_back(fmt::format(
        "Decode is then limited by {}: {} {} tokens/s a user.",
        resource_name(found.deployment.machine, limit_of(evaluation.phases[PhaseKind::decode].floor)),
        has_probed_peaks(found.deployment.machine) ? "at achieved rates," : "at most",
        display(ceiling_per_user(evaluation, PhaseKind::decode))));
    const Estimate& step = estimates[PhaseKind::decode];
    const auto rate = [&](Seconds time) {
      return display(rate_per_user(evaluation.workload, PhaseKind::decode, time));
    };
    verdict.sentences.push_back(fmt::format("Estimate {} tokens/s a user ({} to {}).", rate(step.time),
                                            rate(step.high), rate(step.low)));
    if (const auto doubts = describe_doubts(step)) verdict.sentences.push_back(*doubts);
    if (const auto wider =
            answer.goal == Goal::devices ? with_fewest_stages(found.deployment) : std::nullopt) {
      verdict.sentences.push_back(
          fmt::format("Stages add no speed: {}, as {}, give an estimated {}.",
                      count_of(device_count(wider->parallel), "device"), flags_between({}, wider->parallel),
                      rate(estimates_of(*wider, evaluate(*wider))[PhaseKind::decode].time)));
    }
  }
  if (answer.goal == Goal::devices && found.value > device_count(given.parallel))
    verdict.sentences.emplace_back(
        "For fewer devices, try narrower --weights or --kv: `tierline explain` ranks them, and offload.");
  return verdict;
}

/// The obstacle at the goal's easiest value, where it has one.
std::string why_not(Deployment deployment, Goal goal) {
  if (goal == Goal::context) deployment.workload.input = deployment.workload.prefix + 1;
  if (goal == Goal::batch) deployment.workload.batch = 1;
  if (goal == Goal::gpu_layers) deployment.flags.gpu_layers = 0;
  if (goal == Goal::cpu_moe) deployment.flags.cpu_moe = layer_count(deployment.model);
  return (goal == Goal::devices ? "as it is, " : "at best, ") +
         describe_shortage(deployment, capacity_for(set_up(deployment), deployment, deployment.workload));
}

Table answer_table(const FitQuestion& question) {
  const Deployment& given = question.deployment;
  Table table{.path = "answers",
              .title = "What fits, one change at a time",
              .nesting = Nesting::by_row,
              .columns = {{"", "", Audience::people},
                          {"value", given.engine ? given.engine->title : "answer"},
                          {"ideal", "ideal"},
                          {"bound", "held by"},
                          {"flags", "flags for explain"}},
              .note = fmt::format(
                  "A dash means that nothing fits. Each row starts from the question as it was asked, on {}.",
                  count_of(device_count(given.parallel), "device"))};
  const auto value_in = [](const std::optional<Fit>& found) {
    return found ? Value(found->value) : Unknown{};
  };
  for (const auto& [goal, found, ideal] : question.answers) {
    std::string key(name_of(goal));
    std::ranges::replace(key, '-', '_');
    table.rows.push_back({key,
                          {goal_words[goal], value_in(found), value_in(ideal),
                           name_value(found ? found->bound : Bound::memory),
                           found ? Value(flags_for(question, goal, *found)) : Unknown{}}});
  }
  if (std::ranges::all_of(question.answers, [](const FitAnswer& answer) { return answer.found.has_value(); }))
    table.note.clear();
  return table;
}

}  // namespace

Report fit_report(const FitQuestion& question) {
  const FitAnswer& answer = *std::ranges::find(question.answers, question.focus, &FitAnswer::goal);
  const Deployment& shown = answer.found ? answer.found->deployment : question.deployment;
  const Evaluation evaluation = evaluate(shown);
  const Estimates estimates = estimates_of(shown, evaluation);
  Table inputs = deployment_fields("inputs", question.deployment, plan_for(question.deployment));
  Caveats caveats = caveats_for(shown, evaluation);
  if (answer.found) {
    const PhaseKind quoted =
        has_phase(shown.workload, PhaseKind::decode) ? PhaseKind::decode : PhaseKind::prefill;
    note_calibration(inputs, caveats, shown, estimates[quoted]);
  }
  const Prose nothing = verdict_lines(
      {fmt::format("No {} makes it fit: {}.",
                   answer.goal == Goal::devices ? "number of devices"
                                                : fmt::format("choice of {}", name_of(answer.goal)),
                   why_not(shown, answer.goal)),
       answer.ideal && evaluation.capacity.memory_fraction
           ? fmt::format("Without the engine's reserves it would be {}: try another --memory-fraction.",
                         display(answer.ideal->value))
           : "`tierline explain` with the same flags ranks what would help."});
  Table summary = program_fields("");
  add_field(summary, "find", "", name_value(question.focus));
  add_field(summary, "fits", "", answer.found.has_value());
  Report report{.command = "fit",
                .sections = {deployment_title(shown, evaluation.setup.plan),
                             answer.found ? verdict_of(question.deployment, answer, *answer.found, evaluation,
                                                       estimates)
                                          : nothing,
                             inputs, summary, answer_table(question),
                             deployment_fields("deployment", shown, evaluation.setup.plan)}};
  if (answer.found) report.sections.emplace_back(estimate_table(shown.workload, estimates));
  report.charts.push_back(capacity_chart(shown, evaluation.capacity));
  add_capacity(report, shown, evaluation.capacity,
               capacity_for(evaluation.setup, shown, shown.workload, View::ideal));
  report.sections.emplace_back(
      headroom_table(shown, evaluation.capacity, growth_for(evaluation.setup, shown, evaluation.capacity)));

  if (!question.engine_was_named)
    caveats.assumptions.insert(caveats.assumptions.begin(),
                               "No engine was named; choose another with --engine.");
  add_caveats(report, caveats);
  const LaunchCommand command =
      answer.found ? command_for(question.names, shown, evaluation) : LaunchCommand{};
  report.sections.emplace_back(
      Prose{.path = "command_notes", .title = "Before you start it", .sentences = command.notes});
  if (command.line.empty()) {
    report.sections.emplace_back(program_fields("", {{"command_line", Unknown{}}}));
  } else {
    report.sections.emplace_back(
        Prose{"command_line", "Start it with", Prose::Style::command, {command.line}});
  }
  return report;
}

}  // namespace tierline
