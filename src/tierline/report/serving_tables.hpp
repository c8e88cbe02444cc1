#pragma once

#include "tierline/report/report.hpp"
#include "tierline/serve/bottleneck.hpp"
#include "tierline/serve/serving.hpp"

namespace tierline {

/// "a first token within 2.00 s and at most 50.0 ms a token".
std::string describe(const Slo& slo);

/// The lowest and the highest that `rate` may be, if it is over the time of `duration`.
inline std::pair<TokenRate, TokenRate> range_of(TokenRate rate, const Estimate& duration) {
  return {rate * (duration.time / duration.high), rate * (duration.time / duration.low)};
}

void add_slo_fields(Table& inputs, const Slo& slo);

Table latency_table(const Serving& serving);

/// Counts and rates of the whole run.
Table throughput_table(const Serving& serving, const Slo& slo);

/// Where a pool's time went, and its queue and its cache over the run.
void add_pool(Report& report, const PoolView& pool, bool is_alone);

}  // namespace tierline
