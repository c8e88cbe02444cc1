#include "tierline/profile/trace_rows.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/csv.hpp"
#include "tierline/io/json_scan.hpp"

namespace tierline {
namespace {

constexpr std::string_view hash_ids_key = "hash_ids";

std::optional<std::string_view> next_filled_line(LineReader& lines) {
  while (const auto line = lines.next()) {
    const std::string_view text = trimmed(*line);
    const bool is_remark = text.starts_with('#') || text.starts_with("//") || text.starts_with("```");
    if (!text.empty() && !is_remark) return line;
  }
  return std::nullopt;
}

TraceRows open_csv_rows(LineReader& lines, std::span<const std::string> wanted) {
  CsvScanner scanner(lines);
  CsvRow header = scanner.find_header([&](const auto& cells) { return count_trace_fields(cells, wanted); },
                                      every<TraceField>.size());
  refuse_if(header.cells.empty(), lines.name() + " is empty", "give a trace with at least one request");
  TraceRows rows;
  rows.columns = within(header.place, [&] { return find_trace_columns(header.cells, wanted, "csv"); });
  rows.separator = scanner.separator();
  rows.has_unread_ids = std::ranges::count(header.cells, hash_ids_key) > 0;
  rows.next = [scanner, places = rows.columns.places,
               cells = std::move(header.cells)](TraceRow& row) mutable {
    if (!scanner.next_row(cells, cells.size())) return false;
    row.line = scanner.line();
    for (const TraceField field : every<TraceField>) row.fields[field] = cells[places[field]];
    return true;
  };
  return rows;
}

/// "usage.prompt_tokens". Nothing within a list, nor for a name so long that repeating it would take time.
std::optional<std::string> dotted_key(const JsonEvent& event) {
  constexpr std::size_t longest_key = 256;
  if (event.type == JsonEvent::Type::object_end) return std::nullopt;
  std::string key;
  for (const std::string& part : event.path) {
    if (part.empty() || key.size() + part.size() > longest_key) return std::nullopt;
    if (!key.empty()) key += '.';
    key += part;
  }
  return key;
}

std::vector<std::string> keys_of(std::string_view line) {
  std::vector<std::string> keys;
  scan_json_line(line, [&](const JsonEvent& event) {
    if (auto key = dotted_key(event)) keys.push_back(*std::move(key));
    if (std::ssize(keys) <= limits::columns) return;
    throw InputError(fmt::format("the object is over the limit of {} keys", display(limits::columns)),
                     "check that it is the right file");
  });
  return keys;
}

void add_hash_id(const JsonEvent& event, TraceRow& row) {
  if (event.path.size() == 1 && event.type == JsonEvent::Type::other_value) return;  // null stands for none
  if (event.path.size() != 2 || !event.path[1].empty() || event.type != JsonEvent::Type::text)
    throw InputError("hash_ids is not a list of numbers or strings", "write it like [0, 1, 2]");
  row.hash_ids.emplace_back(event.text);
}

void read_json_row(std::string_view line, const TraceColumns& columns, TraceRow& row) {
  EnumMap<TraceField, int> times_given;
  row.hash_ids.clear();
  scan_json_line(line, [&](const JsonEvent& event) {
    if (!event.path.empty() && event.path.front() == hash_ids_key) {
      add_hash_id(event, row);
      return;
    }
    const auto key = dotted_key(event);
    for (const TraceField field : every<TraceField>) {
      if (key != columns.names[field]) continue;
      row.fields[field] = trimmed(event.text);
      ++times_given[field];
    }
  });
  for (const TraceField field : every<TraceField>) {
    if (times_given[field] == 1) continue;
    throw InputError(fmt::format("{} is {}", in_quotes(columns.names[field]),
                                 times_given[field] == 0 ? "missing" : "repeated"),
                     "give it one plain value on each line");
  }
}

TraceRows open_json_rows(LineReader& lines, std::string_view first_line,
                         std::span<const std::string> wanted) {
  TraceRows rows;
  rows.columns =
      within(lines.place(), [&] { return find_trace_columns(keys_of(first_line), wanted, "jsonl"); });
  lines.put_back();
  rows.next = [&lines, columns = rows.columns](TraceRow& row) {
    const auto line = next_filled_line(lines);
    if (!line) return false;
    row.line = lines.line();
    try {
      read_json_row(*line, columns, row);
    } catch (const InputError& error) {
      throw error.at(lines.place());
    }
    return true;
  };
  return rows;
}

}  // namespace

TraceRows open_trace_rows(LineReader& lines, std::span<const std::string> wanted_columns) {
  if (const auto line = next_filled_line(lines)) {
    const std::string_view text = trimmed(*line);
    if (text.starts_with('{')) return open_json_rows(lines, text, wanted_columns);
    refuse_if(text == "[" || (text.starts_with('[') && trimmed(text.substr(1)).starts_with('{')),
              lines.place() + ": this is one JSON list",
              "put each request on a line of its own, as jq -c '.[]' does");
    lines.put_back();
  }
  return open_csv_rows(lines, wanted_columns);
}

}  // namespace tierline
