#include "tierline/report/device_report.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>
#include <fmt/ranges.h>

#include "tierline/machine/achieved.hpp"
#include "tierline/machine/figures.hpp"

namespace tierline {
namespace {

template <class T>
Value cell_of(const MaybeFigure<T>& figure) {
  return or_unknown(value_of(figure));
}

/// Such as "bandwidth unverified", for the doubtful figures under `prefix`.
std::string doubts_under(const Machine& machine, const std::string& prefix) {
  std::string text;
  for (const auto& [key, figure] : figures_of(machine)) {
    if (!key.starts_with(prefix) || !is_doubtful(figure.confidence)) continue;
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", key.substr(prefix.size()),
                        name_of(figure.confidence));
  }
  return text;
}

/// The precision that a device is usually quoted in: 16 bits, if it has them.
Precision usual_precision(const Machine& machine) {
  for (const Precision precision : {Precision::bf16, Precision::fp16}) {
    if (peak(machine, precision)) return precision;
  }
  return *std::ranges::find_if(every<Precision>,
                               [&](Precision other) { return peak(machine, other).has_value(); });
}

bool has_scale_up(const Machine& machine) {
  return machine.topology.domain && machine.topology.domain->value > 1;
}

/// The tiers that the device has.
std::vector<std::pair<Resource, Tier>> tiers_of(const Machine& machine) {
  std::vector<std::pair<Resource, Tier>> tiers;
  for (const Resource resource : every<Resource>) {
    const auto& tier = machine.tiers[resource];
    if (tier && (resource != Resource::link || has_scale_up(machine))) tiers.emplace_back(resource, *tier);
  }
  return tiers;
}

Prose summary_of(const Machine& machine) {
  const Precision precision = usual_precision(machine);
  const FlopRate arithmetic = peak(machine, precision).value_or(FlopRate{});
  const ByteRate memory = memory_bandwidth(machine);
  Prose summary = verdict_lines();
  summary.sentences.push_back(
      fmt::format("{}: {} of {} at {}, and {} in {}{}.", machine.name, display(memory_capacity(machine)),
                  resource_name(machine, Resource::memory), display(memory), display(arithmetic),
                  name_of(precision), has_probed_peaks(machine) ? ", as probed" : ""));
  summary.sentences.push_back(fmt::format("Work with under {} FLOP for each byte of it is limited by memory.",
                                          display(arithmetic / memory)));
  if (machine.topology.domain && has_scale_up(machine)) {
    summary.sentences.push_back(fmt::format("{} joins up to {} devices.",
                                            resource_name(machine, Resource::link),
                                            display(machine.topology.domain->value)));
  }
  if (!machine.note.empty()) summary.sentences.push_back(machine.note);
  return summary;
}

Table hierarchy_table(const Machine& machine) {
  Table table{.path = "tiers",
              .title = "Hierarchy",
              .nesting = Nesting::by_row,
              .columns = {{"name", "tier"},
                          {"owner", "owner"},
                          {"capacity_bytes", "capacity"},
                          {"peak_bytes_per_s", "peak rate"},
                          {"measured_bytes_per_s", "measured"},
                          {"latency_s", "latency"},
                          {"doubts", ""}},
              .note =
                  "Capacities are for the whole device and link rates are one way. A dash is unknown, not "
                  "zero. Only peak rates enter a floor."};
  if (has_probed_peaks(machine))
    table.note += " These are what a probe achieved, since there is no datasheet.";
  for (const auto& [resource, tier] : tiers_of(machine)) {
    const std::string key(name_of(resource));
    table.rows.push_back(
        {key,
         {resource_name(machine, resource), tier.owner ? name_value(*tier.owner) : Blank{},
          is_link(resource) ? Blank{} : cell_of(tier.capacity), cell_of(tier.bandwidth),
          cell_of(tier.measured_bandwidth), cell_of(tier.latency), doubts_under(machine, key + ".")}});
  }
  return table;
}

Table cost_table(const Machine& machine) {
  Table table{
      .path = "tiers",
      .title = "Hidden costs",
      .nesting = Nesting::by_row,
      .columns = {
          {"", "tier", Audience::people}, {"managed_by", "managed by"}, {"hidden_costs", "watch for"}}};
  for (const auto& [resource, tier] : tiers_of(machine)) {
    const bool says_nothing = tier.managed_by.empty() && tier.hidden_costs.empty();
    table.rows.push_back({std::string(name_of(resource)),
                          {resource_name(machine, resource), tier.managed_by, tier.hidden_costs},
                          says_nothing ? Audience::programs : Audience::all});
  }
  return table;
}

Table ridge_table(const Machine& machine) {
  Table table{.path = "precisions",
              .title = "Dense peaks, and ridge points in FLOP/B",
              .nesting = Nesting::by_row,
              .columns = {{"", "precision", Audience::people}, {"peak_flops_per_s", "peak"}}};
  const bool has_measured = std::ranges::any_of(machine.measured_peaks.values,
                                                [](const auto& figure) { return figure.has_value(); });
  table.columns.push_back(
      {"measured_flops_per_s", "measured", has_measured ? Audience::all : Audience::programs});
  std::vector<ByteRate> rates;
  for (const auto& [resource, tier] : tiers_of(machine)) {
    const auto& rate = tier.bandwidth ? tier.bandwidth : tier.measured_bandwidth;
    if (!rate) continue;
    rates.push_back(rate->value);
    table.columns.push_back(
        {fmt::format("{}.{}", tier.bandwidth ? "ridge" : "measured_ridge", name_of(resource)),
         resource_name(machine, resource) + (tier.bandwidth ? "" : "*")});
    if (!tier.bandwidth) table.note = "* At a measured rate, since no peak is published.";
  }
  table.columns.push_back({"doubts", ""});
  for (const Precision precision : every<Precision>) {
    const auto& figure = machine.peaks[precision];
    if (!figure) continue;
    Row& row = table.rows.emplace_back(
        Row{std::string(name_of(precision)),
            {name_value(precision), figure->value, cell_of(machine.measured_peaks[precision])}});
    for (const ByteRate rate : rates) row.cells.emplace_back(figure->value / rate);
    row.cells.push_back(is_doubtful(figure->confidence) ? name_value(figure->confidence) : std::string());
  }
  return table;
}

Table source_table(const Machine& machine) {
  Table table{
      .path = "figures",
      .title = "Sources",
      .columns = {{"key", "figure"}, {"value", "value"}, {"confidence", "confidence"}, {"source", "source"}},
      .note = "docs/devices.md explains the sources. Change a figure with --set FIGURE=VALUE."};
  for (const auto& [key, figure] : figures_of(machine)) {
    table.rows.push_back({"", {key, as_value(figure.value), name_value(figure.confidence), figure.source}});
  }
  return table;
}

}  // namespace

