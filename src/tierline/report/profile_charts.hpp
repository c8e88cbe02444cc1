#pragma once

#include "tierline/reconcile/reconciliation.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

void add_charts(Report& report, const Inspection& inspection);
void add_charts(Report& report, const Compared& compared);

}  // namespace tierline
