#pragma once

#include "tierline/report/sweep_report.hpp"

namespace tierline {

/// Evenly, with both ends.
std::vector<std::size_t> thinned(const std::vector<std::size_t>& all, std::size_t most);

/// "max_sequences" for --max-sequences.
std::string key_of(const SweptFlag& flag);

/// Every point, for programs.
Listing point_listing(const std::shared_ptr<const SweepResult>& result);

/// For people: all the points if they are few. Otherwise some of the front, and some of those that cannot
/// run.
std::vector<Table> point_tables(const SweepResult& result);

/// A front for each value of the first flag. It has no series unless all points serve the same requests.
Plot front_plot(const SweepResult& result);

Table change_table(const SweepResult& result, Audience audience);

}  // namespace tierline
