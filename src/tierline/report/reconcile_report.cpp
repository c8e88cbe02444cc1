#include "tierline/report/reconcile_report.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/core/text.hpp"
#include "tierline/machine/achieved.hpp"
#include "tierline/report/deployment_tables.hpp"
#include "tierline/report/estimate_tables.hpp"
#include "tierline/report/profile_charts.hpp"
#include "tierline/report/row_maker.hpp"

namespace tierline {
namespace {

/// People get the details of so many comparisons, and programs of all.
constexpr std::size_t most_detailed = 4;

std::string subject_words(const Comparison& each) {
  if (each.is_under_load) return each.phase == PhaseKind::prefill ? "the first token" : "each later token";
  return each.phase == PhaseKind::decode
             ? "a step of decode"
             : std::string(each.phase == PhaseKind::request ? "the request" : "prefill");
}

Label verdict_label(Verdict verdict) {
  return {std::string(name_of(verdict)),
          verdict == Verdict::below_floor ? "below the floor" : std::string(name_of(verdict))};
}

Prose verdict_prose(const Compared& compared) {
  constexpr EnumMap<Verdict, const char*> leads{{"Consistent", "Faster than estimated",
                                                 "Slower than estimated",
                                                 "Below the floor, so it cannot be right"}};
  const Comparison& each = deciding_comparison(compared);
  Prose prose{
      "summary",
      "",
      Prose::Style::verdict,
      {fmt::format("{}: {} takes {}.", leads[each.verdict], subject_words(each), display(each.measured)),
       fmt::format("Estimate {}. Floor {}{}.", describe(each.estimate, ""), display(each.estimate.floor),
                   has_probed_peaks(each.deployment.machine) ? ", at achieved rates" : "")}};
  if (each.verdict == Verdict::below_floor && each.device_time)
    prose.sentences.push_back(fmt::format("The device works for {} of that.", display(*each.device_time)));
  if (!fits(each.capacity))
    prose.sentences.push_back("As stated, it could not have run. " +
                              describe_fit(each.deployment, each.capacity));
  if (has_too_few_bytes(each))
    prose.sentences.push_back(fmt::format("It moved {}, where {} is compulsory.",
                                          display(each.measured_bytes.value_or(Traffic{})),
                                          display(each.bytes.value_or(Traffic{}))));
  if (const auto doubts = describe_doubts(each.estimate)) prose.sentences.push_back(*doubts);
  if (compared.comparisons.size() > 1)
    prose.sentences.push_back(
        fmt::format("{} of the {} times are inside their ranges.",
                    std::ranges::count(compared.comparisons, Verdict::consistent, &Comparison::verdict),
                    compared.comparisons.size()));
  if (const auto mapped = mapped_share(compared)) {
    prose.sentences.push_back(
        fmt::format("{} of the kernels' time is mapped to the ledger's operators.", display(*mapped)));
  }
  return prose;
}

Table times_table(const std::vector<Comparison>& all) {
  Table table{.path = "comparisons", .title = "Times"};
  for (const Comparison& each : all) {
    const RowMaker row(table);
    row("format", "", name_value(each.tool));
    const std::string phase(name_of(each.phase));
    const std::string under_load = each.phase == PhaseKind::prefill ? "TTFT" : "TPOT";
    row("phase", "phase", Label{phase, each.is_under_load ? under_load : phase});
    row("workload", "workload", each.label);
    row("under_load", "", each.is_under_load);
    row("batch", "", each.is_under_load ? Value(Unknown{}) : each.deployment.workload.batch);
    row("input", "", each.deployment.workload.input);
    row("output", "", each.deployment.workload.output);
    row("repeats", "", each.repeats);
    row("measured_s", "measured", each.measured);
    row("standard_error", "", each.noise);
    row("device_s", "", each.device_time);
    row("wall_s", "", each.has_wall_clock ? Value(each.measured) : Unknown{});
    row("estimate_s", "estimate", each.estimate.time);
    row("low_s", "from", each.estimate.low);
    row("high_s", "to", each.estimate.high);
    row("floor_s", "floor", each.estimate.floor);
    row("verdict", "verdict", verdict_label(each.verdict));
    row("gap_s", "", each.measured - each.estimate.floor);
    row("gap_is_measured", "", each.is_gap_measured);
  }
  return table;
}

Table gap_table(const Comparison& each, const std::string& path, const std::string& title) {
  Table table{.path = path + ".gap",
              .title = fmt::format("{}: from the floor to the measurement{}", title,
                                   each.is_gap_measured ? "" : ", as estimated"),
              .nesting = Nesting::by_row,
              .columns = {{"", "", Audience::people},
                          {"", "time"},
                          {"", "share", Audience::people},
                          {"", "", Audience::people}},
              .note = each.is_gap_measured
                          ? ""
                          : "The file has only the whole time. Unexplained is that less the estimate."};
  const auto add = [&](std::string key, const char* label, Seconds time, Audience audience) {
    const double share = time / each.measured;
    table.rows.push_back({std::move(key),
                          {std::string(label), time, Share{share}, Bar{std::clamp(share, 0.0, 1.0)}},
                          audience});
  };
  add("", "floor", each.estimate.floor, Audience::people);
  for (const GapPart part : every<GapPart>)
    add(fmt::format("{}_s", name_of(part)), gap_words[part], each.gap[part], Audience::all);
  return table;
}

Table quantity_table(const Comparison& each, const std::string& path, const std::string& title) {
  Table table{.path = path,
              .title = title + ": predicted and measured",
              .nesting = Nesting::by_row,
              .columns = {{"", "", Audience::people},
                          {"predicted", "predicted"},
                          {"measured", "measured"},
                          {"", "", Audience::people}}};
  const auto add = [&](const char* key, const char* label, const Value& predicted, const Value& measured,
                       std::string note = "") {
    table.rows.push_back({key,
                          {std::string(label), predicted, measured, std::move(note)},
                          std::holds_alternative<Unknown>(measured) ? Audience::programs : Audience::all});
  };
  Seconds on_device;
  EnumMap<Part, std::optional<Seconds>> measured;
  for (const Part part : every<Part>) on_device += is_step(part) ? Seconds{} : each.estimate.by_part[part];
  for (const ComparedOperators& row : each.operators)
    measured[row.part] = measured[row.part].value_or(Seconds{}) + row.measured;
  add("device_time_s", "device time", on_device, or_unknown(each.device_time),
      each.has_wall_clock ? "the wall clock has " + display(each.measured) : "");
  const auto add_kind = [&](const char* key, const char* label, std::initializer_list<Part> parts) {
    Seconds predicted;
    std::optional<Seconds> found;
    for (const Part part : parts) {
      predicted += each.estimate.by_part[part];
      if (measured[part]) found = found.value_or(Seconds{}) + measured[part].value_or(Seconds{});
    }
    add(key, label, predicted, or_unknown(found));
  };
  add_kind("products_s", "  products", {Part::matmul, Part::experts});
  add_kind("attention_s", "  attention", {Part::attention, Part::decode_attention});
  add_kind("streaming_s", "  norms, activations, copies", {Part::streaming, Part::recurrence});
  add_kind("collectives_s", "  collectives", {Part::link, Part::pcie, Part::network});
  const std::string compulsory = each.bytes ? display(*each.bytes) + " is compulsory" : "";
  add("dram_bytes", "traffic", or_unknown(each.scheduled_bytes), or_unknown(each.measured_bytes), compulsory);
  add("operand_bytes", "operands, by their shapes", or_unknown(each.scheduled_bytes),
      or_unknown(each.operand_bytes), compulsory);
  add("compulsory_bytes_per_s", "compulsory bytes a second",
      each.bytes ? Value(*each.bytes / each.estimate.time) : Unknown{},
      each.bytes ? Value(*each.bytes / each.measured) : Unknown{},
      "the peak is " + display(memory_bandwidth(each.deployment.machine)));
  add("launches", "launches", or_unknown(each.launches),
      each.measured_launches ? Value(Count{std::llround(*each.measured_launches)}) : Unknown{});
  const Capacity& capacity = each.capacity;
  add("weight_bytes", "weights", or_unknown(each.weights), or_unknown(each.measured_weights));
  add("allocated_bytes", "memory allocated", sum_of(capacity.held), or_unknown(each.peak_allocated),
      "at its peak");
  add("reserved_bytes", "memory reserved",
      sum_of(capacity.held) + capacity.reserves.allocator + capacity.reserves.workspace,
      or_unknown(each.peak_reserved));
  return table;
}

Table operator_table(const Comparison& each, const std::string& path, const std::string& title) {
  Table table{.path = path + ".operators",
              .title = title + ": operators",
              .note =
                  "As run is the floor of the kernels that really ran, with their trips through memory. The "
                  "time over that is slow kernels."};
  for (const ComparedOperators& operators : each.operators) {
    const RowMaker row(table);
    const std::string names = fmt::format("{}", fmt::join(operators.names, " + "));
    row("measured_s", "measured", operators.measured);
    row("as_run_s", "as run", operators.as_run);
    row("floor_s", "own floor", operators.floor);
    row("launches", "launches", Count{std::llround(operators.launches)});
    row("flops", "", operators.flops);
    row("bytes", "", operators.bytes);
    row("measured_bytes", "", operators.measured_bytes);
    row("operators", "operators", names);
  }
  return table;
}

void add_unmapped(Report& report, const Compared& compared) {
  constexpr std::size_t most_shown = 8;
  Table table{.path = "unmapped", .title = "Kernels that were not mapped, over the whole trace"};
  for (const auto& [name, time] : unmapped_kernels(compared)) {
    const RowMaker row(table);
    row("kernel", "kernel", Label{name, short_name(name)});
    row("time_s", "time", time);
    row("share", "share", Share{time / std::max(compared.kernel_time, Seconds{1e-12})});
    if (table.rows.size() > most_shown) table.rows.back().audience = Audience::programs;
  }
  Table fields = program_fields("");
  add_field(fields, "mapped_share", "", or_unknown(mapped_share(compared)));
  report.sections.emplace_back(std::move(fields));
  report.sections.emplace_back(std::move(table));
}

}  // namespace

Report reconcile_report(const Reconciliation& reconciliation) {
  const Compared& compared = reconciliation.compared;
  const std::vector<Comparison>& all = compared.comparisons;
  const Comparison& deciding = deciding_comparison(compared);
  const Plan plan = plan_for(deciding.deployment);
  Table verdict = program_fields("");
  add_field(verdict, "verdict", "", name_value(deciding.verdict));
  Report report{
      "reconcile",
      {title_line(describe_placement(deciding.deployment, plan) + technique_words(deciding.deployment)),
       verdict_prose(compared), verdict, deployment_fields("inputs", deciding.deployment, plan),
       times_table(all)},
      compared.warnings};
  for (const Comparison& each : all) {
    const std::string path = fmt::format("comparisons.{}", &each - all.data());
    const std::string title = fmt::format("{} ({})", capitalized(subject_words(each)), each.label);
    for (Table table : {gap_table(each, path, title), quantity_table(each, path, title),
                        operator_table(each, path, title)}) {
      if (all.size() > most_detailed && &each != &deciding) table.audience = Audience::programs;
      report.sections.emplace_back(std::move(table));
    }
  }
  add_unmapped(report, compared);
  add_charts(report, compared);
  report.sections.emplace_back(Prose{"assumptions", "Notes", Prose::Style::list, compared.notes});
  report.sections.emplace_back(
      Prose{"next", "Try next", Prose::Style::verdict, {next_thing_to_try(reconciliation)}});
  return report;
}

}  // namespace tierline
