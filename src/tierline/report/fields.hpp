#pragma once

#include <string>
#include <vector>

#include "tierline/report/report.hpp"

namespace tierline {

/// A value as programs address it.
struct Field {
  std::string path;  ///< dotted; a list's items are numbered from 0
  Value value;       ///< Blank marks the start of a list, so that an empty one is there too
};

/// All that programs get of a report, in order.
std::vector<Field> fields_of(const Report& report);

}  // namespace tierline
