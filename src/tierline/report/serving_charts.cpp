#include <algorithm>

#include <fmt/core.h>

#include "tierline/report/study_charts.hpp"

namespace tierline {
namespace {

/// `unit` is the type of `measure`'s values.
template <class Read>
CurveChart::Series series_over(const History& history, std::string name, const Value& unit,
                               const Read& measure) {
  CurveChart::Series series{std::move(name)};
  for (const History::Period& period : history.periods()) {
    if (period.length.value <= 0) continue;
    series.points.push_back({(period.start + (period.length / 2)).value, measure(period), "",
                             fmt::format("From {}: {} {}", display(period.start),
                                         display(with_number(unit, measure(period))), series.name)});
  }
  return series;
}

CurveChart gauge_curves(const History& history, const Value& unit,
                        std::initializer_list<std::pair<Gauge, const char*>> gauges) {
  CurveChart curves{{"", Seconds{}}, {"", unit}};
  for (const auto& [gauge, name] : gauges) {
    if (history.peak()[gauge] > 0)
      curves.series.push_back(
          series_over(history, name, unit,
                      [gauge = gauge](const History::Period& period) { return period.mean[gauge]; }));
  }
  return curves;
}

Chart request_chart(const std::vector<Fate>& fates) {
  constexpr std::size_t most_lanes = 80;
  BarChart bars{{"", Seconds{}}, {"decode", "waiting", "prefill"}};
  for (std::size_t i = 0; i < std::min(fates.size(), most_lanes); ++i) {
    const Fate& fate = fates[i];
    BarChart::Lane& lane = bars.lanes.emplace_back();
    const auto add = [&](std::size_t kind, Seconds from, Seconds to) {
      if (to > from)
        lane.pieces.push_back(
            {from.value, (to - from).value, kind,
             fmt::format("Request {}, {}: {}", i + 1, bars.kinds[kind], display(to - from))});
    };
    if (fate.is_rejected) continue;
    add(1, fate.arrival, fate.admitted);
    add(2, fate.admitted, fate.first_token);
    add(0, fate.first_token, fate.finished);
  }
  return {"requests",
          fates.size() > most_lanes ? fmt::format("The first {} requests", most_lanes) : "The requests", bars,
          "Simulated, with a row for each."};
}

}  // namespace

void add_charts(Report& report, const Serving& serving) {
  const History& history = serving.simulation.usage.history;
  const std::string note = serving.simulation.prefill ? "Simulated, in the pool that decodes." : "Simulated.";
  const CurveChart throughput{
      {"", Seconds{}},
      {"", TokenRate{}},
      {series_over(history, "tokens/s", TokenRate{}, [](const History::Period& period) {
        return static_cast<double>(period.output_tokens) / period.length.value;
      })}};
  report.charts = {
      request_chart(serving.simulation.fates),
      {"queue", "Requests running and waiting",
       gauge_curves(history, Amount{}, {{Gauge::running, "running"}, {Gauge::waiting, "waiting"}}), note},
      {"cache", "The KV cache",
       gauge_curves(history, Bytes{},
                    {{Gauge::cache_used, "in use"},
                     {Gauge::cache_wasted, "wasted in pages"},
                     {Gauge::cache_idle, "kept for prefixes"}}),
       note},
      {"throughput", "Output tokens a second", throughput, note}};
}

}  // namespace tierline
