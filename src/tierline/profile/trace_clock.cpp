#include "tierline/profile/trace_clock.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {

Seconds TraceClock::read(std::string_view text, TableNumbers& numbers, Count line) {
  const auto date = parse_date_time(text);
  const auto time = date ? date->unix_seconds : numbers.read(text, false, line);
  if (!time) {
    const bool has_year_last = is_digit(text.empty() ? ' ' : text.front()) && text.find_first_of("/-") <= 2;
    throw InputError(
        in_quotes(text) + (has_year_last ? " could have its day or its month first" : " is not a time"),
        "write it like 12.5 or 2024-05-10 08:30:15.25, with the year first");
  }
  ++(date ? m_dates : m_numbers);
  if (date && date->has_zone) ++m_zoned_dates;
  if (m_dates > 0 && m_numbers > 0) {
    throw InputError(
        fmt::format("{} is {}, unlike the times before it", in_quotes(text), date ? "a date" : "a number"),
        "write all times in one way");
  }
  if (!m_origin) m_origin = time;
  return {static_cast<double>(*time - *m_origin)};
}

/// For requests that are in order.
Seconds TraceClock::unit_of_numbers(RequestTrace& trace, const TraceColumns& columns) const {
  const auto as_written = [&](const Request& request) {
    return (static_cast<double>(m_origin.value_or(0)) + request.arrival.value) / billionths_in_one;
  };
  const auto assume = [&](const TraceTimeUnit& unit, const std::string& reason) {
    trace.assumptions.push_back(
        fmt::format("Times are taken as {}, {}; --trace-unit changes that.", unit.name, reason));
    return unit.length;
  };
  const auto by_size =
      unix_time_unit(as_written(trace.requests.list.front()), as_written(trace.requests.list.back()));
  const auto lies_within = [&](double least, double most) {
    return !columns.unit && as_written(trace.requests.list.front()) >= least &&
           as_written(trace.requests.list.back()) < most;
  };
  // Both are the years from 2020 to 2050. Spreadsheets count days from 1900.
  if (lies_within(43'831, 54'789))
    trace.warnings.emplace_back(
        "The times look like a spreadsheet's dates, which count days. If they are, format the column as "
        "dates with times, and save it again.");
  if (lies_within(2020e10, 2050e10))
    trace.warnings.emplace_back(
        "The times look like dates without separators. If they are, write them like 2024-05-10 08:30:15.");
  if (!columns.unit) {
    return by_size ? assume(*by_size, "since they have the size of Unix times in that unit")
                   : assume({"seconds", {1}}, "since nothing names their unit");
  }
  if (by_size && by_size->name != columns.unit->name) {
    trace.warnings.push_back(
        fmt::format("Times are read as {}, but look like Unix times in {}; --trace-unit sets their unit.",
                    columns.unit->name, by_size->name));
  }
  return columns.is_published ? assume(*columns.unit, "as in the " + columns.format + " format")
                              : columns.unit->length;
}

void TraceClock::settle(RequestTrace& trace, const TraceColumns& columns,
                        std::optional<Seconds> stated_unit) const {
  std::vector<Request>& list = trace.requests.list;
  if (!std::ranges::is_sorted(list, std::less(), &Request::arrival)) {
    std::ranges::stable_sort(list, std::less(), &Request::arrival);
    trace.warnings.emplace_back("The rows were not in order of time, and have been sorted.");
  }
  if (m_zoned_dates > 0 && m_zoned_dates < m_dates) {
    trace.warnings.push_back(fmt::format("Only some times have a zone; UTC is taken for the other {}.",
                                         display(m_dates - m_zoned_dates)));
  }
  if (m_dates > 0 && stated_unit)
    trace.warnings.emplace_back("--trace-unit has no effect, since the times are dates.");

  Seconds unit{1};
  if (m_numbers > 0) unit = stated_unit ? *stated_unit : unit_of_numbers(trace, columns);
  // One division by a whole number, so that 1,500 ms is exactly 1.5 s.
  const double ticks_in_second = std::round(billionths_in_one / unit.value);
  const Seconds start = list.front().arrival;
  for (Request& request : list) request.arrival = (request.arrival - start) / ticks_in_second;
}

}  // namespace tierline
