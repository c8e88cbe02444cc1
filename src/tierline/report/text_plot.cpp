#include "tierline/report/text_plot.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "tierline/core/text.hpp"

namespace tierline {
namespace {

constexpr int plot_columns = 73;
constexpr int plot_rows = 13;
constexpr int label_width = 11;
constexpr std::string_view marks = "*o+x#@%=";

double logarithm_of(const Value& value) { return std::log2(number_of(value).value_or(1)); }

/// One axis, in doublings.
struct Scale {
  int steps = 0;
  Value unit;
  double least = std::numeric_limits<double>::infinity();
  double most = -least;

  void include(const Value& value) {
    unit = value;
    least = std::min(least, logarithm_of(value));
    most = std::max(most, logarithm_of(value));
  }

  /// At least a doubling, so that a flat curve looks flat.
  [[nodiscard]] double span() const { return std::max(most - least, 1.0); }
  [[nodiscard]] int place_of(double logarithm) const {
    return static_cast<int>(std::lround((logarithm - least) / span() * (steps - 1)));
  }

  [[nodiscard]] std::string label(double logarithm) const {
    return display(with_number(unit, std::exp2(logarithm)));
  }
};

/// Marks the points, and dots the columns between them.
void draw_series(std::vector<std::string>& canvas, const Plot::Series& series, char mark, const Scale& across,
                 const Scale& up) {
  const auto cell = [&](int column, double y) -> char& {
    return canvas[plot_rows - 1 - up.place_of(y)][column];
  };
  for (std::size_t i = 0; i < series.points.size(); ++i) {
    const Plot::Point& point = series.points[i];
    const Plot::Point& before = series.points[i == 0 ? 0 : i - 1];
    const int from = across.place_of(logarithm_of(before.x));
    const int to = across.place_of(logarithm_of(point.x));
    for (int column = from + 1; column < to; ++column) {
      char& between = cell(column, std::lerp(logarithm_of(before.y), logarithm_of(point.y),
                                             static_cast<double>(column - from) / (to - from)));
      if (between == ' ') between = '.';
    }
    cell(to, logarithm_of(point.y)) = mark;
  }
}

/// The axis with its ticks, which stand at powers of two, and then their labels.
std::vector<std::string> ruler_of(const Scale& across) {
  constexpr double most_ticks = 6;
  const auto step = static_cast<int>(std::ceil(across.span() / most_ticks));
  std::string rule(plot_columns, '-');
  std::string labels;
  for (int tick = step * static_cast<int>(std::ceil(across.least / step)); tick <= across.most;
       tick += step) {
    const int column = across.place_of(tick);
    rule[column] = '+';
    if (std::ssize(labels) > column) continue;
    labels.resize(column, ' ');
    labels += across.label(tick) + " ";
  }
  return {fmt::format("{:{}} +{}", "", label_width, rule), fmt::format("{:{}}  {}", "", label_width, labels)};
}

}  // namespace

std::vector<std::string> draw(const Plot& plot) {
  Scale across{plot_columns};
  Scale up{plot_rows};
  for (const Plot::Series& series : plot.series) {
    for (const Plot::Point& point : series.points) {
      across.include(point.x);
      up.include(point.y);
    }
  }
  std::vector<std::string> lines(plot_rows, std::string(plot_columns, ' '));
  // Backwards, so that the first series is on top.
  for (auto i = std::ssize(plot.series); i-- > 0;)
    draw_series(lines, plot.series[i], marks[i % marks.size()], across, up);
  for (int row = 0; row < plot_rows; ++row) {
    const double height = up.least + (up.span() * (plot_rows - 1 - row) / (plot_rows - 1));
    lines[row] = fmt::format("{:>{}} |{}", row % 3 == 0 ? up.label(height) : "", label_width, lines[row]);
  }
  for (const std::string& line : ruler_of(across)) lines.push_back(line);
  for (std::size_t i = 0; i < plot.series.size(); ++i) {
    const std::string entry =
        fmt::format("  {} {} ", marks[i % marks.size()], printable(plot.series[i].name));
    if (i == 0 || lines.back().size() + entry.size() > label_width + plot_columns)
      lines.emplace_back(label_width, ' ');
    lines.back() += entry;
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace tierline
