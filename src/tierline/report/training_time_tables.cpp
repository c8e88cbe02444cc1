#include "tierline/report/training_time_tables.hpp"

#include <fmt/core.h>

#include "tierline/train/layout_rules.hpp"
#include "tierline/train/training_advice.hpp"

namespace tierline {
namespace {

constexpr double hours_in_day = 24;
constexpr Seconds day{hours_in_day * 3600};

Label link_label(const Machine& machine, Part part) {
  if (part == Part::network) return label_of(machine, Resource::network);
  return label_of(machine, part == Part::link ? Resource::link : Resource::host_link);
}

}  // namespace

TokenRate token_rate(const Training& training, Seconds time) {
  return {static_cast<double>(step_tokens(training)) / time.value};
}

Share utilization(Flops work, const Assessment& assessment, Seconds time) {
  return {(work / time) / assessment.peak};
}

Amount days_for(const Training& training, Count tokens, Seconds time) {
  return {time * static_cast<double>(ceil_div(tokens, step_tokens(training))) / day};
}

Table pace_table(const Training& training, const Assessment& assessment, const TrainingQuestions& questions) {
  const Estimate& estimate = assessment.step.estimate;
  const auto devices = static_cast<double>(device_count(assessment.trial.layout));
  Table table{.path = "pace",
              .title = "Pace, with the estimate's 80% range",
              .nesting = Nesting::by_column,
              .columns = {{"", "", Audience::people},
                          {"estimate", "estimate"},
                          {"fast", "fast end"},
                          {"slow", "slow end"},
                          {"floor", "at the floor"}},
              .note = fmt::format("Utilizations are of the {} peak, with causal attention as its triangle; "
                                  "the model's leaves out all that is done twice.",
                                  name_of(assessment.peak_precision))};
  const auto add = [&](const char* key, std::string label, const auto& at) {
    table.rows.push_back(
        {key,
         {std::move(label), at(estimate.time), at(estimate.low), at(estimate.high), at(estimate.floor)}});
  };
  add("step_s", "step", [](Seconds time) { return time; });
  add("tokens_per_s", "tokens/s", [&](Seconds time) { return token_rate(training, time); });
  add("tokens_per_s_per_device", "tokens/s a device",
      [&](Seconds time) { return token_rate(training, time) / devices; });
  add("mfu", "model FLOP utilization",
      [&](Seconds time) { return utilization(assessment.model_work, assessment, time); });
  add("hfu", "hardware FLOP utilization",
      [&](Seconds time) { return utilization(assessment.hardware_work, assessment, time); });
  const auto device_hours = [&](Count tokens, Seconds time) {
    return days_for(training, tokens, time) * hours_in_day * devices;
  };
  if (const auto price = questions.price) {
    add("cost_per_billion_tokens", "cost of a billion tokens", [&](Seconds time) {
      return device_hours(1, time) * *price * 1e9 / static_cast<double>(step_tokens(training));
    });
  }
  if (const auto tokens = questions.tokens) {
    add("days", "days of the run", [&](Seconds time) { return days_for(training, *tokens, time); });
    add("device_hours", "device hours", [&](Seconds time) { return device_hours(*tokens, time); });
    if (const auto price = questions.price)
      add("cost", "cost of the run", [&](Seconds time) { return device_hours(*tokens, time) * *price; });
  }
  return table;
}

Table training_phase_table(const Training& training, const Assessment& assessment) {
  const Machine& machine = training.machine;
  const Seconds whole = assessment.step.estimate.time;
  Table table{.title = "Phases of a step",
              .columns = {{"", "phase"},
                          {"", "matrix work"},
                          {"", resource_name(machine, Resource::memory)},
                          {"", "floor"},
                          {"", "limit"},
                          {"", "estimate"},
                          {"", "share"},
                          {}},
              .audience = Audience::people};
  for (const TrainingPhase phase : every<TrainingPhase>) {
    const auto& [ledger, totals, floor] = assessment.phases[phase].phase;
    const Seconds time = assessment.phases[phase].estimate.time;
    table.rows.push_back({"",
                          {name_value(phase), totals.matrix, totals.compulsory[Resource::memory], floor.time,
                           floor.time.value > 0 ? Value(label_of(machine, limit_of(floor))) : Blank{}, time,
                           Share{time / whole}, Bar{time / whole}}});
  }
  if (const Seconds bubble = assessment.bubble; bubble.value > 0)
    table.rows.push_back({"",
                          {"pipeline bubble", Blank{}, Blank{}, Blank{}, Blank{}, bubble,
                           Share{bubble / whole}, Bar{bubble / whole}}});
  if (assessment.trial.layout.recompute != Recompute::none)
    table.note = "The backward pass includes what is recomputed.";
  return table;
}

Table transfer_table(const Training& training, const Assessment& assessment) {
  constexpr EnumMap<Degree, const char*> words{
      {"tensor-parallel ranks", "context-parallel ranks", "expert-parallel ranks", "replicas", "stages"}};
  Table table{.path = "transfers",
              .title = "Transfers in a step, by the estimate",
              .columns = {{"between", "between"},
                          {"link", "outermost link"},
                          {"exposed_s", "exposed"},
                          {"", "of the step", Audience::people},
                          {"hidden_s", "hidden"}},
              .audience = assessment.transfers.empty() ? Audience::programs : Audience::all};
  for (const auto& [degree, part, exposed, hidden] : assessment.transfers) {
    const Label between = part != Part::offload ? Label{std::string(name_of(degree)), words[degree]}
                                                : Label{"host", "device and host, with its work"};
    table.rows.push_back({"",
                          {between, link_label(training.machine, part), exposed,
                           Share{exposed / assessment.step.estimate.time}, hidden}});
  }
  return table;
}

Table training_advice_table(const Training& training, const Assessment& assessment, bool was_searched) {
  const LayoutTrial& now = assessment.trial;
  Table table{
      .path = "advice",
      .title = now.fits ? "What would help" : "What would make room",
      .columns = {{"change", "change"},
                  {"estimate_s", "estimate"},
                  {"estimated_gain", "gain"},
                  {"floor_s", "", Audience::programs},
                  {"limit", "next limit"},
                  {"peak_bytes", "peak"},
                  {"fits", "fits", now.fits ? Audience::programs : Audience::all},
                  {"cost", "what it costs"}},
      .note = fmt::format("Each is one change to this layout, at --global-batch {}.", training.global_batch)};
  if (const Count devices = device_count(now.layout); devices > 1 && !was_searched)
    table.note += fmt::format(" --devices {} searches the layouts of these devices.", devices);
  for (const auto& [change, cost, trial, limit_name] : advise(training, now)) {
    table.rows.push_back(
        {"",
         {change, trial.time, Factor{now.time / trial.time}, trial.floor.time,
          Label{std::string(name_of(limit_of(trial.floor))), limit_name}, trial.peak, trial.fits, cost}});
  }
  return table;
}

Table layout_table(const Training& training, const LayoutSearch& search) {
  const bool any_fits = search.best.front().fits;
  Table table{.path = "layouts",
              .title = any_fits ? "The fastest layouts that fit" : "The layouts that come nearest to fitting",
              .columns = {{"tp", "tp"},
                          {"cp", "cp"},
                          {"ep", "ep"},
                          {"pp", "pp"},
                          {"virtual_stages", "virtual"},
                          {"even_stages", "even"},
                          {"dp", "dp"},
                          {"zero", "zero"},
                          {"micro_batch", "micro"},
                          {"recompute", "recompute"},
                          {"estimate_s", "estimate"},
                          {"tokens_per_s", "tokens/s"},
                          {"peak_bytes", "peak"},
                          {"floor_s", "", Audience::programs},
                          {"fits", "", Audience::programs},
                          {"flags", "", Audience::programs}},
              .note = fmt::format("Of {} that were tried; each row is the best with its degrees. Estimates a "
                                  "few percent apart do not tell which is faster.",
                                  display(search.tried))};
  for (const auto& [layout, peak, fullness, fits, floor, time] : search.best) {
    table.rows.push_back({"",
                          {layout.tensor, layout.context, layout.expert, layout.pipeline,
                           layout.virtual_stages, layout.stage_layers.empty(), layout.data, layout.zero,
                           layout.micro_batch, name_value(layout.recompute), time, token_rate(training, time),
                           peak, floor.time, fits, flags_of(layout)}});
  }
  return table;
}

}  // namespace tierline
