#include "tierline/report/survey_tables.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/measure/curve_fits.hpp"

namespace tierline {
namespace {

template <class Figure>
Value figure_of(const Reading* reading, const Figure& figure) {
  return reading == nullptr ? Value(Unknown{}) : Value(figure(*reading));
}

template <class Figure>
Value figure_of(const std::optional<Reading>& reading, const Figure& figure) {
  return figure_of(reading ? &*reading : nullptr, figure);
}

Share spread_of(const Reading& reading) { return reading.time.spread; }

/// People are spared a column that says nothing.
void hide_empty_columns(Table& table) {
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    const auto is_empty = [&](const Row& row) { return std::holds_alternative<Unknown>(row.cells[column]); };
    if (std::ranges::all_of(table.rows, is_empty)) table.columns[column].audience = Audience::programs;
  }
}

template <class Rate>
void add_datasheet_cells(Row& row, std::optional<Rate> measured, std::optional<Rate> peak) {
  row.cells.push_back(or_unknown(peak));
  row.cells.push_back(measured && peak ? Value(Share{*measured / *peak}) : Value(Unknown{}));
}

std::optional<ByteRate> datasheet_rate(const SurveyView& view, Resource resource) {
  return view.datasheet != nullptr ? bandwidth(*view.datasheet, resource) : std::nullopt;
}

Table tier_table(const SurveyView& view) {
  Table table{.path = view.prefix + "tiers",
              .title = title_of(view, "memory, measured"),
              .nesting = Nesting::by_row,
              .columns = {{"name", "tier"}, {"working_set_bytes", "working set"}},
              .note = "Rates count bytes loaded plus bytes stored, so a copy counts twice."};
  if (!is_gpu(view.survey)) table.note += " They leave out the lines that ordinary stores fetch first.";
  for (const Stream stream : every<Stream>)
    table.columns.push_back({fmt::format("{}_bytes_per_s", name_of(stream)), std::string(name_of(stream))});
  table.columns.insert(table.columns.end(), {{"latency_s", "latency"},
                                             {"read_spread", "spread"},
                                             {"datasheet_bytes_per_s", "datasheet"},
                                             {"share_of_datasheet", "reached"},
                                             {"cold_read_bytes_per_s", "", Audience::programs},
                                             {"affected_by_cache", "", Audience::programs}});
  for (const Level& level : view.survey.levels) {
    const Reading* read = level.streams[Stream::read].best();
    Row row{std::string(name_of(level.resource)),
            {view.datasheet != nullptr ? resource_name(*view.datasheet, level.resource) : level.name,
             figure_of(read, [](const Reading& reading) { return reading.size; })}};
    for (const Headline& stream : level.streams.values)
      row.cells.push_back(figure_of(stream.best(), moved_rate));
    row.cells.insert(row.cells.end(), {figure_of(level.latency, time_each), figure_of(read, spread_of)});
    add_datasheet_cells(row, read_rate(view.survey, level.resource), datasheet_rate(view, level.resource));
    row.cells.insert(row.cells.end(), {figure_of(level.cold_read, moved_rate), level.is_affected_by_cache});
    table.rows.push_back(row);
    if (const auto& cold = level.cold_read)
      table.note +=
          fmt::format(" From cold, {}'s working set reads at {}.", level.name, display(moved_rate(*cold)));
    if (level.is_affected_by_cache)
      table.note += fmt::format(" The rates of {} are affected by the cache inside it.", level.name);
  }
  hide_empty_columns(table);
  return table;
}

/// By the nearer of the two curves.
Label agreement_of(const Level& level) {
  constexpr double most_ratio = 1.5;
  const auto found = std::max(level.size_by_bandwidth, level.size_by_latency);
  if (!found) return {"unseen", "no step in the curves"};
  if (!level.reported_size) return {"unreported", "the system reports none"};
  const auto agrees = [&](std::optional<Bytes> size) {
    return size && std::max(*size / *level.reported_size, *level.reported_size / *size) <= most_ratio;
  };
  if (agrees(level.size_by_bandwidth) || agrees(level.size_by_latency)) return {"agrees", "agrees"};
  if (found > level.reported_size) return {"larger", "larger than reported"};
  return {"smaller", "smaller than reported: shared, or divided"};
}

Table cache_table(const SurveyView& view) {
  Table table{.path = view.prefix + "tiers",
              .title = title_of(view, "cache sizes, from the curves"),
              .nesting = Nesting::by_row,
              .columns = {{"", "cache", Audience::people},
                          {"reported_bytes", "reported"},
                          {"bytes_by_bandwidth", "by bandwidth"},
                          {"bytes_by_latency", "by latency"},
                          {"agreement", ""}}};
  for (const Level& level : view.survey.levels) {
    // Shared memory is no cache: a kernel cannot address more than there is.
    if (!is_on_chip(level.resource) || (is_gpu(view.survey) && level.resource == Resource::sram)) continue;
    table.rows.push_back({std::string(name_of(level.resource)),
                          {level.name, or_unknown(level.reported_size), or_unknown(level.size_by_bandwidth),
                           or_unknown(level.size_by_latency), agreement_of(level)}});
  }
  return table;
}

void add_peaks(Report& report, const SurveyView& view) {
  Table rates = program_fields(view.prefix + "compute");
  Table table{.path = view.prefix + "precisions",
              .title = title_of(view, "arithmetic, measured"),
              .nesting = Nesting::by_row,
              .columns = {{"", "precision", Audience::people},
                          {"", "peak", Audience::people},
                          {"spread", "spread"},
                          {"datasheet_flops_per_s", "datasheet"},
                          {"share_of_datasheet", "reached"},
                          {"kernel", "kernel"}}};
  for (const Precision precision : every<Precision>) {
    const Reading* best = view.survey.peaks[precision].best();
    add_field(rates, fmt::format("{}_flops_per_s", name_of(precision)), "", figure_of(best, flop_rate));
    if (best == nullptr) continue;
    Row& row = table.rows.emplace_back(
        Row{std::string(name_of(precision)), {name_value(precision), flop_rate(*best), spread_of(*best)}});
    add_datasheet_cells(row, std::optional(flop_rate(*best)),
                        view.datasheet != nullptr ? peak(*view.datasheet, precision) : std::nullopt);
    row.cells.emplace_back(best->kernel);
  }
  hide_empty_columns(table);
  report.sections.insert(report.sections.end(), {rates, table});
}

Table thread_table(const SurveyView& view) {
  Table table{.title = title_of(view, "main memory against threads"),
              .columns = {{"", "threads"}},
              .audience = Audience::people};
  for (const Curve& curve : view.survey.curves) {
    if (curve.sweep != Sweep::threads || curve.points.size() < 2) continue;
    if (table.rows.empty()) {
      for (const Reading& point : curve.points) table.rows.push_back({"", {point.threads}});
    }
    table.columns.push_back({"", curve.name});
    for (std::size_t i = 0; i < table.rows.size(); ++i)
      table.rows[i].cells.push_back(
          figure_of(i < curve.points.size() ? &curve.points[i] : nullptr, moved_rate));
  }
  return table;
}

Table numa_table(const SurveyView& view) {
  Table table{.path = view.prefix + "numa",
              .title = title_of(view, "NUMA, measured"),
              .columns = {{"cpu_node", "from node"},
                          {"memory_node", "to node"},
                          {"threads", "threads"},
                          {"read_bytes_per_s", "read"},
                          {"latency_s", "latency"}}};
  for (const NumaPath& path : view.survey.numa)
    table.rows.push_back({"",
                          {path.cpu_node, path.memory_node, path.read.threads, moved_rate(path.read),
                           time_each(path.latency)}});
  return table;
}

Table bank_table(const SurveyView& view) {
  Table table{.title = "Bank conflicts, measured",
              .columns = {{"", "stride"}, {"", "shared memory"}, {"", "slower"}},
              .audience = Audience::people};
  const auto banks = std::ranges::find(view.survey.curves, Sweep::banks, &Curve::sweep);
  if (banks == view.survey.curves.end()) return table;
  for (const Reading& point : banks->points)
    table.rows.push_back(
        {"",
         {point.stride, moved_rate(point), Factor{moved_rate(banks->points.front()) / moved_rate(point)}}});
  return table;
}

Table driver_table(const Survey& survey) {
  Table table = field_table("driver", "The driver's own costs, measured");
  add_field(table, "launch_s", "a launch in a stream", figure_of(survey.launch, time_each));
  add_field(table, "graph_launch_s", "a launch in a graph", figure_of(survey.graph_launch, time_each));
  add_field(table, "copy_bytes_per_s", "cudaMemcpy, loaded plus stored",
            figure_of(survey.driver_copy, moved_rate));
  return table;
}

}  // namespace

