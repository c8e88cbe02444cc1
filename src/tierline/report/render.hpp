#pragma once

#include <cstdint>
#include <string>

#include "tierline/core/names.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

/// Fields are only ever added under one version.
inline constexpr Count schema_version = 1;

enum class OutputFormat : std::uint8_t { text, json, csv, markdown };
constexpr auto names_of(OutputFormat /*tag*/) { return make_names("text", "json", "csv", "markdown"); }

/// Leaves the warnings out: on a terminal they go to standard error.
std::string render_text(const Report& report, bool colour = false);
std::string render_markdown(const Report& report);
std::string render_json(const Report& report);
/// A report that is one list becomes a plain table. Any other becomes rows of field, value and unit, where
/// the field is the JSON path.
std::string render_csv(const Report& report);

}  // namespace tierline
