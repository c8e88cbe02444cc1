#include "tierline/report/report.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tierline/core/overloaded.hpp"
#include "tierline/core/text.hpp"

namespace tierline {

Table field_table(std::string path, std::string title, Audience audience) {
  return {.path = std::move(path),
          .title = std::move(title),
          .nesting = Nesting::by_row,
          .columns = {{.audience = Audience::people}, {}},
          .audience = audience};
}

void add_field(Table& table, std::string key, std::string label, Value value, Audience audience) {
  table.rows.push_back({std::move(key), {std::move(label), std::move(value)}, audience});
}

Table program_fields(std::string path, std::initializer_list<std::pair<const char*, Value>> fields) {
  Table table = field_table(std::move(path), "", Audience::programs);
  for (const auto& [key, value] : fields) add_field(table, key, "", value);
  return table;
}

Prose title_line(std::string text) { return {.style = Prose::Style::title, .sentences = {std::move(text)}}; }

Prose verdict_lines(std::vector<std::string> sentences) {
  return {.path = "verdict", .style = Prose::Style::verdict, .sentences = std::move(sentences)};
}

std::optional<Table> view_for(const Table& table, Audience audience) {
  const auto is_hidden = [&](const auto& part) {
    return part.audience != Audience::all && part.audience != audience;
  };
  if (is_hidden(table)) return std::nullopt;
  Table view = table;
  std::erase_if(view.rows, is_hidden);
  for (auto column = std::ssize(view.columns); column-- > 0;) {
    if (!is_hidden(view.columns[column])) continue;
    view.columns.erase(view.columns.begin() + column);
    for (Row& row : view.rows) row.cells.erase(row.cells.begin() + column);
  }
  return view;
}

std::string path_under(std::string_view path, std::string_view key) {
  return std::string(path).append(path.empty() || key.empty() ? "" : ".").append(key);
}

std::string path_of(const Table& table, const Row& row, const Column& column) {
  const bool by_row = table.nesting == Nesting::by_row;
  return path_under(path_under(table.path, by_row ? row.key : column.key), by_row ? column.key : row.key);
}

std::string display(const Value& value) {
  constexpr double bar_width = 10;
  return std::visit(
      Overloaded{
          [](Blank) { return std::string(); },
          [](Unknown) { return std::string("-"); },
          [](bool yes) { return std::string(yes ? "yes" : "no"); },
          [](const std::string& text) { return printable(text); },
          [](const Label& label) { return printable(label.text); },
          [](Bar bar) { return std::string(std::lround(std::clamp(bar.share, 0.0, 1.0) * bar_width), '#'); },
          [](auto number) { return display(number); },
      },
      value);
}

std::optional<double> number_of(const Value& value) {
  return std::visit(
      []<class T>(const T& held) -> std::optional<double> {
        if constexpr (std::is_same_v<T, Count>) return static_cast<double>(held);
        if constexpr (requires { held.value; }) return static_cast<double>(held.value);
        return std::nullopt;
      },
      value);
}

Value with_number(Value unit, double number) {
  const Count whole = std::llround(std::clamp(number, -0x1p62, 0x1p62));
  std::visit(
      [&]<class T>(T& held) {
        if constexpr (std::is_same_v<T, Count> || std::is_same_v<T, Bytes>) {
          held = T{whole};
        } else if constexpr (requires { held.value; }) {
          held.value = number;
        }
      },
      unit);
  return unit;
}

}  // namespace tierline
