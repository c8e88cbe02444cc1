#pragma once

#include "tierline/report/phase_tables.hpp"
#include "tierline/study/explain.hpp"

namespace tierline {

Report explain_report(const Explanation& explanation, const Breakdown& breakdown = {});

}  // namespace tierline
