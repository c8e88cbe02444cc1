#include "tierline/report/survey_evidence.hpp"

#include <utility>

namespace tierline {
namespace {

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
  add("driver", is_gpu(view.survey) ? "driver" : "kernel", text_or_unknown(environment.driver));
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

void add_evidence(Report& report, const SurveyView& view) {
  report.sections.insert(
      report.sections.end(),
      {check_table(view.prefix + "checks", title_of(view, "steps that did not pass"), view.survey.checks),
       environment_table(view), reading_table(view)});
}

}  // namespace tierline
