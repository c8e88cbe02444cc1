#pragma once

#include "tierline/diagnose/inspection.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

/// People see the first `most_rows` of each long list; programs get all.
Report inspect_report(const Inspection& inspection, std::size_t most_rows);

}  // namespace tierline
