#include "tierline/report/svg.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/report/markup.hpp"
#include "tierline/report/web_files.hpp"

namespace tierline {
namespace svg {
namespace {

std::string points_attribute(std::span<const std::pair<double, double>> points) {
  std::string text;
  for (const auto& [x, y] : points) text += fmt::format("{:.1f},{:.1f} ", x, y);
  return fmt::format(R"(points="{}")", trimmed(text));
}

}  // namespace

double text_width(std::string_view text) {
  double width = 0;
  for (const unsigned char letter : text) {
    if (letter >= 0x80) {
      width += letter >= 0xC0 ? 12 : 0;
    } else if (std::string_view(" ,.:;()/-ijlftrI").find(static_cast<char>(letter)) !=
               std::string_view::npos) {
      width += 4.3;
    } else {
      width +=
          letter == 'm' || letter == 'w' || letter == 'M' || letter == 'W' || letter == '%' || letter == '+'
              ? 11
              : 7.7;
    }
  }
  return width;
}

std::string fitted(std::string_view text, double width) {
  if (text.empty() || text_width(text) <= width) return std::string(text);
  std::string_view head = text.substr(0, std::min<std::size_t>(text.size() * 2 / 3, 100));
  std::string_view tail = text.substr(text.size() - std::min<std::size_t>(text.size() / 3, 50));
  const auto is_within_letter = [&](const char* place) {
    return place != text.end() && (static_cast<unsigned char>(*place) & 0xC0U) == 0x80;
  };
  while (!head.empty() &&
         (text_width(head) + text_width(tail) + 12 > width || is_within_letter(head.end()))) {
    head.remove_suffix(1);
    if (2 * tail.size() > head.size()) tail.remove_prefix(1);
  }
  while (is_within_letter(tail.begin())) tail.remove_prefix(1);
  return fmt::format("{}\u2026{}", head, tail);
}

std::string hue(std::size_t number) { return fmt::format("s{}", number % 8); }

void Canvas::element(std::string_view tag, const std::string& attributes, std::string_view style,
                     std::string_view detail, std::string_view words) {
  std::string title;
  for (const std::string_view line : split(detail, '\n'))
    title += (title.empty() ? "" : "\n") + markup_text(line);
  m_body += fmt::format(R"(<{0} {1}{2}>{3}{4}</{0}>)", tag, attributes,
                        style.empty() ? "" : fmt::format(R"( class="{}")", style), markup_text(words),
                        title.empty() ? "" : "<title>" + title + "</title>");
}

void Canvas::text(double x, double y, std::string_view words, std::string_view style, Anchor anchor,
                  std::string_view detail) {
  constexpr std::array anchors{"", R"( text-anchor="middle")", R"( text-anchor="end")"};
  if (!words.empty())
    element("text",
            fmt::format(R"(x="{:.1f}" y="{:.1f}"{})", x, y + 4, anchors[static_cast<std::size_t>(anchor)]),
            style, detail, words);
}

void Canvas::rectangle(double x, double y, double width, double height, std::string_view style,
                       std::string_view detail, double radius) {
  element("rect",
          fmt::format(R"(x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"{})", x, y, width, height,
                      radius > 0 ? fmt::format(R"( rx="{}")", radius) : ""),
          style, detail);
}

void Canvas::circle(double x, double y, double radius, std::string_view style, std::string_view detail) {
  element("circle", fmt::format(R"(cx="{:.1f}" cy="{:.1f}" r="{}")", x, y, radius), style, detail);
}

void Canvas::line(std::span<const std::pair<double, double>> points, std::string_view style) {
  element("polyline", points_attribute(points), style, "");
}

void Canvas::line(double x1, double y1, double x2, double y2, std::string_view style) {
  line(std::array{std::pair(x1, y1), std::pair(x2, y2)}, style);
}

void Canvas::polygon(std::span<const std::pair<double, double>> points, std::string_view style,
                     std::string_view detail) {
  element("polygon", points_attribute(points), style, detail);
}

double Canvas::legend(std::span<const std::pair<std::string, std::string>> entries, double y) {
  constexpr double key_width = 17;
  double x = 0;
  for (const auto& [whole, style] : entries) {
    const std::string name = fitted(whole, m_width - key_width);
    if (x > 0 && x + key_width + text_width(name) > m_width) {
      x = 0;
      y += line_height;
    }
    const double middle = y + (line_height / 2);
    if (style.starts_with("line")) {
      line(x, middle, x + 13, middle, style);
    } else {
      circle(x + 7, middle, 4.5, style);
    }
    text(x + key_width, middle, name, "quiet");
    x += key_width + text_width(name) + 10;
  }
  return entries.empty() ? y : y + line_height + 4;
}

double Canvas::paragraph(std::string_view words, std::string_view style, double y) {
  std::string row;
  const auto end_row = [&] {
    text(0, y + (line_height / 2), row, style);
    y += row.empty() ? 0 : line_height;
    row.clear();
  };
  for (const std::string_view word : split(words, ' ')) {
    if (1.1 * (text_width(row) + text_width(word)) > m_width) end_row();
    row.append(row.empty() ? "" : " ").append(word);
  }
  end_row();
  return y;
}

}  // namespace svg

namespace {

double paint_picture(svg::Canvas& canvas, const Chart& chart, double top) {
  return std::visit([&](const auto& picture) { return svg::paint(canvas, picture, top); }, chart.picture);
}

}  // namespace

std::string svg_element(const Chart& chart, double width, std::string_view css_class) {
  svg::Canvas canvas(width);
  const double height = paint_picture(canvas, chart, 2);
  return fmt::format(R"(<svg class="{}" viewBox="0 0 {} {:.0f}" role="img" aria-label="{}">{}</svg>)",
                     css_class, width, height + 2, markup_text(chart.title), canvas.body());
}

std::string svg_file(const Chart& chart) {
  constexpr double margin = 12;
  svg::Canvas canvas(640);
  const double height = canvas.paragraph(
      chart.note, "quiet", paint_picture(canvas, chart, canvas.paragraph(chart.title, "strong", 0) + 8) + 4);
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="-{0} -{0} {1} {2:.0f}" width="{1}" height="{2:.0f}" role="img" aria-label="{3}"><style>{4}</style>{5}</svg>)"
      "\n",
      margin, canvas.width() + (2 * margin), height + (2 * margin), markup_text(chart.title),
      web_file("chart-style"), canvas.body());
}

}  // namespace tierline
