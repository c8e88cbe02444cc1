#include <algorithm>
#include <cmath>

#include "tierline/core/vectors.hpp"
#include "tierline/report/svg.hpp"

namespace tierline::svg {

double paint(Canvas& canvas, const BarChart& chart, double top) {
  double labels = 0;
  double totals = 0;
  double most = chart.mark ? chart.mark->first : 0;
  std::vector<std::size_t> kinds;
  bool is_named = false;
  for (const BarChart::Lane& lane : chart.lanes) {
    labels = std::max(labels, lane.label.empty() ? 0 : text_width(lane.label) + 8);
    totals = std::max(totals, lane.total.empty() ? 0 : text_width(lane.total) + 6);
    is_named |= !lane.label.empty();
    for (const BarChart::Piece& piece : lane.pieces) {
      most = std::max(most, piece.start + piece.length);
      add_once(kinds, piece.kind);
    }
  }
  labels = std::min(labels, canvas.width() * 0.42);
  Scale scale(chart.axis, 0, most);
  scale.spread_over(labels, canvas.width() - totals - 2);
  const double pitch = is_named
                           ? std::clamp(400.0 / static_cast<double>(chart.lanes.size()), line_height, 24.0)
                           : std::clamp(260.0 / static_cast<double>(chart.lanes.size()), 3.0, 36.0);
  const double first = top + (chart.mark ? line_height : 0);
  const double last = first + (pitch * static_cast<double>(chart.lanes.size()));
  const double bottom = paint_bottom_axis(canvas, scale, chart.axis.title, first, last);
  const auto mark_line = [&] {
    const double x = scale(chart.mark->first);
    const double half = text_width(chart.mark->second) / 2;
    canvas.line(x, first - 2, x, last, "mark");
    canvas.text(std::min(std::max(x, half), canvas.width() - half), top + 7, chart.mark->second, "",
                Canvas::Anchor::middle);
  };
  for (const BarChart::Lane& lane : chart.lanes) {
    const double y = first + (pitch * static_cast<double>(&lane - chart.lanes.data()));
    canvas.text(0, y + (pitch / 2), fitted(lane.label, labels - 7), "", Canvas::Anchor::start,
                text_width(lane.label) > labels - 7 ? lane.label : "");
    for (const BarChart::Piece& piece : lane.pieces) {
      const double width = scale(piece.length) - labels;
      // A hair of paper parts neighbours, and nothing is too thin to see.
      canvas.rectangle(scale(piece.start), y + (pitch * 0.15), width > 3 ? width - 0.7 : std::max(width, 0.4),
                       pitch * 0.7, "solid " + hue(piece.kind), piece.detail);
    }
    canvas.text(canvas.width(), y + (pitch / 2), lane.total, "", Canvas::Anchor::end);
  }
  if (chart.mark) mark_line();
  std::ranges::sort(kinds);
  std::vector<std::pair<std::string, std::string>> legend;
  for (const std::size_t kind : kinds) {
    if (kind < chart.kinds.size()) legend.emplace_back(chart.kinds[kind], "solid " + hue(kind));
  }
  return canvas.legend(legend, bottom);
}

// A band's width grows with the root of its bytes, since tiers differ by orders of magnitude.
double paint(Canvas& canvas, const FlowChart& chart, double top) {
  constexpr double box_height = 40;
  constexpr double band_height = 24;
  constexpr double widest_band = 56;
  const double most = std::max(std::ranges::max(chart.levels, {}, &FlowChart::Level::bytes).bytes.value, 1.0);
  const double right = canvas.width() - 11;
  const double track = canvas.width() * 0.26;
  double y = top;
  for (const FlowChart::Level& level : chart.levels) {
    if (!level.flow.empty()) {
      const double middle = 12 + (widest_band / 2);
      const double half = std::max(widest_band * std::sqrt(level.bytes.value / most), 3.0) / 2;
      const double tip = y + (level.is_chained ? 0 : 7);
      canvas.polygon(std::to_array<std::pair<double, double>>({{middle, tip},
                                                               {middle + half + 4, tip + 8},
                                                               {middle + half, tip + 8},
                                                               {middle + half, y + band_height},
                                                               {middle - half, y + band_height},
                                                               {middle - half, tip + 8},
                                                               {middle - half - 4, tip + 8}}),
                     level.is_limit ? "solid hot" : "solid s0", level.detail);
      canvas.text(widest_band + 24, y + (band_height / 2) + 1,
                  fitted(level.flow, canvas.width() - widest_band - 24));
      y += band_height;
    }
    canvas.rectangle(1, y, canvas.width() - 2, box_height, level.is_limit ? "box limit" : "box", level.detail,
                     6);
    canvas.text(11, y + 12, fitted(level.name, (right - track - 20) / 1.15),
                level.is_limit ? "alarm" : "strong");
    canvas.text(11, y + 28, fitted(level.facts, right - track - 20), "quiet");
    canvas.text(right, y + 12, level.time, level.is_limit ? "alarm" : "", Canvas::Anchor::end);
    canvas.rectangle(right - track, y + 25, track, 6, "faint s7", "", 2);
    if (level.share > 0)
      canvas.rectangle(right - track, y + 25, std::max(track * std::min(level.share, 1.0), 1.5), 6,
                       level.is_limit ? "solid hot" : "solid s0", "", 2);
    y += box_height;
  }
  return y;
}

}  // namespace tierline::svg
