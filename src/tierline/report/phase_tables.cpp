#include "tierline/report/phase_tables.hpp"

#include <algorithm>
#include <functional>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/machine/achieved.hpp"
#include "tierline/machine/figures.hpp"

namespace tierline {
namespace {

std::string role_in_words(const std::string& role) {
  if (role == "kv_read") return "KV-cache reads";
  if (role == "kv_write") return "KV-cache writes";
  if (role == "experts") return "routed experts";
  if (role == "index_cache") return "the indexer's cache";
  if (role == "state") return "recurrent state";
  if (role == "saved") return "saved activations";
  if (role == "gradients") return "weights' gradients";
  if (role == "optimizer") return "optimizer state";
  if (role == "token_ids") return "token ids";
  return role == "scores" ? "attention scores" : role;
}

Value intensity_at(const Totals& totals, Resource boundary) {
  const Traffic bytes = totals.compulsory[boundary];
  return bytes.value > 0 ? Value(useful_work(totals) / bytes) : Value(Unknown{});
}

/// The groups with traffic at `boundary` or with arithmetic, largest first.
std::vector<Group> ranked_groups(const PhaseView& view, Grouping by, Resource boundary) {
  std::vector<Group> groups = group_by(by, view.phase.ledger, view.program);
  std::erase_if(groups, [&](const Group& group) {
    return group.totals.scheduled[boundary].value == 0 && useful_work(group.totals).value == 0;
  });
  std::ranges::stable_sort(groups, std::greater(), [&](const Group& group) {
    return std::pair(group.totals.compulsory[boundary].value, group.totals.scheduled[boundary].value);
  });
  return groups;
}

Row compute_row(const PhaseView& view) {
  const Totals& totals = view.phase.totals;
  const Floor& floor = view.phase.floor;
  const auto rate = peak_for(totals, view.machine);
  const Seconds time = floor.by_resource[Resource::compute];
  const Flops scheduled = totals.matrix.value > 0 ? totals.scheduled_matrix : totals.vector;
  return {"",
          {"compute", useful_work(totals), scheduled, Blank{}, Blank{}, or_unknown(rate),
           rate ? Value(time) : Value(Unknown{}), Bar{time / floor.time}},
          Audience::people};
}

Row resource_row(const PhaseView& view, Resource resource) {
  const Totals& totals = view.phase.totals;
  const Floor& floor = view.phase.floor;
  const auto rate = rate_for(totals, view.machine, resource);
  const auto arithmetic = peak_for(totals, view.machine);
  const bool is_used = totals.scheduled[resource].value > 0;
  const bool is_timed = rate || !is_used;
  return {std::string(name_of(resource)),
          {resource_name(view.machine, resource), totals.compulsory[resource], totals.scheduled[resource],
           intensity_at(totals, resource), rate && arithmetic ? Value(*arithmetic / *rate) : Value(Unknown{}),
           or_unknown(rate), is_timed ? Value(floor.by_resource[resource]) : Value(Unknown{}),
           Bar{floor.by_resource[resource] / floor.time}},
          is_used ? Audience::all : Audience::programs};
}

std::string shape_of(const Tensor& tensor) {
  const std::string axis(name_of(tensor.rows.axis));
  if (tensor.rows.axis == Axis::scores) return fmt::format("{} x tokens x context", tensor.rows.factor);
  std::string shape = tensor.bank ? fmt::format("{} experts x ", experts_in(tensor)) : "";
  if (tensor.rows.axis == Axis::fixed || tensor.rows.factor > 1)
    shape += fmt::format("{} x ", tensor.rows.factor);
  if (tensor.rows.axis != Axis::fixed) shape += axis + " x ";
  return shape + std::to_string(tensor.columns);
}

void add_tensor_columns(Table& table, const Program& program) {
  table.columns.insert(table.columns.end(), {{"role", "", Audience::programs},
                                             {"shape", "shape"},
                                             {"format", "format"},
                                             {"layout", "", Audience::programs},
                                             {"sharding", "", Audience::programs},
                                             {"lifetime", "lifetime"},
                                             {"producer", "", Audience::programs},
                                             {"consumers", "", Audience::programs}});
  for (Row& row : table.rows) {
    const Tensor& tensor = *std::ranges::find(program.tensors, row.key, &Tensor::name);
    std::string consumers;
    for (const OperatorId id : tensor.consumers)
      consumers += (consumers.empty() ? "" : " ") + program.operators[id].name;
    Value producer = Unknown{};
    if (const auto id = tensor.producer) producer = program.operators[*id].name;
    row.cells.insert(row.cells.end(),
                     {name_value(tensor.role), shape_of(tensor), std::string(tensor.format.name),
                      name_value(tensor.layout), name_value(tensor.sharding), name_value(tensor.lifetime),
                      producer, consumers});
  }
}

Table breakdown_table(const PhaseView& view, Grouping by, Resource boundary, Audience audience) {
  const std::string kind(name_of(by));
  Table table{
      .path = path_under(view.path, "by_" + kind),
      .title = fmt::format("{}: {} traffic by {}", view.title, resource_name(view.machine, boundary), kind),
      .columns = {{"name", kind},
                  {"bytes", "compulsory"},
                  {"share", "share"},
                  {"scheduled_bytes", "scheduled"}},
      .audience = audience};
  const Traffic total = view.phase.totals.compulsory[boundary];
  if (by == Grouping::op) {
    table.columns.insert(
        table.columns.end(),
        {{"flops", "matrix work"}, {"intensity", "FLOP/B"}, {"floor_s", "own floor"}, {"limit", "limit"}});
    table.note =
        "An operator's own floor overlaps with no other's, so these add up to more than the whole. An input "
        "that fused operators share is charged to the first.";
  }
  for (const auto& [name, totals] : ranked_groups(view, by, boundary)) {
    const Traffic bytes = totals.compulsory[boundary];
    const Share share{total.value > 0 ? bytes / total : 0};
    Row& row = table.rows.emplace_back(Row{name,
                                           {Label{name, by == Grouping::role ? role_in_words(name) : name},
                                            bytes, share, totals.scheduled[boundary]}});
    if (by == Grouping::role) row.cells.emplace_back(Bar{share.value});
    if (by != Grouping::op) continue;
    const Floor floor = floor_of(totals, view.machine, view.overlap);
    row.cells.insert(row.cells.end(), {totals.matrix, intensity_at(totals, boundary), floor.time,
                                       label_of(view.machine, limit_of(floor))});
  }
  if (by == Grouping::role) table.columns.push_back({.audience = Audience::people});
  if (by == Grouping::tensor) add_tensor_columns(table, view.program);
  return table;
}

}  // namespace

Label label_of(const Machine& machine, Resource resource) {
  return {std::string(name_of(resource)), resource_name(machine, resource)};
}

std::string describe_limit(const PhaseView& view) {
  const Totals& totals = view.phase.totals;
  const Resource limit = limit_of(view.phase.floor);
  const std::string lead = fmt::format("is limited by {}{}", limit == Resource::network ? "the " : "",
                                       resource_name(view.machine, limit));
  const Share decided{view.phase.floor.charged_to[limit] / view.phase.floor.time};
  if (limit == Resource::compute && decided.value < 0.999) {
    return fmt::format("{}: arithmetic takes {} of its time", lead, display(decided));
  }
  if (limit == Resource::compute) {
    const Intensity ridge =
        peak_for(totals, view.machine).value_or(FlopRate{}) / memory_bandwidth(view.machine);
    return fmt::format("{}: it does {} FLOP for each byte of {}, where the ridge is {}", lead,
                       display(intensity_at(totals, Resource::memory)),
                       resource_name(view.machine, Resource::memory), display(ridge));
  }
  if (is_link(limit)) {
    const Traffic sent = totals.written[limit];
    const Traffic fetched = totals.compulsory[limit] - sent;
    return fmt::format("{}: each device {} {} over it", lead, sent < fetched ? "fetches" : "sends",
                       display(std::max(sent, fetched)));
  }
  const Group largest = ranked_groups(view, Grouping::role, limit).front();
  return fmt::format("{}: {} of its traffic is {}", lead,
                     display(Share{largest.totals.compulsory[limit] / totals.compulsory[limit]}),
                     role_in_words(largest.name));
}

std::string describe_time(const PhaseView& view, std::string_view per) {
  const std::string time = display(view.phase.floor.time);
  const bool is_probed = has_probed_peaks(view.machine);
  if (view.overlap == Overlap::none)
    return fmt::format("Without overlap, {}{} at {} rates:", time, per, is_probed ? "achieved" : "peak");
  return fmt::format("Floor {}{}{}", time, per, is_probed ? " at achieved rates:" : ": at most");
}

Table summary_fields(const PhaseView& view) {
  const Totals& totals = view.phase.totals;
  const Floor& floor = view.phase.floor;
  Table table = program_fields(view.path);
  add_field(table, "floor_s", "", floor.time);
  add_field(table, "limit", "", label_of(view.machine, limit_of(floor)));
  add_field(table, "flops", "", totals.matrix);
  add_field(table, "scheduled_flops", "", totals.scheduled_matrix);
  add_field(table, "vector_flops", "", totals.vector);
  add_field(table, "peak_flops_per_s", "", or_unknown(peak_for(totals, view.machine)));
  add_field(table, "reachable_share_of_peak", "", Share{reachable_share_of_peak(floor)});
  add_field(table, "resource_floor_s.compute", "", floor.by_resource[Resource::compute]);
  return table;
}

Table resource_table(const PhaseView& view, Audience audience) {
  Table table{.path = view.path,
              .title = view.title + ": floors by resource",
              .nesting = Nesting::by_column,
              .columns = {{"", "resource", Audience::people},
                          {"bytes", "compulsory"},
                          {"scheduled_bytes", "scheduled"},
                          {"intensity", "FLOP/B"},
                          {"ridge", "ridge"},
                          {"peak_bytes_per_s", "peak rate"},
                          {"resource_floor_s", "floor"},
                          {.audience = Audience::people}},
              .rows = {compute_row(view)},
              .audience = audience};
  const auto& work = view.phase.totals.matrix_by_precision.values;
  if (std::ranges::count_if(work, [](Flops part) { return part.value > 0; }) > 1) {
    table.note = "The peak rate of compute is that of this mix of precisions.";
  }
  for (const Resource resource : every<Resource>) {
    if (resource != Resource::compute) table.rows.push_back(resource_row(view, resource));
  }
  return table;
}

void add_breakdowns(Report& report, const PhaseView& view, const Breakdown& breakdown, Audience audience) {
  // Main memory is the default, and lies idle where the CPU computes everything.
  const bool was_asked = audience == Audience::all && breakdown.boundary != Resource::memory;
  if (was_asked && view.phase.totals.scheduled[breakdown.boundary].value == 0) {
    throw InputError(fmt::format("--tier {}: no bytes cross it here", name_of(breakdown.boundary)),
                     "choose a tier from the table of floors by resource");
  }
  for (const Grouping by : every<Grouping>) {
    if (by == Grouping::tensor && by != breakdown.by) continue;
    report.sections.emplace_back(
        breakdown_table(view, by, breakdown.boundary, by == breakdown.by ? audience : Audience::programs));
  }
}

Table working_set_table(std::span<const WorkingSet> sets, const Machine& machine) {
  Table table{.path = "working_sets",
              .title = "Working sets",
              .nesting = Nesting::by_row,
              .columns = {{"", "data", Audience::people}, {"bytes", "size"}},
              .note = "Fitting is not hitting: whatever passes between two uses can evict it."};
  for (const WorkingSet& set : sets) table.rows.push_back({set.id, {set.description, set.size}});
  for (const Resource cache : every<Resource>) {
    const bool exists = is_shared_cache(machine, cache);
    if (!exists && cache != Resource::l2) continue;
    const auto size = capacity(machine, cache);
    table.columns.push_back(
        {fmt::format("fits_{}", name_of(cache)),
         fmt::format("fits {} ({})", resource_name(machine, cache), size ? display(*size) : "size unknown"),
         exists ? Audience::all : Audience::programs});
    for (std::size_t i = 0; i < sets.size(); ++i)
      table.rows[i].cells.push_back(or_unknown(fits_in(sets[i].size, machine, cache)));
  }
  return table;
}

void add_caveats(Report& report, const Caveats& caveats) {
  report.sections.emplace_back(
      Prose{.path = "assumptions", .title = "Assumed", .sentences = caveats.assumptions});
  report.sections.emplace_back(Prose{.path = "left_out", .title = "Left out", .sentences = caveats.left_out});
  report.warnings = caveats.warnings;
}

void add_device_inputs(Table& inputs, const Machine& machine) {
  add_field(inputs, "device", "", machine.id);
  add_field(inputs, "device_name", "", machine.name);
  add_field(inputs, "rates", "", has_probed_peaks(machine) ? "achieved" : "peak");
  for (const auto& [key, figure] : figures_of(machine)) {
    if (figure.confidence != Confidence::user && figure.confidence != Confidence::probed &&
        key != "memory.capacity" && key != "memory.bandwidth")
      continue;
    add_field(inputs, "device_figures." + key, "", as_value(figure.value));
  }
}

}  // namespace tierline
