// A page that needs no other file.
#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/overloaded.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/sha256.hpp"
#include "tierline/report/glossary.hpp"
#include "tierline/report/markup.hpp"
#include "tierline/report/render.hpp"
#include "tierline/report/svg.hpp"
#include "tierline/report/web_files.hpp"

namespace tierline {
namespace {

bool is_for_people(Audience audience) { return audience != Audience::programs; }

/// `path` is that of the same figure in JSON, if it has one.
std::string html_cell(const Value& value, const std::string& path, bool is_numeric) {
  constexpr std::size_t longest_unbroken = 32;
  if (const auto* bar = std::get_if<Bar>(&value))
    return fmt::format(R"(<td><span class="bar"><span style="width:{:.1f}%"></span></span></td>)",
                       100 * std::clamp(bar->share, 0.0, 1.0));
  const std::string text = display(value);
  std::string attributes = is_numeric ? R"( class="number")" : "";
  if (!is_numeric && text.size() > longest_unbroken) attributes = R"( class="long")";
  if (const auto number = number_of(value)) {
    attributes += fmt::format(R"( data-value="{}")", *number);
    if (!path.empty()) attributes += fmt::format(R"( data-path="{}")", markup_text(path));
  }
  if (const auto* label = std::get_if<Label>(&value);
      label != nullptr && label->id.size() > label->text.size() + 8)
    attributes += fmt::format(R"( data-tip="{}")", markup_text(label->id.substr(0, 600)));
  return fmt::format("<td{}>{}</td>", attributes, markup_text(text));
}

class HtmlWriter {
 public:
  std::string body_of(const Report& report) && {
    bool has_verdict = false;
    for (const auto& section : report.sections) {
      const auto* prose = std::get_if<Prose>(&section);
      if (prose != nullptr && prose->style == Prose::Style::verdict && !std::exchange(has_verdict, true)) {
        add_head(*prose, report);
      } else {
        std::visit(Overloaded{[&](const Prose& each) { add(each); }, [&](const Table& each) { add(each); },
                              [](const Plot&) {}},
                   section);
      }
    }
    if (!has_verdict) add_head({}, report);
    return m_html + m_glossary.section();
  }

 private:
  void add_head(const Prose& verdict, const Report& report) {
    for (const std::string& sentence : verdict.sentences)
      m_html += fmt::format("<{0}>{1}</{0}>\n", &sentence == verdict.sentences.data() ? "h1" : "p",
                            running_text(sentence));
    if (!report.warnings.empty()) {
      m_html += "<div class=\"warnings\">\n";
      add(Prose{.title = "Warnings", .sentences = report.warnings});
      m_html += "</div>\n";
    }
    m_html += "<div class=\"charts\">\n";
    for (const Chart& chart : report.charts) {
      if (is_blank(chart)) continue;
      m_html += fmt::format("<figure id=\"{}\">\n", markup_text(chart.name));
      add_heading(chart.title);
      m_html += svg_element(chart, 560, "wide") + svg_element(chart, 350, "narrow");
      add_note(chart.note);
      m_html += "</figure>\n";
    }
    m_html += "</div>\n";
  }

  /// Sentences put tierline's own commands in backticks.
  std::string running_text(std::string_view text) {
    std::string html;
    for (std::size_t open = text.find("`tierline"); open != std::string_view::npos;
         open = text.find("`tierline")) {
      const std::size_t close = text.find('`', open + 1);
      if (close == std::string_view::npos) break;
      html += fmt::format("{}<code>{}</code>", with_whole_flags(text.substr(0, open)),
                          markup_text(text.substr(open + 1, close - open - 1)));
      text.remove_prefix(close + 1);
    }
    return html + with_whole_flags(text);
  }

  /// A browser would break the line after a flag's hyphens.
  std::string with_whole_flags(std::string_view text) {
    std::string html;
    for (std::size_t space = text.find(" --"); space != std::string_view::npos; space = text.find(" --")) {
      const std::size_t end = std::min(text.find(' ', space + 1), text.size());
      html += fmt::format(R"({} <span class="flag">{}</span>)", m_glossary.linked(text.substr(0, space)),
                          markup_text(text.substr(space + 1, end - space - 1)));
      text.remove_prefix(end);
    }
    return html + m_glossary.linked(text);
  }

