#pragma once

#include <span>
#include <string>
#include <vector>

#include "tierline/report/chart.hpp"

namespace tierline {

/// An element for a page, laid out for so many pixels.
std::string svg_element(const Chart& chart, double width, std::string_view css_class);

/// With its title, its note and its styles.
std::string svg_file(const Chart& chart);

/// What the painters of charts share. Positions are in pixels, and styles are classes of chart-style.css.
namespace svg {

inline constexpr double line_height = 17;

/// Generous, since the reader's font is not known.
double text_width(std::string_view text);
/// Cut in the middle to fit.
std::string fitted(std::string_view text, double width);

std::string hue(std::size_t number);

class Canvas {
 public:
  enum class Anchor : std::uint8_t { start, middle, end };

  explicit Canvas(double width) : m_width(width) {}

  [[nodiscard]] double width() const { return m_width; }
  [[nodiscard]] const std::string& body() const { return m_body; }

  /// `y` is the middle of the line.
  void text(double x, double y, std::string_view words, std::string_view style = "",
            Anchor anchor = Anchor::start, std::string_view detail = "");
  void rectangle(double x, double y, double width, double height, std::string_view style,
                 std::string_view detail = "", double radius = 0);
  void circle(double x, double y, double radius, std::string_view style, std::string_view detail = "");
  void line(std::span<const std::pair<double, double>> points, std::string_view style);
  void line(double x1, double y1, double x2, double y2, std::string_view style);
  void polygon(std::span<const std::pair<double, double>> points, std::string_view style,
               std::string_view detail);

  /// Of names, and the styles of their keys. It gives the `y` under it.
  double legend(std::span<const std::pair<std::string, std::string>> entries, double y);
  /// The same for running text.
  double paragraph(std::string_view words, std::string_view style, double y);

 private:
  void element(std::string_view tag, const std::string& attributes, std::string_view style,
               std::string_view detail, std::string_view words = "");

  double m_width;
  std::string m_body;
};

/// From values to pixels.
class Scale {
 public:
  /// A linear one starts at zero.
  Scale(ChartAxis axis, double least, double most);

  void spread_over(double from, double to) { m_from = from, m_to = to; }
  [[nodiscard]] double operator()(double value) const;
  /// Round values, at least `spacing` pixels apart, with their labels.
  [[nodiscard]] std::vector<std::pair<double, std::string>> ticks(double spacing) const;

 private:
  [[nodiscard]] std::vector<double> round_multiples(double most_ticks) const;
  [[nodiscard]] std::vector<double> round_powers(double most_ticks) const;

  ChartAxis m_axis;
  double m_least;
  double m_most;
  double m_from = 0;
  double m_to = 1;
};

/// Under a plot that ends at `bottom`, with lines up to `top`. Each of these gives the `y` under what it
/// drew.
double paint_bottom_axis(Canvas& canvas, const Scale& scale, const std::string& title, double top,
                         double bottom);
double paint(Canvas& canvas, const CurveChart& chart, double top);
double paint(Canvas& canvas, const BarChart& chart, double top);
double paint(Canvas& canvas, const FlowChart& chart, double top);

}  // namespace svg
}  // namespace tierline
