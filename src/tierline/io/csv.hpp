#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tierline/io/file.hpp"

namespace tierline {

struct CsvRow {
  std::string place;               ///< "runs.csv:7"
  std::vector<std::string> cells;  ///< one for each column, without the space around it
};

struct CsvTable {
  std::vector<std::string> columns;
  std::vector<CsvRow> rows;
  char separator = ',';
};

/// As spreadsheets save it: with commas, semicolons or tabs, and with quotes where they are needed. The first
/// line names the columns. Empty lines, and those that start with #, are skipped.
CsvTable parse_csv(const Document& document);

/// Empty if there is no such column.
const std::string& cell_of(const CsvTable& table, const CsvRow& row, std::string_view column);

}  // namespace tierline
