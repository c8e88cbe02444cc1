#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tierline/core/names.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

/// Fields are only ever added under one version.
inline constexpr Count schema_version = 1;

enum class OutputFormat : std::uint8_t { text, json, csv, markdown, html };
constexpr auto names_of(OutputFormat /*tag*/) {
  return make_names("text", "json", "csv", "markdown", "html");
}

/// What its ending suggests.
OutputFormat format_for_file(std::string_view name);

std::string render(const Report& report, OutputFormat format, bool colour = false);

/// The text of each chart, by its name.
std::map<std::string, std::string> svg_files(const Report& report);

/// Leaves the warnings out: on a terminal they go to standard error.
std::string render_text(const Report& report, bool colour = false);
std::string render_markdown(const Report& report);
std::string render_html(const Report& report);
/// Its two halves. A page that `is_served` may ask its server.
std::string html_body(const Report& report);
std::string html_page(std::string_view title, std::string_view body, bool is_served);
std::string render_json(const Report& report);
/// A report that is one list becomes a plain table. Any other becomes rows of field, value and unit, where
/// the field is the JSON path.
std::string render_csv(const Report& report);

}  // namespace tierline
