#pragma once

#include <span>

#include "tierline/ledger/audit.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

/// One or more workloads against one contract. The fields at the top level describe the workload that
/// decides: the first that fails, or else the slowest.
Report audit_report(const declared::Contract& contract, std::span<const declared::Audit> audits,
                    Overlap overlap);

}  // namespace tierline
