#include "tierline/report/train_report.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "tierline/core/text.hpp"
#include "tierline/estimate/calibration_file.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/report/estimate_tables.hpp"
#include "tierline/report/ledger_charts.hpp"
#include "tierline/report/study_charts.hpp"
#include "tierline/report/training_memory_tables.hpp"
#include "tierline/report/training_time_tables.hpp"
#include "tierline/train/layout_rules.hpp"
#include "tierline/train/training_caveats.hpp"

namespace tierline {
namespace {

PhaseView view_of(const Training& training, const Assessment& assessment,
                  std::optional<TrainingPhase> phase) {
  const TrainingLedger& ledger = phase ? assessment.phases[*phase] : assessment.step;
  const std::string name(phase ? name_of(*phase) : "step");
  return {name, capitalized(name), ledger.phase, ledger.program, training.machine, Overlap::full};
}

Prose title_of(const Training& training, const TrainingLayout& layout) {
  std::string recipe = fmt::format("{}, {}", name_of(training.precision), name_of(training.optimizer));
  if (training.lora_rank > 0)
    recipe += fmt::format(", LoRA of rank {} on {} weights", training.lora_rank,
                          numerics_of(training).storage.weights.name);
  const std::string flags = flags_between({}, layout);
  return title_line(fmt::format(
      "Training {} ({}) on {} x {}{}, {} of {} tokens a step, {}", training.model.name, recipe,
      display(device_count(layout)), training.machine.name, flags.empty() ? "" : " (" + flags + ")",
      count_of(training.global_batch, "sequence"), display(training.sequence), training.engine.title));
}

std::string describe_phases(const Training& training, const Assessment& assessment) {
  const Seconds whole = assessment.step.estimate.time;
  const TrainingPhase longest = std::ranges::max(
      every<TrainingPhase>, {}, [&](TrainingPhase phase) { return assessment.phases[phase].estimate.time; });
  std::vector<std::string> parts{fmt::format(
      "{} takes {}{}", name_of(longest), display(Share{assessment.phases[longest].estimate.time / whole}),
      limit_of(assessment.phases[longest].phase.floor) == limit_of(assessment.step.phase.floor)
          ? ""
          : " (limited by " +
                resource_name(training.machine, limit_of(assessment.phases[longest].phase.floor)) + ")")};
  if (assessment.bubble.value > 0)
    parts.push_back("the pipeline's bubble " + display(Share{assessment.bubble / whole}));
  Seconds exposed;
  for (const TransferTime& transfer : assessment.transfers) exposed += transfer.exposed;
  return fmt::format("Of that, {}{}.", list_of(parts, "and"),
                     exposed.value > 0 ? fmt::format("; within the phases, exposed transfers take {}",
                                                     display(Share{exposed / whole}))
                                       : "");
}

Prose verdict_of(const Training& training, const Assessment& assessment, const TrainingQuestions& questions) {
  const PhaseView view = view_of(training, assessment, std::nullopt);
  const Estimate& estimate = assessment.step.estimate;
  const char* shortage =
      questions.search ? "no layout fits; with room enough, " : "it does not fit; with room enough, ";
  Prose verdict = verdict_lines();
  auto& sentences = verdict.sentences;
  sentences.push_back(
      capitalized(fmt::format("{}a step {}.", assessment.trial.fits ? "" : shortage, describe_limit(view))));
  sentences.push_back(describe_fit(assessment));
  sentences.push_back(fmt::format("{} {} tokens/s.", describe_time(view, " a step"),
                                  display(token_rate(training, estimate.floor))));
  sentences.push_back(fmt::format("Estimate {}: {} tokens/s, at a model FLOP utilization of {}.",
                                  describe(estimate, " a step"), display(token_rate(training, estimate.time)),
                                  display(utilization(assessment.model_work, assessment, estimate.time))));
  sentences.push_back(describe_phases(training, assessment));
  if (const auto tokens = questions.tokens) {
    const auto days = [&](Seconds time) { return display(days_for(training, *tokens, time)); };
    sentences.push_back(fmt::format("{} take {} days ({} to {}).", count_of(*tokens, "token"),
                                    days(estimate.time), days(estimate.low), days(estimate.high)));
  }
  if (const auto doubts = describe_doubts(estimate)) sentences.push_back(*doubts);
  return verdict;
}

Table inputs_of(const Training& training, const TrainingLayout& layout, const TrainingQuestions& questions) {
  const Topology& topology = training.machine.topology;
  Table table = program_fields("inputs");
  const auto add = [&](const char* key, Value value) { add_field(table, key, "", std::move(value)); };
  add("model", training.model.name);
  add_device_inputs(table, training.machine);
  add("engine", name_value(training.engine.kind));
  add("seq", training.sequence);
  add("global_batch", training.global_batch);
  add("micro_batch", layout.micro_batch);
  add("tp", layout.tensor);
  add("cp", layout.context);
  add("ep", layout.expert);
  add("pp", layout.pipeline);
  add("dp", layout.data);
  add("virtual_stages", layout.virtual_stages);
  add("stage_layers", fmt::format("{}", fmt::join(chunk_layers(training.model, layout), ",")));
  add("zero", layout.zero);
  add("sequence_parallel", layout.sequence_parallel);
  add("tp_overlap", training.tp_overlap);
  add("devices", device_count(layout));
  add("devices_per_host", topology.devices_per_host);
  add("topology", topology_name(training.machine));
  add("host_staging", topology.host_staging);
  add("precision", name_value(training.precision));
  add("gradients", std::string(state_plan_of(training, layout).formats.gradients.name));
  add("optimizer", name_value(training.optimizer));
  add("lora_rank", training.lora_rank);
  add("weights", numerics_of(training).storage.weights.name);
  add("recompute", name_value(layout.recompute));
  add("loss_chunks", training.loss_chunks);
  add("attention", name_value(training.attention));
  add("fusion", name_value(training.fusion));
  add("loss_fusion", name_value(training.loss_fusion));
  add("routing", name_of(training.routing));
  add("offload", name_value(training.offload));
  add("headroom", Share{training.headroom});
  add("tokens", or_unknown(questions.tokens));
  add("price", questions.price ? Value(Amount{*questions.price}) : Unknown{});
  add("tier", name_value(questions.breakdown.boundary));
  return table;
}

Table count_fields(const Training& training, const Assessment& assessment) {
  Table table = program_fields("");
  add_field(table, "parameters", "", assessment.parameters);
  add_field(table, "trainable_parameters", "", assessment.trainable);
  add_field(table, "micro_batches", "", micro_batches(training, assessment.trial.layout));
  add_field(table, "model_flops", "", assessment.model_work);
  add_field(table, "hardware_flops", "", assessment.hardware_work);
  add_field(table, "busiest_stage", "", assessment.busiest);
  add_field(table, "bubble_s", "", assessment.bubble);
  return table;
}

void add_ledger(Report& report, const Training& training, const Assessment& assessment,
                std::optional<TrainingPhase> phase, const TrainingQuestions& questions) {
  const PhaseView view = view_of(training, assessment, phase);
  const Estimate& estimate = (phase ? assessment.phases[*phase] : assessment.step).estimate;
  const Audience audience = phase == questions.phase ? Audience::all : Audience::programs;
  report.sections.insert(report.sections.end(), {summary_fields(view), estimate_fields(view.path, estimate),
                                                 resource_table(view, audience)});
  add_breakdowns(report, view, questions.breakdown, audience);
  add_estimate_parts(report, view.path, view.title, estimate, audience);
  if (audience == Audience::all) add_ledger_charts(report, view, estimate.time);
}

}  // namespace

Report train_report(const Training& training, const Assessment& assessment,
                    const TrainingQuestions& questions) {
  const TrainingLayout& layout = assessment.trial.layout;
  Table inputs = inputs_of(training, layout, questions);
  Caveats caveats = caveats_for(training, assessment);
  note_calibration(inputs, caveats, built_in_calibration(), platform_of(training), assessment.step.estimate);
  Report report{.command = "train",
                .sections = {title_of(training, layout), verdict_of(training, assessment, questions), inputs,
                             count_fields(training, assessment)}};
  if (questions.search) {
    report.sections.emplace_back(layout_table(training, *questions.search));
    report.sections.emplace_back(
        Prose{"layout_flags", "The first of them", Prose::Style::command, {flags_of(layout)}});
  }
  report.sections.insert(report.sections.end(),
                         {pace_table(training, assessment, questions),
                          training_phase_table(training, assessment), transfer_table(training, assessment)});
  add_training_memory(report, assessment);
  report.sections.emplace_back(training_advice_table(training, assessment, questions.search.has_value()));
  add_ledger(report, training, assessment, std::nullopt, questions);
  for (const TrainingPhase phase : every<TrainingPhase>)
    add_ledger(report, training, assessment, phase, questions);
  add_charts(report, assessment);
  add_caveats(report, caveats);
  return report;
}

}  // namespace tierline
