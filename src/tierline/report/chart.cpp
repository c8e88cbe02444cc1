#include "tierline/report/chart.hpp"

#include <algorithm>

#include "tierline/core/overloaded.hpp"

namespace tierline {

void stack(BarChart::Lane& lane, std::size_t kind, double length, std::string detail) {
  const double start = lane.pieces.empty() ? 0 : lane.pieces.back().start + lane.pieces.back().length;
  if (length > 0) lane.pieces.push_back({start, length, kind, std::move(detail)});
}

bool is_blank(const Chart& chart) {
  return std::visit(Overloaded{[](const CurveChart& curves) {
                                 return std::ranges::all_of(
                                     curves.series, [](const auto& series) { return series.points.empty(); });
                               },
                               [](const BarChart& bars) {
                                 return std::ranges::all_of(
                                     bars.lanes, [](const auto& lane) { return lane.pieces.empty(); });
                               },
                               [](const FlowChart& flow) { return flow.levels.empty(); }},
                    chart.picture);
}

}  // namespace tierline
