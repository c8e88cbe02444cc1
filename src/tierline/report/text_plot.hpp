#pragma once

#include <string>
#include <vector>

#include "tierline/report/report.hpp"

namespace tierline {

/// Lines of plain ASCII but for the series' names, for a plot that has a point or more.
std::vector<std::string> draw(const Plot& plot);

}  // namespace tierline
