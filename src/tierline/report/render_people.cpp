// Text and Markdown: the same cells, laid out in two ways.
#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/overloaded.hpp"
#include "tierline/core/text.hpp"
#include "tierline/report/render.hpp"
#include "tierline/report/text_plot.hpp"

namespace tierline {
namespace {

constexpr std::size_t page_width = 100;
constexpr std::size_t least_wrapped_width = 30;
constexpr std::string_view gap = "  ";

/// In characters, not bytes.
std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text,
                               [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; });
}

/// `text` broken at spaces, for a cursor that stands at column `indent`.
std::string wrapped(std::string_view text, std::size_t indent) {
  const std::size_t room = std::max(page_width - std::min(indent, page_width), least_wrapped_width);
  std::string result;
  std::size_t used = 0;
  for (const std::string_view word : split(text, ' ')) {
    if (used > 0) {
      const bool is_full = used + 1 + width_of(word) > room;
      result += is_full ? "\n" + std::string(indent, ' ') : " ";
      used = is_full ? 0 : used + 1;
    }
    result += word;
    used += width_of(word);
  }
  return result;
}

/// A table as strings. The first line holds the column titles.
struct TextGrid {
  std::vector<std::vector<std::string>> lines;
  std::vector<bool> is_numeric;
};

TextGrid grid_of(const Table& table) {
  TextGrid grid{.lines = {{}}, .is_numeric = std::vector<bool>(table.columns.size())};
  for (const Column& column : table.columns) grid.lines[0].push_back(printable(column.title));
  for (const Row& row : table.rows) {
    auto& line = grid.lines.emplace_back();
    for (const Value& cell : row.cells) {
      // A list of unlike fields reads better flush left.
      if (is_number(cell) && !table.columns[line.size()].title.empty()) grid.is_numeric[line.size()] = true;
      line.push_back(display(cell));
    }
  }
  return grid;
}

std::string bold(const std::string& text, bool colour) {
  return colour ? "\x1B[1m" + text + "\x1B[0m" : text;
}

std::string text_of(const Table& table, bool colour) {
  const TextGrid grid = grid_of(table);
  std::vector<std::size_t> widths(table.columns.size());
  for (const auto& line : grid.lines) {
    for (std::size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], width_of(line[i]));
  }
  std::string text = table.title.empty() ? "" : bold(printable(table.title), colour) + "\n";
  for (const auto& cells : grid.lines) {
    std::string line;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      line += gap;
      const std::string padding(widths[i] - width_of(cells[i]), ' ');
      if (grid.is_numeric[i]) {
        line += padding + cells[i];
      } else {
        line += i + 1 < cells.size() ? cells[i] + padding : wrapped(cells[i], width_of(line));
      }
    }
    line.erase(line.find_last_not_of(' ') + 1);
    if (!line.empty()) text += line + "\n";
  }
  if (!table.note.empty()) text += fmt::format("{}{}\n", gap, wrapped(printable(table.note), gap.size()));
  return text;
}

std::string indented(std::span<const std::string> lines, std::string_view indent) {
  std::string text;
  for (const std::string& line : lines) text += fmt::format("{}{}\n", indent, printable(line));
  return text;
}

std::string text_of(const Prose& prose, bool colour) {
  std::string text = prose.title.empty() ? "" : bold(wrapped(printable(prose.title), 0), colour) + "\n";
  if (prose.style >= Prose::Style::command) return text + indented(prose.sentences, gap);
  for (const std::string& sentence : prose.sentences) {
    const bool is_first = text.empty();
    const std::string_view lead = prose.style == Prose::Style::list ? "  - " : gap;
    const std::string line = wrapped(printable(sentence), is_first ? 0 : lead.size());
    text +=
        (is_first ? bold(line, colour && prose.style == Prose::Style::verdict) : std::string(lead) + line) +
        "\n";
  }
  return text;
}

std::string text_of(const Plot& plot, bool colour) {
  return bold(printable(plot.title), colour) + "\n" + indented(draw(plot), gap);
}

std::string escaped(std::string_view text) {
  constexpr std::string_view special = "\\`*_[]<>|&~$";
  std::string result;
  for (const char letter : printable(text)) {
    if (special.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

std::string heading(const std::string& title) {
  return title.empty() ? "" : fmt::format("## {}\n\n", escaped(title));
}

std::string markdown_of(const Table& table) {
  const TextGrid grid = grid_of(table);
  std::string text = heading(table.title);
  for (const auto& cells : grid.lines) {
    for (const std::string& cell : cells) text += fmt::format("| {} ", escaped(cell));
    text += "|\n";
    if (&cells != grid.lines.data()) continue;
    for (const bool is_numeric : grid.is_numeric) text += is_numeric ? "| ---: " : "| --- ";
    text += "|\n";
  }
  return table.note.empty() ? text : fmt::format("{}\n{}\n", text, escaped(table.note));
}

std::string markdown_of(const Prose& prose) {
  std::string text = heading(prose.title);
  // Indented, so that no run of backticks in it can end the block.
  if (prose.style >= Prose::Style::command) return text + indented(prose.sentences, "    ");
  for (const std::string& sentence : prose.sentences) {
    if (prose.style == Prose::Style::title) {
      text += fmt::format("# {}\n", escaped(sentence));
    } else if (prose.style == Prose::Style::verdict && text.empty()) {
      text += fmt::format("**{}**\n{}", escaped(sentence), prose.sentences.size() > 1 ? "\n" : "");
    } else {
      text += fmt::format("- {}\n", escaped(sentence));
    }
  }
  return text;
}

std::string markdown_of(const Plot& plot) { return heading(plot.title) + indented(draw(plot), "    "); }

/// Renders each section that people see and that has something in it, with an empty line between.
template <class Render>
std::string join_sections(const Report& report, const Render& render) {
  std::string text;
  for (const auto& section : report.sections) {
    const std::string part =
        std::visit(Overloaded{
                       [&](const Prose& prose) { return prose.sentences.empty() ? "" : render(prose); },
                       [&](const Plot& plot) { return plot.series.empty() ? "" : render(plot); },
                       [&](const Table& table) {
                         const auto view = view_for(table, Audience::people);
                         return view && !view->rows.empty() ? render(*view) : "";
                       },
                   },
                   section);
    if (!text.empty() && !part.empty()) text += '\n';
    text += part;
  }
  return text;
}

}  // namespace

std::string render_text(const Report& report, bool colour) {
  return join_sections(report, [&](const auto& section) { return text_of(section, colour); });
}

std::string render_markdown(const Report& report) {
  Report whole = report;
  whole.sections.emplace_back(Prose{.title = "Warnings", .sentences = report.warnings});
  return join_sections(whole, [](const auto& section) { return markdown_of(section); });
}

}  // namespace tierline
