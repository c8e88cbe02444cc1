#pragma once

#include <optional>
#include <string_view>

#include "tierline/io/cell_values.hpp"
#include "tierline/profile/request_trace.hpp"
#include "tierline/profile/trace_columns.hpp"

namespace tierline {

/// Turns a column of times into arrivals. The unit can depend on all of them, so that takes two steps.
class TraceClock {
 public:
  /// A provisional arrival, in billionths of the unit since the first row. Throws InputError.
  Seconds read(std::string_view text, TableNumbers& numbers, Count line);

  /// Puts the requests in order and their arrivals in seconds from zero, and says what that took.
  void settle(RequestTrace& trace, const TraceColumns& columns, std::optional<Seconds> stated_unit) const;

 private:
  Seconds unit_of_numbers(RequestTrace& trace, const TraceColumns& columns) const;

  std::optional<Billionths> m_origin;
  Count m_numbers = 0;
  Count m_dates = 0;
  Count m_zoned_dates = 0;
};

}  // namespace tierline
