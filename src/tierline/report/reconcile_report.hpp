#pragma once

#include "tierline/reconcile/reconciliation.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

inline constexpr EnumMap<GapPart, const char*> gap_words{
    {"slow kernels", "extra traffic", "launch gaps", "collectives", "host work", "unexplained"}};

/// It must have a comparison.
Report reconcile_report(const Reconciliation& reconciliation);

}  // namespace tierline
