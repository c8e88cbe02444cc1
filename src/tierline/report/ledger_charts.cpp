#include "tierline/report/ledger_charts.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/machine/achieved.hpp"

namespace tierline {
namespace {

using CurveStyle = CurveChart::Series::Style;

FlowChart::Level level_of(const PhaseView& view, Resource resource) {
  const Totals& totals = view.phase.totals;
  const Floor& floor = view.phase.floor;
  FlowChart::Level level{.name = resource_name(view.machine, resource),
                         .share = floor.by_resource[resource] / floor.time,
                         .is_limit = limit_of(floor) == resource};
  bool is_timed = false;
  if (resource == Resource::compute) {
    const auto peak = peak_for(totals, view.machine);
    is_timed = peak.has_value();
    level.facts = display(useful_work(totals)) + (peak ? " at " + display(*peak) : "");
  } else {
    const auto size = capacity(view.machine, resource);
    const auto rate = rate_for(totals, view.machine, resource);
    is_timed = rate.has_value();
    level.facts = (size ? display(*size) + ", " : "") + (rate ? display(*rate) : "rate unknown");
    level.bytes = totals.compulsory[resource];
    const bool feeds_cpu =
        resource == Resource::host && level.bytes > totals.compulsory[Resource::host_link] * 2;
    level.is_chained = is_device_memory(resource) || (resource == Resource::host && !feeds_cpu);
    level.flow = display(level.bytes) + (is_link(resource) ? ", off the device" : "") +
                 (feeds_cpu ? ", for the CPU's own work" : "");
    level.detail = fmt::format("{}: {} compulsory, of which {} is written\n{} as scheduled", level.name,
                               display(level.bytes), display(totals.written[resource]),
                               display(totals.scheduled[resource]));
  }
  if (is_timed) level.time = display(floor.by_resource[resource]);
  if (level.is_limit) level.name += ": the limit";
  return level;
}

void add_roofs(CurveChart& curves, const Machine& machine, FlopRate peak, double least, double most) {
  for (const Resource tier : {Resource::memory, Resource::llc, Resource::l2, Resource::sram}) {
    const auto rate = bandwidth(machine, tier);
    if (!rate) continue;
    const double ridge = std::clamp((peak / *rate).value, least, most);
    const auto at = [&](double intensity) {
      return CurveChart::Point{intensity, std::min(intensity * rate->value, peak.value)};
    };
    curves.series.push_back(
        {resource_name(machine, tier) + " roof", CurveStyle::line, {at(least), at(ridge), at(most)}});
  }
}

/// No less than its bytes take, whichever bytes place it.
std::optional<Seconds> roofed_floor(const RooflineEntry& entry, const Machine& machine) {
  if (!entry.floor) return std::nullopt;
  return std::max(*entry.floor, entry.bytes / memory_bandwidth(machine));
}

}  // namespace

Chart hierarchy_chart(const PhaseView& view) {
  FlowChart flow;
  for (const Resource resource : every<Resource>) {
    // A few token ids cross to the host in every step.
    const bool matters = is_device_memory(resource) ||
                         view.phase.floor.by_resource[resource] > view.phase.floor.time * 1e-3 ||
                         resource == Resource::link || resource == Resource::network;
    if (resource == Resource::compute || (matters && view.phase.totals.compulsory[resource].value > 0))
      flow.levels.push_back(level_of(view, resource));
  }
  return {
      "hierarchy", view.title + ": bytes through each tier", flow,
      fmt::format("Arrows are compulsory bytes, on one device. Each time is that tier's floor, at {} rates.",
                  has_probed_peaks(view.machine) ? "achieved" : "peak")};
}

std::vector<RooflineEntry> roofline_entries(const PhaseView& view) {
  std::vector<RooflineEntry> entries;
  for (const auto& [name, totals] : group_by(Grouping::op, view.phase.ledger, view.program)) {
    const Traffic compulsory = totals.compulsory[Resource::memory];
    const Traffic scheduled = totals.scheduled[Resource::memory];
    // With next to no bytes of its own, such as a norm, it stands where its scheduled ones put it.
    entries.push_back({name, useful_work(totals), compulsory * 100 > scheduled ? compulsory : scheduled,
                       floor_of(totals, view.machine, Overlap::full).time});
  }
  for (RooflineEntry& entry : entries) entry.floor = roofed_floor(entry, view.machine);
  std::ranges::stable_sort(entries, std::greater{}, &RooflineEntry::floor);
  return entries;
}

Chart roofline_chart(const std::string& title, const Machine& machine, std::optional<FlopRate> peak,
                     const std::vector<RooflineEntry>& entries) {
  constexpr std::size_t most_labels = 10;
  const std::string memory = resource_name(machine, Resource::memory);
  CurveChart curves{{"FLOP for each byte of " + memory, Intensity{}, true}, {"", FlopRate{}, true}};
  std::array<CurveChart::Series, 3> points{{{"at its own floor", CurveStyle::rings},
                                            {"estimate", CurveStyle::dots},
                                            {"measured", CurveStyle::dots}}};
  std::vector<CurveChart::Series> ties;
  const double ridge = (peak.value_or(FlopRate{}) / memory_bandwidth(machine)).value;
  double least = ridge / 4;
  double most = ridge * 4;
  const auto time_of = [](const RooflineEntry& entry) {
    return std::max({entry.floor, entry.estimate, entry.measured}).value_or(Seconds{});
  };
  const Seconds longest = entries.empty() ? Seconds{} : time_of(std::ranges::max(entries, {}, time_of));
  for (const RooflineEntry& entry : entries) {
    if (!peak || entry.work.value <= 0 || entry.bytes.value <= 0) continue;
    // A trifle far to the right would squeeze all the others together.
    if ((entry.work / entry.bytes).value > 4 * ridge && time_of(entry) < longest * 1e-3) continue;
    const Intensity intensity = entry.work / entry.bytes;
    least = std::min(least, intensity.value / 2);
    most = std::max(most, intensity.value * 2);
    const std::array times{roofed_floor(entry, machine), entry.estimate, entry.measured};
    CurveChart::Series tie{.style = CurveStyle::tie};
    for (std::size_t i = times.size(); i-- > 0;) {
      const Seconds time = times[i].value_or(Seconds{});
      if (time.value <= 0) continue;
      const bool is_labelled = tie.points.empty() && points[i].points.size() < most_labels;
      points[i].points.push_back(
          {intensity.value, (entry.work / time).value, is_labelled ? entry.name : "",
           fmt::format("{}, {}: {}, {}, {} FLOP/B", entry.name, points[i].name, display(time),
                       display(entry.work / time), display(intensity))});
      tie.points.push_back({intensity.value, (entry.work / time).value});
    }
    if (tie.points.size() > 1) ties.push_back(std::move(tie));
  }
  if (std::ranges::any_of(points, [](const auto& series) { return !series.points.empty(); }))
    add_roofs(curves, machine, peak.value_or(FlopRate{}), least, most);
  curves.series.insert(curves.series.end(), ties.begin(), ties.end());
  curves.series.insert(curves.series.end(), points.begin(), points.end());
  return {
      "roofline", title + ": roofline", curves,
      fmt::format(
          "Points are placed by their bytes at {}, so that roof is theirs. Hover over one for its operators.",
          memory)};
}

void add_ledger_charts(Report& report, const PhaseView& view, Seconds estimate) {
  const Totals& totals = view.phase.totals;
  std::vector<RooflineEntry> entries = roofline_entries(view);
  entries.insert(entries.begin(), {.name = "all together",
                                   .work = useful_work(totals),
                                   .bytes = totals.compulsory[Resource::memory],
                                   .estimate = estimate});
  report.charts.push_back(hierarchy_chart(view));
  report.charts.push_back(roofline_chart(view.title, view.machine, peak_for(totals, view.machine), entries));
}

Chart capacity_chart(const Deployment& deployment, const Capacity& capacity) {
  BarChart bars{{"", Bytes{}},
                {"weights", "caches", "activations", "the engine's reserves", "held back"},
                {{}},
                {{as_traffic(capacity.total).value, "the device: " + display(capacity.total)}}};
  const std::array sizes{weights_in(capacity.held), caches_in(capacity.held), capacity.held.activations,
                         sum_of(capacity.reserves), capacity.held_back};
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    stack(bars.lanes.front(), i, as_traffic(sizes[i]).value,
          fmt::format("{}: {}", bars.kinds[i], display(sizes[i])));
    bars.kinds[i] += " " + display(sizes[i]);
  }
  const Bytes left = spare(capacity);
  return {"capacity",
          deployment.parallel.pipeline > 1 ? "Capacity of the fullest device" : "Capacity of one device",
          bars,
          left.value >= 0 ? display(left) + " is spare." : display(Bytes{-left.value}) + " is missing."};
}

Chart advice_chart(const std::vector<Advice>& advice, PhaseKind focus) {
  constexpr std::size_t most_lanes = 8;
  BarChart bars{{"", Factor{}}, {}, {}, {{1, "as it is"}}};
  for (const Advice& each : advice) {
    if (!each.fits || bars.lanes.size() == most_lanes) continue;
    BarChart::Lane& lane =
        bars.lanes.emplace_back(BarChart::Lane{each.change, {}, display(each.estimated_gain)});
    stack(lane, each.change.starts_with("--") ? 0 : 7, each.estimated_gain.value,
          fmt::format("{}: {}, then limited by {}\n{}", each.change, display(each.estimate), each.limit_name,
                      each.cost));
  }
  return {"advice",
          fmt::format("Estimated gain in {}", focus == PhaseKind::request ? "the request" : name_of(focus)),
          bars, "In tokens/s in all, for one change at a time."};
}

}  // namespace tierline
