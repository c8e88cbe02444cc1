#include <algorithm>

#include <fmt/core.h>

#include "tierline/report/study_charts.hpp"
#include "tierline/report/sweep_tables.hpp"

namespace tierline {
namespace {

constexpr std::size_t most_curves = 7;

std::string detail_of(const SweepResult& result, std::size_t place) {
  const SweepPoint& point = result.points[place];
  return fmt::format("{}\n{} tokens/s a user, {} a device", flags_at(result.grid, place),
                     display(point.per_user), display(point.per_device));
}

/// "h200, fp8, batch 8"
std::string label_at(const Grid& grid, std::size_t place, const SweptFlag* left_out = nullptr) {
  std::string label;
  for (std::size_t i = 0; i < grid.flags.size(); ++i) {
    const SweptFlag& flag = grid.flags[i];
    if (&flag != left_out)
      label += fmt::format("{}{}{}", label.empty() ? "" : ", ", flag.is_ordered() ? key_of(flag) + " " : "",
                           flag.text(place_of(grid, i, place)));
  }
  return label;
}

/// Only points of one input and output can be compared, so it takes the first.
Chart front_chart(const SweepResult& result) {
  using enum CurveChart::Series::Style;
  constexpr std::size_t most_points = 400;
  std::array<std::vector<std::size_t>, 2> places;
  for (std::size_t place = 0; place < result.points.size(); ++place) {
    if (is_feasible(result.points[place]) && lengths_of(result.grid, place) == 0)
      places[result.points[place].is_on_front ? 0 : 1].push_back(place);
  }
  std::ranges::stable_sort(places[0], {}, [&](std::size_t place) { return result.points[place].per_user; });
  CurveChart curves{{"tokens/s a user", TokenRate{}, true},
                    {"tokens/s a device", TokenRate{}, true},
                    {{"the front", line}, {"other points", faint_dots}}};
  for (std::size_t i = 0; i < places.size(); ++i) {
    for (const std::size_t place : thinned(places[i], most_points)) {
      const bool is_end = i == 0 && (place == places[0].front() || place == places[0].back());
      curves.series[i].points.push_back(
          {result.points[place].per_user.value, result.points[place].per_device.value,
           is_end ? label_at(result.grid, place) : "", detail_of(result, place)});
    }
  }
  return {"front", "The Pareto front", curves,
          lengths_count(result.grid) > 1 ? "Estimates, for the first input and output."
                                         : "Estimates for fixed batches. Hover over a point for its flags."};
}

/// The points that can run, as flag number `along` varies from its first value at `first`.
std::vector<std::size_t> curve_from(const SweepResult& result, std::size_t along, std::size_t first) {
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < result.grid.flags[along].size(); ++i) {
    const std::size_t place = first + (i * stride_of(result.grid, along));
    if (is_feasible(result.points[place])) places.push_back(place);
  }
  return places;
}

/// Where each curve starts. Those with the most points on the front come first.
std::vector<std::size_t> ranked_curves(const SweepResult& result, std::size_t along) {
  std::vector<std::pair<Count, std::size_t>> ranked;
  for (std::size_t first = 0; first < result.points.size(); ++first) {
    if (place_of(result.grid, along, first) > 0) continue;
    const std::vector<std::size_t> places = curve_from(result, along, first);
    const auto is_on_front = [&](std::size_t place) { return result.points[place].is_on_front; };
    if (!places.empty()) ranked.emplace_back(-std::ranges::count_if(places, is_on_front), first);
  }
  std::ranges::sort(ranked);
  std::vector<std::size_t> firsts(ranked.size());
  std::ranges::transform(ranked, firsts.begin(), [](const auto& each) { return each.second; });
  return firsts;
}

/// Along the last flag that counts, with a curve for each of the best combinations of the others.
Chart curve_chart(const SweepResult& result, TokenRate SweepPoint::* rate, const char* name,
                  const char* whose) {
  const Grid& grid = result.grid;
  std::size_t along = grid.flags.size();
  for (std::size_t i = 0; i < grid.flags.size(); ++i) along = grid.flags[i].counts.size() > 1 ? i : along;
  if (along == grid.flags.size()) return {};
  const SweptFlag& flag = grid.flags[along];
  CurveChart curves{{key_of(flag), Count{}, flag.counts.front() > 0}, {"", TokenRate{}}};
  std::vector<std::size_t> firsts = ranked_curves(result, along);
  const std::string some = firsts.size() > most_curves
                               ? fmt::format(" Of {} combinations, these have the most points on the front.",
                                             display(std::ssize(firsts)))
                               : "";
  firsts.resize(std::min(firsts.size(), most_curves));
  std::ranges::sort(firsts);
  for (const std::size_t first : firsts) {
    CurveChart::Series& series = curves.series.emplace_back(CurveChart::Series{label_at(grid, first, &flag)});
    for (const std::size_t place : thinned(curve_from(result, along, first), 100))
      series.points.push_back({static_cast<double>(flag.counts[place_of(grid, along, place)]),
                               (result.points[place].*rate).value, "", detail_of(result, place)});
  }
  return {name, fmt::format("Tokens/s {}, by {}", whose, key_of(flag)), curves,
          "Estimates, where it fits." + some};
}

}  // namespace

void add_charts(Report& report, const SweepResult& result) {
  report.charts = {front_chart(result),
                   curve_chart(result, &SweepPoint::per_device, "per-device", "a device"),
                   curve_chart(result, &SweepPoint::per_user, "per-user", "a user")};
}

}  // namespace tierline