  void add_heading(const std::string& title) {
    if (!title.empty()) m_html += fmt::format("<h2>{}</h2>\n", m_glossary.linked(title));
  }

  void add_note(const std::string& note) {
    if (!note.empty()) m_html += fmt::format("<p class=\"note\">{}</p>\n", running_text(note));
  }

  void add(const Prose& prose) {
    using enum Prose::Style;
    if (prose.sentences.empty()) return;
    add_heading(prose.title);
    if (prose.style == list) m_html += "<ul>\n";
    for (const std::string& sentence : prose.sentences) {
      if (prose.style == title) m_html += fmt::format("<p class=\"subject\">{}</p>\n", markup_text(sentence));
      if (prose.style == verdict) m_html += fmt::format("<p>{}</p>\n", running_text(sentence));
      if (prose.style == list) m_html += fmt::format("<li>{}</li>\n", running_text(sentence));
      if (prose.style >= command) m_html += fmt::format("<pre>{}</pre>\n", markup_text(sentence));
    }
    if (prose.style == list) m_html += "</ul>\n";
  }

  void add(const Table& table) {
    const auto view = view_for(table, Audience::people);
    if (!view || view->rows.empty()) return;
    add_heading(table.title);
    std::vector<bool> is_numeric;
    std::string head;
    for (std::size_t i = 0; i < table.columns.size(); ++i) {
      const Column& column = table.columns[i];
      is_numeric.push_back(!column.title.empty() && std::ranges::any_of(table.rows, [&](const Row& row) {
        return i < row.cells.size() && is_number(row.cells[i]);
      }));
      const bool sorts = !column.title.empty() && view->rows.size() > 2;
      if (is_for_people(column.audience))
        head += fmt::format(
            "<th{}>{}</th>", is_numeric[i] ? R"( class="number")" : "",
            sorts ? "<button>" + markup_text(column.title) + "</button>" : markup_text(column.title));
    }
    const bool has_head =
        std::ranges::any_of(view->columns, [](const Column& column) { return !column.title.empty(); });
    m_html += fmt::format("<div class=\"scroll\"><table>{}<tbody>\n",
                          has_head ? "<thead><tr>" + head + "</tr></thead>" : "");
    std::size_t index = 0;
    for (const Row& row : table.rows) {
      if (is_for_people(row.audience)) add_row(table, row, index, is_numeric);
      index += row.audience == Audience::people ? 0 : 1;
    }
    m_html += "</tbody></table></div>\n";
    add_note(table.note);
  }

  void add_row(const Table& table, const Row& row, std::size_t index, const std::vector<bool>& is_numeric) {
    m_html += "<tr>";
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      const Column& column = table.columns[i];
      const bool is_shared = table.audience == Audience::all && row.audience == Audience::all &&
                             column.audience == Audience::all;
      const std::string path = table.nesting == Nesting::list
                                   ? fmt::format("{}.{}.{}", table.path, index, column.key)
                                   : path_of(table, row, column);
      if (is_for_people(column.audience))
        m_html += html_cell(row.cells[i], is_shared ? path : "", is_numeric[i]);
    }
    m_html += "</tr>\n";
  }

  std::string m_html;
  Glossary m_glossary;
};

}  // namespace

std::string html_body(const Report& report) { return HtmlWriter().body_of(report); }

// The policy lets no script run but its own, and a report reach nothing.
std::string html_page(std::string_view title, std::string_view body, bool is_served) {
  const std::string script =
      fmt::format("\n{}{}", web_file("page-script"), is_served ? web_file("ui-script") : "");
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{}'{}">
<link rel="icon" href="data:,">
<title>{}</title>
<style>
{}{}</style>
</head>
<body>
{}<div id="tip" hidden></div>
<script>{}</script>
</body>
</html>
)",
                     sha256_base64(script), is_served ? "; connect-src 'self'" : "", markup_text(title),
                     web_file("chart-style"), web_file("page-style"), body, script);
}

std::string render_html(const Report& report) {
  std::string title = "tierline " + report.command;
  if (const auto* first = report.sections.empty() ? nullptr : std::get_if<Prose>(report.sections.data());
      first != nullptr && !first->sentences.empty())
    title += ": " + first->sentences.front();
  return html_page(title, html_body(report), false);
}

}  // namespace tierline
