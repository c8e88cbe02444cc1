#pragma once

#include "tierline/reconcile/measurement_plan.hpp"
#include "tierline/report/report.hpp"

namespace tierline {

Report plan_report(const MeasurementPlan& plan);

}  // namespace tierline
