#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tierline/report/chart.hpp"

namespace tierline {

/// People read text, Markdown and HTML; programs read JSON and CSV.
enum class Audience : std::uint8_t { all, people, programs };

struct Column {
  std::string key;
  std::string title;
  Audience audience = Audience::all;
};

struct Row {
  std::string key;
  std::vector<Value> cells;
  Audience audience = Audience::all;
};

/// Where a table's cells go in JSON. An empty part of a path is skipped.
enum class Nesting : std::uint8_t {
  list,       ///< path[index].column
  by_row,     ///< path.row.column
  by_column,  ///< path.column.row
};

struct Table {
  std::string path;
  std::string title;
  Nesting nesting = Nesting::list;
  std::vector<Column> columns;
  std::vector<Row> rows;
  std::string note;
  Audience audience = Audience::all;
};

/// A table of named values, to be filled with add_field().
Table field_table(std::string path, std::string title, Audience audience = Audience::all);
void add_field(Table& table, std::string key, std::string label, Value value,
               Audience audience = Audience::all);

/// Such a table that only programs get.
Table program_fields(std::string path, std::initializer_list<std::pair<const char*, Value>> fields = {});

struct Prose {
  enum class Style : std::uint8_t {
    title,
    verdict,  ///< the first sentence is the answer, and the only one that programs get
    list,
    command,  ///< one line to paste, which is never wrapped
    script,   ///< several, which programs get as a list
  };

  std::string path;  ///< empty if programs do not get it
  std::string title;
  Style style = Style::list;
  std::vector<std::string> sentences;
};

Prose title_line(std::string text);
/// Programs get the first sentence as "verdict".
Prose verdict_lines(std::vector<std::string> sentences = {});

/// Curves on two logarithmic axes, for text and Markdown: programs get their points from a table.
struct Plot {
  struct Point {
    Value x;
    Value y;  ///< both above zero
  };
  struct Series {
    std::string name;
    std::vector<Point> points;  ///< from left to right
  };

  std::string title;
  std::vector<Series> series;
};

/// A list for programs that can be too long to hold as a Table. Each row is made as it is written. It is all
/// that CSV shows of its report.
struct Listing {
  std::string path;  ///< at the top level, as are its keys
  std::vector<std::string> keys;
  std::size_t size = 0;
  std::function<void(std::size_t row, std::vector<Value>& cells)> fill;
};

/// What a command has to say, in the order in which to say it.
struct Report {
  std::string command;
  std::vector<std::variant<Prose, Table, Plot>> sections;
  std::vector<std::string> warnings;
  std::optional<Listing> listing;
  std::vector<Chart> charts;  ///< which a page shows under the verdict
};

/// The part of `table` that `audience` sees; nothing if it sees none.
std::optional<Table> view_for(const Table& table, Audience audience);

/// "path.key", or either alone if the other is empty.
std::string path_under(std::string_view path, std::string_view key);

/// The dotted path of a cell, in a table that is not a list.
std::string path_of(const Table& table, const Row& row, const Column& column);

}  // namespace tierline
