#pragma once

#include "tierline/reconcile/reconciliation.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

/// It must have a comparison.
Report reconcile_report(const Reconciliation& reconciliation);

}  // namespace tierline