Report catalogue_report(std::span<const Machine> machines) {
  Table table{.path = "devices",
              .title = "Devices",
              .columns = {{"id", "id"},
                          {"name", "", Audience::programs},
                          {"vendor", "vendor"},
                          {"memory_bytes", "memory"},
                          {"memory_bytes_per_s", "bandwidth"},
                          {"flops_per_s", "16-bit peak"},
                          {"ridge", "ridge"},
                          {"link_bytes_per_s", "link"},
                          {"unverified", "unverified"}},
              .note =
                  "Peaks are dense and link rates one way. `tierline devices ID` shows the hierarchy and "
                  "every source."};
  for (const Machine& machine : machines) {
    const FlopRate arithmetic = peak(machine, usual_precision(machine)).value_or(FlopRate{});
    const ByteRate memory = memory_bandwidth(machine);
    std::vector<std::string> sections;
    for (const auto& [key, figure] : figures_of(machine)) {
      const std::string section = key.substr(0, key.find('.'));
      if (figure.confidence == Confidence::unverified && (sections.empty() || sections.back() != section))
        sections.push_back(section);
    }
    table.rows.push_back({"",
                          {machine.id, machine.name, machine.vendor, memory_capacity(machine), memory,
                           arithmetic, arithmetic / memory, or_unknown(bandwidth(machine, Resource::link)),
                           fmt::format("{}", fmt::join(sections, ", "))}});
  }
  return {.command = "devices", .sections = {table}};
}

Report device_report(const Machine& machine) {
  Table identity = program_fields("");
  add_field(identity, "id", "", machine.id);
  add_field(identity, "name", "", machine.name);
  add_field(identity, "vendor", "", machine.vendor);
  add_field(identity, "note", "", machine.note);
  add_field(identity, "rates", "", has_probed_peaks(machine) ? "achieved" : "peak");
  add_field(identity, "devices_per_host", "", machine.topology.devices_per_host);
  return {.command = "devices",
          .sections = {summary_of(machine), identity, hierarchy_table(machine), ridge_table(machine),
                       cost_table(machine), source_table(machine)}};
}

}  // namespace tierline
