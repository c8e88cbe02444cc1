#pragma once

#include <string>

#include "tierline/report/report.hpp"
#include "tierline/study/calibrate.hpp"

namespace tierline {

/// `saved` is the file that holds the result, if one does.
Report calibrate_report(const Calibrated& result, const std::string& source, const std::string& saved);

}  // namespace tierline
