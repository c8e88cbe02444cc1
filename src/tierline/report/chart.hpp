#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tierline/report/value.hpp"

/// Pictures, for HTML and SVG. Programs get their figures from tables.
namespace tierline {

struct ChartAxis {
  std::string title;
  Value unit = Amount{};  ///< any value of the type that its ticks are shown as
  bool is_logarithmic = false;
};

struct CurveChart {
  struct Point {
    double x = 0;
    double y = 0;
    std::string label;   ///< shown beside it, if there is room; earlier points go first
    std::string detail;  ///< shown on hovering
  };
  struct Series {
    enum class Style : std::uint8_t { line, dots, rings, faint_dots, tie };

    std::string name;  ///< empty for one that is not in the legend
    Style style = Style::line;
    std::vector<Point> points;
  };

  ChartAxis x;
  ChartAxis y;
  std::vector<Series> series;
};

/// Rows of pieces along one axis: stacks, timelines and maps.
struct BarChart {
  struct Piece {
    double start = 0;
    double length = 0;
    std::size_t kind = 0;
    std::string detail;
  };
  struct Lane {
    std::string label;
    std::vector<Piece> pieces;
    std::string total;
  };

  ChartAxis axis;
  std::vector<std::string> kinds;
  std::vector<Lane> lanes;
  std::optional<std::pair<double, std::string>> mark;
};

/// Adds a piece after the last, unless it is empty.
void stack(BarChart::Lane& lane, std::size_t kind, double length, std::string detail);

/// The arithmetic units, the memories under them, and what lies off the device.
struct FlowChart {
  struct Level {
    std::string name;
    std::string facts;
    Traffic bytes;  ///< across its inner boundary
    std::string flow;
    std::string time;
    double share = 0;  ///< of the floor
    bool is_limit = false;
    bool is_chained = true;  ///< to the level above
    std::string detail;
  };

  std::vector<Level> levels;
};

struct Chart {
  std::string name;  ///< of its file
  std::string title;
  std::variant<CurveChart, BarChart, FlowChart> picture;
  std::string note;
};

/// Whether it has nothing to draw.
bool is_blank(const Chart& chart);

}  // namespace tierline
