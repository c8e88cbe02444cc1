#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tierline/io/cell_values.hpp"
#include "tierline/io/csv.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {

/// In lower case, and without all but letters and digits: "Kernel_Name" and "KernelName" are one column.
std::string column_key(std::string_view name);

/// Streams a table in a tool's output: CSV, Markdown, or columns over a row of dashes. A repeated header is
/// skipped, and so are lines of other output.
class TableReader {
 public:
  using Column = std::optional<std::size_t>;

  /// What ends it before the file does, where another table may follow. An empty line does not, if a
  /// number starts the line after it.
  enum class Ending : std::uint8_t { none, empty_line, next_header };

  /// The next line of `lines` is the header. That and `warnings` must outlive it.
  TableReader(LineReader& lines, std::vector<std::string>& warnings, Ending ending = Ending::none);

  [[nodiscard]] const std::vector<std::string>& header() const { return m_header; }
  /// The first that has one of these keys, with or without a unit in brackets.
  [[nodiscard]] Column find(Markers keys) const;
  /// The same, but throws InputError.
  [[nodiscard]] Column require(Markers keys) const;
  /// What stands in those brackets.
  [[nodiscard]] std::string unit(Column column) const;

  /// A last row that does not reach as far as `needed` gets a warning.
  bool next(Column needed);
  /// Empty for a column or a cell that is missing.
  [[nodiscard]] std::string_view text(Column column) const;
  /// Nothing for a cell that is empty or says that it has no value. A unit after it is dropped. Throws
  /// InputError for any other text.
  std::optional<Billionths> exact(Column column, bool is_count = false);
  std::optional<double> number(Column column);
  std::optional<Count> count(Column column);

  [[nodiscard]] std::string place() const;
  /// How often the header has come again, as it does where the output of runs was joined.
  [[nodiscard]] Count restarts() const { return m_restarts; }

 private:
  enum class Syntax : std::uint8_t { csv, markdown, aligned };

  bool next_line(std::vector<std::string>& cells);
  bool is_at_end();
  bool next_record();

  LineReader* m_lines;
  std::vector<std::string>* m_warnings;
  Ending m_ending;
  Syntax m_syntax = Syntax::csv;
  CsvScanner m_scanner;
  std::vector<std::size_t> m_starts;  ///< of aligned columns
  std::vector<std::string> m_header;
  std::vector<std::string> m_cells;
  TableNumbers m_numbers;
  Count m_restarts = 0;
};

}  // namespace tierline
