#include "tierline/io/csv.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"

namespace tierline {

std::string CsvScanner::place() const { return fmt::format("{}:{}", m_name, m_first_line); }

bool CsvScanner::take(char letter) {
  if (!m_rest.starts_with(letter)) return false;
  m_rest.remove_prefix(1);
  return true;
}

std::string_view CsvScanner::take_line(char or_until) {
  const auto is_end = [&](char letter) { return letter == or_until || letter == '\n' || letter == '\r'; };
  const std::string_view text(m_rest.begin(), std::ranges::find_if(m_rest, is_end));
  m_rest.remove_prefix(text.size());
  return text;
}

bool CsvScanner::fetch_line() {
  const auto line = m_lines == nullptr ? std::nullopt : m_lines->next();
  if (!line) return false;
  m_rest = *line;
  m_line = m_lines->line();
  return true;
}

/// After the opening quote. Two quotes stand for one.
void CsvScanner::read_quoted(std::string& text) {
  while (true) {
    const std::string_view part = m_rest.substr(0, m_rest.find('"'));
    text += part;
    m_line += std::ranges::count(part, '\n');
    m_rest.remove_prefix(part.size());
    if (take('"')) {
      if (!take('"')) return;
      text += '"';
    } else if (fetch_line()) {
      text += '\n';
      if (std::ssize(text) <= limits::line_bytes) continue;
      throw InputError(
          fmt::format("{}: a quote is open for over the limit of {} MiB", place(), limits::line_bytes >> 20U),
          "close it");
    } else {
      throw InputError(place() + ": a quote is never closed",
                       "close it; if this is the last row, the file may be truncated");
    }
  }
}

std::string CsvScanner::cell() {
  while (take(' ')) {
  }
  if (!take('"')) return std::string(trimmed(take_line(separator())));
  std::string text;
  read_quoted(text);
  return std::string(trimmed(text.append(take_line(separator()))));
}

/// In a stream, a row that starts with a spreadsheet's #N/A is kept: nobody would see it go missing.
bool CsvScanner::is_comment(std::string_view line) const {
  const bool is_row = m_lines != nullptr && m_separator && line.find(*m_separator) != std::string_view::npos;
  return line.starts_with(is_row ? "# " : "#");
}

/// Up to the end of its last line. Leaves `cells` empty for a line that holds none.
void CsvScanner::read_record(std::vector<std::string>& cells) {
  const std::string_view start = m_rest;
  const std::string_view text = take_line();
  if (trimmed(text).empty() || is_comment(text)) return;
  if (!m_separator) {
    // Excel's way to name the separator.
    if (text.starts_with("sep=") && text.size() == 5) {
      m_separator = m_stated_separator = text.back();
      return;
    }
    m_separator = std::ranges::max(std::array{',', ';', '\t'}, {},
                                   [&](char each) { return std::ranges::count(text, each); });
  }
  m_rest = start;
  Count bytes = 0;
  do {
    bytes += std::ssize(cells.emplace_back(cell()));
    if (m_lines != nullptr && (std::ssize(cells) > limits::columns || bytes > limits::line_bytes)) {
      throw InputError(fmt::format("{}: the row is over the limit of {} cells or {} MiB", place(),
                                   display(limits::columns), limits::line_bytes >> 20U),
                       "check that it is the right file");
    }
  } while (take(separator()));
}

bool CsvScanner::next(std::vector<std::string>& cells) {
  while (!m_rest.empty() || fetch_line()) {
    cells.clear();
    m_first_line = m_line++;
    read_record(cells);
    take('\r');
    take('\n');
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    if (!cells.empty()) return true;
  }
  return false;
}

bool CsvScanner::next_row(std::vector<std::string>& cells, std::size_t columns) {
  if (!next(cells)) return false;
  if (cells.size() > columns) {
    throw InputError(
        fmt::format("{}: {} under {}", place(), count_of(std::ssize(cells), "cell"),
                    count_of(static_cast<Count>(columns), "column")),
        "name all the columns in the first line, and put quotes around a cell that holds the separator");
  }
  cells.resize(columns);
  return true;
}

CsvRow CsvScanner::find_header(const std::function<int(const std::vector<std::string>&)>& count_known,
                               int wanted) {
  constexpr std::size_t wide_enough = 3;
  CsvRow header;
  std::pair<int, std::size_t> best{-1, 0};
  std::vector<std::string> cells;
  for (int titles = 0; titles <= limits::titles && next(cells); ++titles) {
    const std::pair likeness{count_known(cells), std::min(cells.size(), wide_enough)};
    if (likeness > best) header = {place(), cells};
    best = std::max(best, likeness);
    if (likeness.first >= wanted) break;
    m_separator = m_stated_separator;  // a title says nothing about the table under it
  }
  return header;
}

CsvTable parse_csv(const Document& document, std::string_view known_column) {
  const auto count_known = [&](const std::vector<std::string>& cells) {
    return std::ranges::any_of(cells,
                               [&](std::string_view cell) { return lower_case(cell) == known_column; });
  };
  const bool is_known =
      !known_column.empty() && count_known(CsvScanner(document).find_header(count_known, 1).cells);
  CsvScanner scanner(document);
  CsvTable table{document.name, scanner.find_header(count_known, is_known ? 1 : 0).cells};
  refuse_if(table.columns.empty(), document.name + " is empty", "name the columns in its first line");
  for (std::vector<std::string> cells; scanner.next_row(cells, table.columns.size());)
    table.rows.push_back({scanner.place(), cells, scanner.line()});
  table.separator = scanner.separator();
  return table;
}

const std::string& cell_of(const CsvTable& table, const CsvRow& row, std::string_view column) {
  static const std::string none;
  const auto found = std::ranges::find(table.columns, column);
  return found == table.columns.end() ? none : row.cells[found - table.columns.begin()];
}

}  // namespace tierline
