#pragma once

#include "tierline/report/report.hpp"

namespace tierline {

/// Says of one item what its row holds: a call for each column, the same for all items.
class RowMaker {
 public:
  explicit RowMaker(Table& table) : m_table(&table) { table.rows.emplace_back(); }

  /// A column without a title is for programs alone, and one without a key for people.
  void operator()(const char* key, const char* title, Value value) const {
    if (m_table->rows.size() == 1) {
      const Audience audience = *key == '\0' ? Audience::people : Audience::all;
      m_table->columns.push_back(
          {key, title, *title == '\0' && *key != '\0' ? Audience::programs : audience});
    }
    m_table->rows.back().cells.push_back(std::move(value));
  }
  template <class T>
  void operator()(const char* key, const char* title, const std::optional<T>& value) const {
    (*this)(key, title, or_unknown(value));
  }

 private:
  Table* m_table;
};

}  // namespace tierline