Table link_table(std::string path, std::string title, std::span<const Curve> curves) {
  Table table{.path = std::move(path),
              .title = std::move(title),
              .columns = {{"name", "transfer"},
                          {"largest_bytes", "largest"},
                          {"bytes_per_s", "at that size"},
                          {"fitted_latency_s", "latency*"},
                          {"fitted_bytes_per_s", "bandwidth*"},
                          {"worst_miss", "off by*"}},
              .note =
                  "Rates are of the bytes sent one way. * Of time = latency + bytes / bandwidth, fitted to "
                  "every size."};
  for (const Curve& curve : curves) {
    if (curve.sweep != Sweep::transfer) continue;
    Row& row = table.rows.emplace_back(
        Row{"", {curve.name, curve.points.back().size, payload_rate(curve.points.back())}});
    if (const auto fit = fit_link(curve.points))
      row.cells.insert(row.cells.end(), {or_unknown(fit->latency), fit->bandwidth, fit->worst_miss});
    row.cells.resize(table.columns.size(), Unknown{});
  }
  return table;
}

void add_findings(Report& report, const SurveyView& view) {
  report.sections.emplace_back(tier_table(view));
  add_peaks(report, view);
  report.sections.emplace_back(cache_table(view));
  if (!is_gpu(view.survey)) {
    report.sections.insert(report.sections.end(), {thread_table(view), numa_table(view)});
    return;
  }
  Table links = link_table("links", "Links, measured", view.survey.curves);
  for (const Resource link : {Resource::host_link, Resource::link}) {
    if (const auto peak = datasheet_rate(view, link))
      links.note +=
          fmt::format(" The datasheet has {} at {}.", resource_name(*view.datasheet, link), display(*peak));
  }
  report.sections.insert(report.sections.end(), {links, driver_table(view.survey), bank_table(view)});
}

}  // namespace tierline
