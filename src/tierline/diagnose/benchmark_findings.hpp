#pragma once

#include "tierline/diagnose/diagnosis.hpp"
#include "tierline/machine/machine.hpp"
#include "tierline/profile/logs.hpp"
#include "tierline/profile/request_trace.hpp"

/// Of servers and engines, seen from outside.
namespace tierline {

Diagnosis diagnose(const ServingRuns& all);
Diagnosis diagnose(const ServerMetrics& metrics);

/// "pp512", "tg128 @ d4096"
std::string test_name(const LlamaBenchRun& run);
Diagnosis diagnose(const LlamaBench& bench);

/// Over all rows, those that failed too.
struct RequestTotals {
  Count requests = 0;
  Count input_tokens = 0;
  Count output_tokens = 0;
  Count longest_input = 0;
  Seconds span;
  std::optional<RequestRate> mean_rate;
  std::optional<RequestRate> peak_rate;  ///< over a minute
  std::optional<Share> shared_input;     ///< in blocks that an earlier prompt began with too
};
RequestTotals totals_of(const RequestTrace& trace);
Diagnosis diagnose(const RequestTrace& trace);

}  // namespace tierline
