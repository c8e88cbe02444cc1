#pragma once

#include "tierline/report/report.hpp"
#include "tierline/report/sweep_report.hpp"
#include "tierline/serve/serving.hpp"
#include "tierline/train/assessment.hpp"

namespace tierline {

void add_charts(Report& report, const Serving& serving);
void add_charts(Report& report, const SweepResult& result);
void add_charts(Report& report, const Assessment& assessment);

}  // namespace tierline
