#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/io/document.hpp"
#include "tierline/io/lines.hpp"

namespace tierline {

struct CsvRow {
  std::string place;               ///< "runs.csv:7"
  std::vector<std::string> cells;  ///< one for each column, without the space around it
  Count line = 0;
};

struct CsvTable {
  std::string name;  ///< of its file
  std::vector<std::string> columns;
  std::vector<CsvRow> rows;
  char separator = ',';
};

/// As spreadsheets save it: with commas, semicolons or tabs, and with quotes where they are needed. The first
/// line with `known_column`, in any case, names the columns; failing that, the first of all. Empty lines, and
/// those that start with #, are skipped.
CsvTable parse_csv(const Document& document, std::string_view known_column = {});

/// Empty if there is no such column.
const std::string& cell_of(const CsvTable& table, const CsvRow& row, std::string_view column);

/// Takes CSV apart, a record at a time. Its source must outlive it.
class CsvScanner {
 public:
  explicit CsvScanner(const Document& document) : m_name(document.name), m_rest(document.text) {}
  /// For a file of any size. A record is held to limits::line_bytes and limits::columns.
  explicit CsvScanner(LineReader& lines) : m_name(lines.name()), m_lines(&lines) {}

  /// The next record that is not empty, less the empty cells at its end; false if there is none.
  bool next(std::vector<std::string>& cells);
  /// The same for a row under `columns` names: a short one is filled up, and a long one refused.
  bool next_row(std::vector<std::string>& cells, std::size_t columns);

  /// Passes over titles, to the first record in which `count_known` finds `wanted` names. Failing that, it
  /// gives the one that is most like a header, for an error to list.
  CsvRow find_header(const std::function<int(const std::vector<std::string>&)>& count_known, int wanted);
  [[nodiscard]] char separator() const { return m_separator.value_or(','); }

  /// Where the last record started.
  [[nodiscard]] Count line() const { return m_first_line; }
  [[nodiscard]] std::string place() const;

 private:
  bool take(char letter);
  std::string_view take_line(char or_until = '\n');
  bool fetch_line();
  void read_quoted(std::string& text);
  std::string cell();
  [[nodiscard]] bool is_comment(std::string_view line) const;
  void read_record(std::vector<std::string>& cells);

  std::string_view m_name;
  std::string_view m_rest;
  LineReader* m_lines = nullptr;
  Count m_line = 1;
  Count m_first_line = 1;
  std::optional<char> m_separator;
  std::optional<char> m_stated_separator;
};

}  // namespace tierline
