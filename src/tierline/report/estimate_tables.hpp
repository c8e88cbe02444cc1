#pragma once

#include <optional>
#include <string>

#include "tierline/report/report.hpp"
#include "tierline/study/caveats.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline {

/// "14.7 ms a step (13.9 ms to 16.2 ms)". `per` is " a step", or empty.
std::string describe(const Estimate& estimate, std::string_view per);

/// Why the range is wider than usual, if it is.
std::optional<std::string> describe_doubts(const Estimate& estimate);

/// The time and its range, for programs.
Table estimate_fields(const std::string& path, const Estimate& estimate);

/// The estimate and the rates of every phase.
Table estimate_table(const Workload& workload, const Estimates& estimates);

/// Where the time goes, by cause and by kind of work; and for programs, the doubts.
void add_estimate_parts(Report& report, const std::string& path, const std::string& title,
                        const Estimate& estimate, Audience audience);

/// Says where the constants came from, in the inputs and in the caveats.
void note_calibration(Table& inputs, Caveats& caveats, const Calibration& calibration,
                      const Platform& platform, const Estimate& estimate);
void note_calibration(Table& inputs, Caveats& caveats, const Deployment& deployment,
                      const Estimate& estimate);

}  // namespace tierline
