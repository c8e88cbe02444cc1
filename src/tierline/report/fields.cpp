#include "tierline/report/fields.hpp"

#include <fmt/core.h>

#include "tierline/report/render.hpp"

namespace tierline {
namespace {

void add_fields(std::vector<Field>& fields, const Prose& prose) {
  if (prose.path.empty()) return;
  if (prose.style != Prose::Style::list && prose.style != Prose::Style::script) {
    fields.push_back({prose.path, prose.sentences.front()});
    return;
  }
  fields.push_back({prose.path, Blank{}});
  for (std::size_t i = 0; i < prose.sentences.size(); ++i) {
    fields.push_back({fmt::format("{}.{}", prose.path, i), prose.sentences[i]});
  }
}

void add_fields(std::vector<Field>& fields, const Table& whole) {
  const auto table = view_for(whole, Audience::programs);
  if (!table) return;
  const bool is_list = table->nesting == Nesting::list;
  if (is_list) fields.push_back({table->path, Blank{}});
  for (std::size_t i = 0; i < table->rows.size(); ++i) {
    const Row& row = table->rows[i];
    for (std::size_t j = 0; j < row.cells.size(); ++j) {
      if (std::holds_alternative<Blank>(row.cells[j])) continue;
      const Column& column = table->columns[j];
      fields.push_back(
          {is_list ? fmt::format("{}.{}.{}", table->path, i, column.key) : path_of(*table, row, column),
           row.cells[j]});
    }
  }
}

void add_fields(std::vector<Field>& /*fields*/, const Plot& /*plot*/) {}

}  // namespace

std::vector<Field> fields_of(const Report& report) {
  std::vector<Field> fields{{"schema_version", schema_version}, {"command", report.command}};
  for (const auto& section : report.sections) {
    std::visit([&](const auto& part) { add_fields(fields, part); }, section);
  }
  add_fields(fields, Prose{.path = "warnings", .sentences = report.warnings});
  return fields;
}

}  // namespace tierline
