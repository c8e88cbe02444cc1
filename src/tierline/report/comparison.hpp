#pragma once

#include "tierline/io/document.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

/// Adds to `report`, just under its verdict, what has changed since `saved`: the JSON of an earlier
/// `explain`.
void add_comparison(Report& report, const Document& saved);

}  // namespace tierline
