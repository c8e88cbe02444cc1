#include "tierline/report/survey_tables.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/measure/curve_fits.hpp"

namespace tierline {
namespace {

std::string title_of(const SurveyView& view, std::string_view title) {
  return capitalized(view.lead + std::string(title));
}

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
void add_datasheet_cells(Row& row, std::optional<Rate> measured, const MaybeFigure<Rate>& peak) {
  row.cells.push_back(or_unknown(value_of(peak)));
  row.cells.push_back(measured && peak ? Value(Share{*measured / peak->value}) : Value(Unknown{}));
}

MaybeFigure<ByteRate> datasheet_rate(const SurveyView& view, Resource resource) {
  if (view.datasheet == nullptr) return std::nullopt;
  const auto& tier = view.datasheet->tiers[resource];
  return tier ? tier->bandwidth : std::nullopt;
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
    if (level.cold_read)
      table.note += fmt::format(" From cold, {}'s working set reads at {}.", level.name,
                                display(moved_rate(*level.cold_read)));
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
  Table rates = field_table(view.prefix + "compute", "", Audience::programs);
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
                        view.datasheet != nullptr ? view.datasheet->peaks[precision] : std::nullopt);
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

Value known_text(const std::string& text) { return text.empty() ? Value(Unknown{}) : Value(text); }

Table environment_table(const SurveyView& view) {
  const Environment& environment = view.survey.environment;
  Table table = field_table(view.prefix + "environment", title_of(view, "environment"));
  const auto add = [&](const char* key, const char* label, const Value& value) {
    add_field(table, key, label, value);
  };
  add("processor", "processor", environment.processor);
  add(is_gpu(view.survey) ? "sms" : "threads", is_gpu(view.survey) ? "SMs" : "threads", view.survey.units);
  if (is_gpu(view.survey)) add("compute_capability", "compute capability", view.survey.compute_capability);
  add("memory_bytes", "memory", or_unknown(view.survey.levels.back().capacity));
  add("driver", is_gpu(view.survey) ? "driver" : "kernel", known_text(environment.driver));
  add("runtime", "runtime", environment.runtime);
  add("compiler", "compiler", environment.compiler);
  add("clock_mhz", "highest clock reported, MHz", or_unknown(environment.clock_mhz));
  add("least_clock_mhz", "lowest clock reported, MHz", or_unknown(environment.least_clock_mhz));
  if (is_gpu(view.survey))
    add("memory_clock_mhz", "memory clock, MHz", or_unknown(environment.memory_clock_mhz));
  add("power_watts", "highest power, W", or_unknown(environment.power_watts));
  add("power_limit_watts", "power limit, W", or_unknown(environment.power_limit_watts));
  const auto& causes = environment.throttling;
  add("throttling", "throttled by",
      causes ? Value(causes->empty() ? "nothing" : list_of(*causes, "and")) : Value(Unknown{}));
  add_field(table, "noisy", "", !view.survey.noise.empty(), Audience::programs);
  return table;
}

void add_reading(Table& table, std::string_view group, std::string series, const Reading& reading) {
  const Statistics& time = reading.time;
  const auto operations = static_cast<double>(reading.work.operations);
  const auto unless_zero = [](auto quantity) {
    return quantity.value > 0 ? Value(quantity) : Value(Blank{});
  };
  table.rows.push_back(
      {"",
       {std::string(group), std::move(series), reading.kernel, unless_zero(reading.size),
        unless_zero(reading.stride), reading.threads > 0 ? Value(reading.threads) : Value(Blank{}),
        unless_zero(payload_rate(reading)), unless_zero(moved_rate(reading)),
        unless_zero(traffic_rate(reading)), unless_zero(flop_rate(reading)), time_each(reading),
        time.trimmed_mean / operations, time.fastest / operations, time.spread, time.samples,
        time.is_settled}});
}

Table reading_table(const SurveyView& view) {
  const Survey& survey = view.survey;
  Table table = reading_table(view.prefix + "readings", survey.curves);
  const auto add_rounds = [&](std::string_view group, std::string_view series, const Headline& headline) {
    for (const Reading& round : headline.rounds) add_reading(table, group, std::string(series), round);
  };
  const auto add_any = [&](std::string_view group, const char* series,
                           const std::optional<Reading>& reading) {
    if (reading) add_reading(table, group, series, *reading);
  };
  for (const Level& level : survey.levels) {
    for (const Stream stream : every<Stream>)
      add_rounds(name_of(level.resource), name_of(stream), level.streams[stream]);
    add_any(name_of(level.resource), "cold read", level.cold_read);
  }
  for (const Precision precision : every<Precision>)
    add_rounds("compute", name_of(precision), survey.peaks[precision]);
  add_any("driver", "launch", survey.launch);
  add_any("driver", "launch", survey.graph_launch);
  add_any("driver", "copy", survey.driver_copy);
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
      row.cells.insert(row.cells.end(), {fit->latency, fit->bandwidth, fit->worst_miss});
    row.cells.resize(table.columns.size(), Unknown{});
  }
  return table;
}

Table reading_table(std::string path, std::span<const Curve> curves) {
  Table table{.path = std::move(path), .audience = Audience::programs};
  for (const char* key : {"group", "series", "kernel", "bytes", "stride_bytes", "threads",
                          "payload_bytes_per_s", "bytes_per_s", "traffic_bytes_per_s", "flops_per_s",
                          "median_s", "trimmed_mean_s", "fastest_s", "spread", "samples", "settled"})
    table.columns.push_back({key});
  for (const Curve& curve : curves) {
    for (const Reading& point : curve.points) add_reading(table, name_of(curve.sweep), curve.name, point);
  }
  return table;
}

Table check_table(std::string path, std::string title, std::span<const Check> checks) {
  Table table{.path = std::move(path),
              .title = std::move(title),
              .columns = {{"name", "step"}, {"status", "status"}, {"reason", "why"}}};
  for (const Check& check : checks) {
    table.rows.push_back({"",
                          {check.name, name_value(check.status), check.reason},
                          check.status == Check::Status::passed ? Audience::programs : Audience::all});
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
      links.note += fmt::format(" The datasheet has {} at {}.", resource_name(*view.datasheet, link),
                                display(peak->value));
  }
  report.sections.insert(report.sections.end(), {links, driver_table(view.survey), bank_table(view)});
}

void add_evidence(Report& report, const SurveyView& view) {
  report.sections.insert(
      report.sections.end(),
      {check_table(view.prefix + "checks", title_of(view, "steps that did not pass"), view.survey.checks),
       environment_table(view), reading_table(view)});
}

}  // namespace tierline
