// JSON and CSV: unscaled values under stable names.
#include <algorithm>
#include <cmath>

#include <fmt/compile.h>
#include <nlohmann/json.hpp>

#include "tierline/core/overloaded.hpp"
#include "tierline/core/text.hpp"
#include "tierline/report/fields.hpp"
#include "tierline/report/render.hpp"

namespace tierline {
namespace {

using OrderedJson = nlohmann::ordered_json;

/// A whole number of bytes or FLOPs is written without a fraction or an exponent.
OrderedJson json_number(double value) {
  if (value == std::floor(value) && std::abs(value) < 0x1p63) return static_cast<Count>(value);
  return value;
}

OrderedJson json_of(const Value& value) {
  return std::visit(Overloaded{
                        [](Blank) { return OrderedJson(); },
                        [](Unknown) { return OrderedJson(); },
                        [](bool yes) { return OrderedJson(yes); },
                        [](Count count) { return OrderedJson(count); },
                        [](const std::string& text) { return OrderedJson(text); },
                        [](const Label& label) { return OrderedJson(label.id); },
                        [](Bar bar) { return OrderedJson(bar.share); },
                        [](Bytes size) { return OrderedJson(size.value); },
                        [](auto quantity) { return json_number(quantity.value); },
                    },
                    value);
}

std::string_view unit_of(const Value& value) {
  return std::visit(Overloaded{
                        [](Bytes) { return "B"; },
                        [](Traffic) { return "B"; },
                        [](Flops) { return "FLOP"; },
                        [](Seconds) { return "s"; },
                        [](ByteRate) { return "B/s"; },
                        [](FlopRate) { return "FLOP/s"; },
                        [](TokenRate) { return "tokens/s"; },
                        [](RequestRate) { return "requests/s"; },
                        [](Intensity) { return "FLOP/B"; },
                        [](const auto&) { return ""; },
                    },
                    value);
}

/// Quoted as RFC 4180 asks. Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string csv_cell(const Value& value) {
  const OrderedJson json = json_of(value);
  if (!json.is_string()) return json.is_null() ? "" : json.dump();
  std::string text = printable(json.get_ref<const std::string&>());
  if (trimmed(text).find_first_of("=+-@") == 0) text.insert(0, 1, '\'');
  if (text.find_first_of("\",;") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + "\"";
}

/// As `cell` would write it, but without a tree for each number.
template <class Cell>
void append_value(std::string& text, const Value& value, const Cell& cell) {
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_same_v<T, Count>) {
          fmt::format_to(std::back_inserter(text), FMT_COMPILE("{}"), held);
        } else if constexpr (requires { held.value; }) {
          fmt::format_to(std::back_inserter(text), FMT_COMPILE("{}"), held.value);
        } else {
          text += cell(value);
        }
      },
      value);
}

std::string json_text(const OrderedJson& json, int indent = -1) {
  return json.dump(indent, ' ', false, OrderedJson::error_handler_t::replace);
}

/// A row a line, as a member of an object.
void append_json(std::string& text, const Listing& listing) {
  std::vector<std::string> leads;
  leads.reserve(listing.keys.size());
  for (const std::string& key : listing.keys)
    leads.push_back((leads.empty() ? "\n    {" : ", ") + json_text(key) + ": ");
  text += json_text(listing.path) + ": [";
  std::vector<Value> cells;
  for (std::size_t row = 0; row < listing.size; ++row) {
    listing.fill(row, cells);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      text += leads[i];
      append_value(text, cells[i], [](const Value& value) { return json_text(json_of(value)); });
    }
    text += row + 1 < listing.size ? "}," : "}";
  }
  text += "\n  ]";
}

std::string csv_of_listing(const Listing& listing) {
  std::string text;
  for (const std::string& key : listing.keys) text += csv_cell(key) + ",";
  text.back() = '\n';
  std::vector<Value> cells;
  for (std::size_t row = 0; row < listing.size; ++row) {
    listing.fill(row, cells);
    for (const Value& cell : cells) {
      append_value(text, cell, csv_cell);
      text += ',';
    }
    text.back() = '\n';
  }
  return text;
}

std::string csv_of_list(const Table& table) {
  std::string text;
  for (const Column& column : table.columns) text += csv_cell(column.key) + ",";
  text.back() = '\n';
  for (const Row& row : table.rows) {
    for (const Value& cell : row.cells) text += csv_cell(cell) + ",";
    text.back() = '\n';
  }
  return text;
}

}  // namespace

std::string render_json(const Report& report) {
  OrderedJson root = OrderedJson::object();
  for (const auto& [path, value] : fields_of(report)) {
    OrderedJson* node = &root;
    for (const std::string_view key : split(path, '.')) {
      node = node->is_array() ? &(*node)[std::stoul(std::string(key))] : &(*node)[std::string(key)];
    }
    *node = std::holds_alternative<Blank>(value) ? OrderedJson::array() : json_of(value);
  }
  std::string text = json_text(root, 2);
  if (report.listing) {
    text.replace(text.rfind('\n'), std::string::npos, ",\n  ");
    append_json(text, *report.listing);
    text += "\n}";
  }
  text += '\n';
  return text;
}

std::string render_csv(const Report& report) {
  if (report.listing) return csv_of_listing(*report.listing);
  const auto* only = report.sections.size() == 1 ? std::get_if<Table>(report.sections.data()) : nullptr;
  if (only != nullptr && only->nesting == Nesting::list) {
    if (const auto table = view_for(*only, Audience::programs)) return csv_of_list(*table);
  }
  std::string text = "field,value,unit\n";
  for (const auto& [path, value] : fields_of(report)) {
    if (!std::holds_alternative<Blank>(value))
      text += fmt::format("{},{},{}\n", csv_cell(path), csv_cell(value), unit_of(value));
  }
  return text;
}

}  // namespace tierline
