#pragma once

#include <functional>

#include "tierline/diagnose/inspection.hpp"
#include "tierline/report/row_maker.hpp"

/// The tables under the findings, for each kind of recording.
namespace tierline {

/// Collects the summary and the lists of a report. People see `most_rows` of each list.
class InspectTables {
 public:
  explicit InspectTables(std::size_t most_rows) : m_most_rows(most_rows) {}

  /// A field of "summary". Without a label it is for programs alone, as it is where it is unknown.
  void sum_up(const char* key, const char* label, Value value);
  template <class T>
  void sum_up(const char* key, const char* label, const std::optional<T>& value) {
    sum_up(key, label, or_unknown(value));
  }

  /// People do not see a column of which nothing is known.
  template <class Items, class Describe>
  void list(const char* path, const char* title, const Items& items, const Describe& describe,
            std::string note = {}) {
    Table table{.path = path, .title = title, .note = std::move(note)};
    for (const auto& item : items) describe(RowMaker(table), item);
    add(std::move(table));
  }

  void add_to(Report& report) &&;

 private:
  void add(Table table);

  std::size_t m_most_rows;
  Table m_summary = field_table("summary", "Measured");
  std::vector<Table> m_tables;
};

void tabulate(InspectTables& tables, const InspectedKernels& seen);
void tabulate(InspectTables& tables, const InspectedTrace& seen);
void tabulate(InspectTables& tables, const CompilerLog& log);

void tabulate(InspectTables& tables, const InspectedMemory& seen);
void tabulate(InspectTables& tables, const OutOfMemory& failure);
void tabulate(InspectTables& tables, const ServingRuns& all);
void tabulate(InspectTables& tables, const LlamaBench& bench);
void tabulate(InspectTables& tables, const CollectiveLog& log);
void tabulate(InspectTables& tables, const CopyLog& log);
void tabulate(InspectTables& tables, const DeviceQuery& query);
void tabulate(InspectTables& tables, const MonitorLog& log);
void tabulate(InspectTables& tables, const ServerMetrics& metrics);
void tabulate(InspectTables& tables, const RequestTrace& trace);

}  // namespace tierline
