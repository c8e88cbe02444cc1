#include "tierline/report/render.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/report/svg.hpp"

namespace tierline {

OutputFormat format_for_file(std::string_view name) {
  const std::string extension = lower_case(std::filesystem::path(name).extension().string());
  if (extension == ".json") return OutputFormat::json;
  if (extension == ".csv") return OutputFormat::csv;
  if (extension == ".html" || extension == ".htm") return OutputFormat::html;
  constexpr std::array unwritten{".svg", ".png", ".jpg", ".pdf", ".xlsx"};
  refuse_if(std::ranges::count(unwritten, extension) > 0,
            fmt::format("a report cannot be written as {}", extension),
            "end the name with .html, .md, .json, .csv or .txt; --plots FOLDER writes the plots as SVG");
  return extension == ".md" ? OutputFormat::markdown : OutputFormat::text;
}

std::string render(const Report& report, OutputFormat format, bool colour) {
  switch (format) {
    case OutputFormat::json: return render_json(report);
    case OutputFormat::csv: return render_csv(report);
    case OutputFormat::markdown: return render_markdown(report);
    case OutputFormat::html: return render_html(report);
    case OutputFormat::text: break;
  }
  return render_text(report, colour);
}

std::map<std::string, std::string> svg_files(const Report& report) {
  std::map<std::string, std::string> files;
  for (const Chart& chart : report.charts) {
    if (!is_blank(chart)) files[chart.name] = svg_file(chart);
  }
  return files;
}

}  // namespace tierline
