#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/report/svg.hpp"

namespace tierline::svg {
namespace {

using SeriesStyle = CurveChart::Series::Style;

struct Area {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;
};

bool overlap(const Area& a, const Area& b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

/// Points of one series that fall on each other.
struct Spot {
  double x = 0;
  double y = 0;
  std::string label;
  std::string detail;
  int others = 0;
};

bool is_line(const CurveChart::Series& series) {
  return series.style == SeriesStyle::line || series.style == SeriesStyle::tie;
}

CurveChart without_unplottable(CurveChart chart) {
  const auto holds = [](const ChartAxis& axis, double value) {
    return (value > 1e-30 && value < 1e30) || (value == 0 && !axis.is_logarithmic);
  };
  for (CurveChart::Series& series : chart.series)
    std::erase_if(series.points, [&](const CurveChart::Point& point) {
      return !holds(chart.x, point.x) || !holds(chart.y, point.y);
    });
  std::erase_if(chart.series, [](const CurveChart::Series& series) { return series.points.empty(); });
  return chart;
}

Scale scale_of(const CurveChart& chart, const ChartAxis& axis, double CurveChart::Point::* coordinate) {
  double least = chart.series.front().points.front().*coordinate;
  double most = least;
  for (const CurveChart::Series& series : chart.series) {
    for (const CurveChart::Point& point : series.points) {
      least = std::min(least, point.*coordinate);
      most = std::max(most, point.*coordinate);
    }
  }
  return {axis, least, most};
}

class CurvePainter {
 public:
  CurvePainter(Canvas& canvas, const CurveChart& chart)
      : m_canvas(canvas),
        m_chart(chart),
        m_x(scale_of(chart, chart.x, &CurveChart::Point::x)),
        m_y(scale_of(chart, chart.y, &CurveChart::Point::y)) {}

  double paint(double top) {
    constexpr std::array shapes{"line", "solid", "ring", "faint", "tie"};
    std::vector<std::pair<std::string, std::string>> legend;
    std::vector<std::string> styles;
    for (const CurveChart::Series& series : m_chart.series) {
      const bool is_grey = series.style == SeriesStyle::faint_dots;
      styles.push_back(fmt::format("{} {}", shapes[static_cast<std::size_t>(series.style)],
                                   hue(is_grey ? 7 : legend.size())));
      if (!series.name.empty()) legend.emplace_back(series.name, styles.back());
    }
    const double bottom = paint_axes(top);
    // Lines go under points, and the first line over the others.
    for (std::size_t i = styles.size(); i-- > 0;) {
      if (is_line(m_chart.series[i])) paint_series(m_chart.series[i], styles[i]);
    }
    for (std::size_t i = 0; i < styles.size(); ++i) {
      if (!is_line(m_chart.series[i])) paint_series(m_chart.series[i], styles[i]);
    }
    for (const Spot& spot : m_labelled) place_label(spot);
    return legend.size() > 1 ? m_canvas.legend(legend, bottom) : bottom;
  }

 private:
  double paint_axes(double top) {
    m_canvas.text(0, top + (line_height / 2), m_chart.y.title, "quiet");
    m_plot.top = top + (m_chart.y.title.empty() ? 8 : line_height + 8);
    m_plot.bottom = m_plot.top + std::clamp(m_canvas.width() * 0.46, 200.0, 280.0);
    m_plot.right = m_canvas.width() - 4;
    m_y.spread_over(m_plot.bottom, m_plot.top);
    const auto ticks = m_y.ticks(34);
    for (const auto& [y, label] : ticks) m_plot.left = std::max(m_plot.left, text_width(label) + 8);
    for (const auto& [y, label] : ticks) {
      m_canvas.line(m_plot.left, y, m_plot.right, y, "grid");
      m_canvas.text(m_plot.left - 6, y, label, "quiet", Canvas::Anchor::end);
    }
    m_x.spread_over(m_plot.left, m_plot.right);
    return paint_bottom_axis(m_canvas, m_x, m_chart.x.title, m_plot.top, m_plot.bottom);
  }

  void paint_series(const CurveChart::Series& series, const std::string& style) {
    constexpr int most_details = 8;
    const bool is_line = svg::is_line(series);
    std::vector<std::pair<double, double>> path;
    std::vector<Spot> spots;
    for (const CurveChart::Point& point : series.points) {
      const auto [x, y] = path.emplace_back(m_x(point.x), m_y(point.y));
      const auto near = std::ranges::find_if(
          spots, [x = x, y = y](const Spot& spot) { return std::hypot(spot.x - x, spot.y - y) < 4; });
      if (near == spots.end()) {
        spots.push_back({x, y, point.label, point.detail});
      } else if (++near->others < most_details && !is_line) {
        near->detail += "\n" + point.detail;
      }
    }
    if (is_line) {
      m_canvas.line(path, style);
      keep_clear(path);
    }
    paint_spots(series, style, spots);
  }

  void paint_spots(const CurveChart::Series& series, const std::string& style,
                   const std::vector<Spot>& spots) {
    const bool is_line = svg::is_line(series);
    auto next_label = m_labelled.begin();  // those of the series on top go first
    for (const Spot& spot : spots) {
      const bool shows_dot = !is_line || (series.style == SeriesStyle::line && !spot.detail.empty() &&
                                          series.points.size() <= 16);
      if (shows_dot)
        m_canvas.circle(spot.x, spot.y, is_line || series.style == SeriesStyle::faint_dots ? 3 : 4.5,
                        is_line ? "solid" + style.substr(4) : style, spot.detail);
      if (!shows_dot && !spot.detail.empty()) m_canvas.circle(spot.x, spot.y, 6, "unseen", spot.detail);
      if (!is_line && series.style != SeriesStyle::faint_dots)
        m_taken.push_back({spot.x - 5, spot.y - 5, spot.x + 5, spot.y + 5});
      if (!spot.label.empty()) next_label = m_labelled.insert(next_label, spot) + 1;
    }
  }

  void keep_clear(std::span<const std::pair<double, double>> path) {
    for (std::size_t i = 1; i < path.size(); ++i) {
      const auto [x, y] = path[i - 1];
      const int steps = 1 + static_cast<int>(std::hypot(path[i].first - x, path[i].second - y) / 5);
      for (int step = 0; step < steps; ++step) {
        const double along_x = std::lerp(x, path[i].first, 1.0 * step / steps);
        const double along_y = std::lerp(y, path[i].second, 1.0 * step / steps);
        m_taken.push_back({along_x - 1, along_y - 1, along_x + 1, along_y + 1});
      }
    }
  }

  /// At the first side of its point that is free; or further off, with a line to it; or else not at all.
  void place_label(const Spot& spot) {
    constexpr std::array<std::pair<double, double>, 8> sides{
        {{1, 0}, {0.7, 0.7}, {-1, 0}, {-0.7, -0.7}, {0, -1}, {0, 1}, {0.7, -0.7}, {-0.7, 0.7}}};
    const std::string label =
        fitted(spot.label, 150) + (spot.others > 0 ? fmt::format(" +{}", spot.others) : "");
    const double width = text_width(label);
    for (const double distance : {8.0, 18.0, 30.0, 46.0}) {
      for (const auto& [across, down] : sides) {
        const double x = spot.x + (across * distance);
        const double y = spot.y + (down * distance);
        const double beside = across < 0 ? x - width : x;
        const double left = across == 0 ? x - (width / 2) : beside;
        const double middle = y + (down * 7);
        const Area area{left, middle - 7.5, left + width, middle + 7.5};
        const bool crosses_label = std::ranges::any_of(m_labels, [&](const Area& other) {
          return overlap(
              other, {std::min(x, spot.x), std::min(y, spot.y), std::max(x, spot.x), std::max(y, spot.y)});
        });
        if (!is_free(area) || crosses_label) continue;
        if (distance > 8) {
          const std::array leader{std::pair(spot.x + (across * 6), spot.y + (down * 6)), std::pair(x, y)};
          m_canvas.line(leader, "tie");
          keep_clear(leader);
        }
        m_canvas.text(across < 0 ? area.right : area.left, middle, label, "halo",
                      across < 0 ? Canvas::Anchor::end : Canvas::Anchor::start, spot.detail);
        m_taken.push_back(m_labels.emplace_back(area));
        return;
      }
    }
  }

  [[nodiscard]] bool is_free(const Area& area) const {
    return area.left > m_plot.left && area.right < m_plot.right && area.top > m_plot.top - 6 &&
           area.bottom < m_plot.bottom &&
           std::ranges::none_of(m_taken, [&](const Area& other) { return overlap(area, other); });
  }

  Canvas& m_canvas;
  const CurveChart& m_chart;
  Scale m_x;
  Scale m_y;
  Area m_plot;
  std::vector<Area> m_taken;
  std::vector<Area> m_labels;
  std::vector<Spot> m_labelled;
};

}  // namespace

double paint(Canvas& canvas, const CurveChart& chart, double top) {
  const CurveChart plottable = without_unplottable(chart);
  return plottable.series.empty() ? top : CurvePainter(canvas, plottable).paint(top);
}

}  // namespace tierline::svg
