#include "tierline/report/training_memory_tables.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace tierline {
namespace {

constexpr EnumMap<Holding, const char*> holding_words{
    {"weights", "gradients", "master weights", "optimizer state", "saved activations",
     "a layer's temporaries", "logits and loss", "gathered weights", "gradients not yet reduced",
     "workspaces", "the allocator's slack", "runtime and collectives"}};

Bytes state_in(const HeldBytes& held) { return sum_of(held, Holding::weights, Holding::optimizer_state); }

std::string device_words(const Assessment& assessment) {
  return assessment.stages.size() > 1
             ? fmt::format("a device of stage {}", assessment.memory.fullest.stage + 1)
             : "a device";
}

Table peak_fields(const TrainingMemory& memory) {
  const HeldBytes& held = memory.fullest.peak.held;
  Table table = program_fields("capacity");
  add_field(table, "fits", "", fits(memory));
  add_field(table, "state_bytes", "", state_in(held));
  add_field(table, "reserved_bytes", "", sum_of(held, Holding::weights, Holding::allocator));
  add_field(table, "saved_bytes_per_micro_batch", "", memory.fullest.saved);
  add_field(table, "peak_at", "", name_value(memory.fullest.peak.point));
  add_field(table, "stage", "", memory.fullest.stage);
  add_field(table, "host_bytes", "", memory.on_host);
  return table;
}

Table peak_table(const Assessment& assessment) {
  const TrainingMemory& memory = assessment.memory;
  const Moment& peak = memory.fullest.peak;
  Table table{.path = "capacity",
              .title = fmt::format("Memory of {} at its peak ({})", device_words(assessment),
                                   point_words[peak.point]),
              .nesting = Nesting::by_row,
              .columns = {{"", "item", Audience::people},
                          {"", "size"},
                          {"", "share", Audience::people},
                          {.audience = Audience::people}}};
  const auto add = [&](std::string key, const char* label, Bytes size, bool has_bar = true) {
    table.rows.push_back({std::move(key),
                          {label, size, size.value < 0 ? Value(Blank{}) : Share{size / memory.total},
                           Bar{has_bar ? size / memory.total : 0}},
                          size.value == 0 ? Audience::programs : Audience::all});
  };
  for (const Holding holding : every<Holding>)
    add(fmt::format("at_peak.{}_bytes", name_of(holding)), holding_words[holding], peak.held[holding]);
  add("peak_bytes", "peak", peak_of(memory), false);
  add("held_back_bytes", "held back by --headroom", memory.held_back);
  add("spare_bytes", peak_of(memory) <= usable(memory) ? "spare" : "spare: none",
      usable(memory) - peak_of(memory), false);
  add("total_bytes", "total", memory.total, false);
  if (memory.on_host.value > 0)
    table.note = fmt::format("A host keeps {} for its devices.", display(memory.on_host));
  return table;
}

Table moment_table(const Assessment& assessment) {
  using enum Holding;
  const StageMemory& stage = assessment.memory.fullest;
  Table table{.path = "memory_over_step",
              .title = "Tensors over the step",
              .columns = {{"point", "when"},
                          {"state_bytes", "state"},
                          {"saved_bytes", "saved"},
                          {"working_bytes", "working"},
                          {"buffer_bytes", "buffers"},
                          {"total_bytes", "in all"},
                          {.audience = Audience::people}}};
  if (stage.in_flight > 1)
    table.note = fmt::format(
        "Up to {} forward passes wait for their backward pass; this follows the one that finds the device "
        "fullest.",
        stage.in_flight);
  const Bytes scale = std::max(assessment.memory.total, peak_of(assessment.memory));
  for (const auto& [point, held] : stage.moments) {
    table.rows.push_back(
        {"",
         {Label{std::string(name_of(point)), point_words[point]}, state_in(held), held[saved_activations],
          sum_of(held, temporaries, logits), sum_of(held, gathered_weights, unreduced_gradients),
          sum_of(held), Bar{sum_of(held) / scale}}});
  }
  return table;
}

/// People see the ends of a long pipeline, and the stages that decide.
Table pipeline_table(const Assessment& assessment) {
  constexpr Count most_rows = 16;
  const Count stages = std::ssize(assessment.stages);
  Table table{.path = "stages",
              .title = stages > most_rows ? "Some of the stages" : "Stages",
              .columns = {{"", "stage", Audience::people},
                          {"layers", "layers"},
                          {"busy_s", "busy (estimate)"},
                          {"in_flight", "passes in flight"},
                          {"state_bytes", "state"},
                          {"peak_bytes", "peak"}},
              .audience = stages > 1 ? Audience::all : Audience::programs};
  for (const auto& [layers, busy, memory] : assessment.stages) {
    const Count stage = memory.stage;
    const bool is_shown = stages <= most_rows || stage < 2 || stage >= stages - 2 ||
                          stage == assessment.busiest || stage == assessment.memory.fullest.stage;
    table.rows.push_back(
        {"",
         {stage + 1, layers, busy, memory.in_flight, state_in(memory.peak.held), sum_of(memory.peak.held)},
         is_shown ? Audience::all : Audience::programs});
  }
  return table;
}

}  // namespace

std::string describe_fit(const Assessment& assessment) {
  const TrainingMemory& memory = assessment.memory;
  if (!fits_host(memory) && peak_of(memory) <= usable(memory))
    return fmt::format("Too large: a host needs {} and has {}.", display(memory.on_host),
                       display(memory.host_total.value_or(Bytes{})));
  return fmt::format("{}: {} needs {} and has {}.", fits(memory) ? "Fits" : "Too large",
                     device_words(assessment), display(peak_of(memory)), display(usable(memory)));
}

void add_training_memory(Report& report, const Assessment& assessment) {
  report.sections.insert(report.sections.end(), {peak_fields(assessment.memory), peak_table(assessment),
                                                 moment_table(assessment), pipeline_table(assessment)});
}

}  // namespace tierline
