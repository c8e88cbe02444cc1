#include "tierline/io/csv.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

/// Takes a document apart, a record at a time.
struct CsvScanner {
  const Document& document;
  std::string_view rest = document.text;
  Count line = 1;
  std::optional<char> separator;

  [[nodiscard]] std::string_view this_line() const { return rest.substr(0, rest.find_first_of("\r\n")); }

  bool take(std::string_view start) {
    if (!rest.starts_with(start)) return false;
    rest.remove_prefix(start.size());
    return true;
  }

  void finish_line() {
    rest.remove_prefix(this_line().size());
    take("\r");
    take("\n");
    ++line;
  }

  /// After the opening quote. Two quotes stand for one.
  std::string quoted_text(const std::string& place) {
    std::string text;
    while (true) {
      const std::size_t end = rest.find('"');
      refuse_if(end == std::string_view::npos, place + ": a quote is never closed",
                "close it; if this is the last row, the file may be truncated");
      text += rest.substr(0, end);
      line += std::ranges::count(rest.substr(0, end), '\n');
      rest.remove_prefix(end + 1);
      if (!take("\"")) return text;
      text += '"';
    }
  }

  std::string cell(char between, const std::string& place) {
    while (take(" ")) {
    }
    std::string text = take("\"") ? quoted_text(place) : "";
    const std::string_view plain = this_line().substr(0, this_line().find(between));
    rest.remove_prefix(plain.size());
    return std::string(trimmed(text.append(plain)));
  }

  /// Nothing for a line that holds no cells.
  std::optional<CsvRow> record() {
    const std::string_view text = this_line();
    // Excel's way to name the separator.
    const bool is_hint = !separator && text.starts_with("sep=") && text.size() == 5;
    if (is_hint) separator = text.back();
    CsvRow row{fmt::format("{}:{}", document.name, line)};
    if (!is_hint && !trimmed(text).empty() && !text.starts_with('#')) {
      const char between = separator.value_or(std::ranges::max(
          std::array{',', ';', '\t'}, {}, [&](char each) { return std::ranges::count(text, each); }));
      separator = between;
      row.cells.push_back(cell(between, row.place));
      while (take({&between, 1})) row.cells.push_back(cell(between, row.place));
    }
    finish_line();
    return std::ranges::all_of(row.cells, &std::string::empty) ? std::nullopt : std::optional(row);
  }
};

}  // namespace

CsvTable parse_csv(const Document& document) {
  CsvTable table;
  CsvScanner scanner{document};
  while (!scanner.rest.empty()) {
    auto row = scanner.record();
    if (!row) continue;
    auto& cells = row->cells;
    while (cells.size() > table.columns.size() && cells.back().empty()) cells.pop_back();
    if (table.columns.empty()) {
      table.columns = cells;
      continue;
    }
    refuse_if(
        cells.size() > table.columns.size(),
        fmt::format("{}: {} under {}", row->place, count_of(std::ssize(cells), "cell"),
                    count_of(std::ssize(table.columns), "column")),
        "name all the columns in the first line, and put quotes around a cell that holds the separator");
    cells.resize(table.columns.size());
    table.rows.push_back(*std::move(row));
  }
  refuse_if(table.columns.empty(), document.name + " is empty", "name the columns in its first line");
  table.separator = scanner.separator.value_or(',');
  return table;
}

const std::string& cell_of(const CsvTable& table, const CsvRow& row, std::string_view column) {
  static const std::string none;
  const auto found = std::ranges::find(table.columns, column);
  return found == table.columns.end() ? none : row.cells[found - table.columns.begin()];
}

}  // namespace tierline
