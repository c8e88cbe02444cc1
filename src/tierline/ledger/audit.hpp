#pragma once

#include <cstdint>
#include <optional>

#include "tierline/ledger/declared.hpp"
#include "tierline/ledger/floor.hpp"

namespace tierline::declared {

/// All that an audit establishes, whatever its decision.
inline constexpr std::string_view claim = "LOCAL_OPTIMISTIC_TRAFFIC_BOUND_NOT_DEVICE_BENCHMARK";

enum class Decision : std::uint8_t { within_bound, over_latency_budget, over_capacity, over_both };
constexpr auto names_of(Decision /*tag*/) {
  return make_names("WITHIN_DECLARED_BOUND", "EXCEEDS_LATENCY_BUDGET", "EXCEEDS_CAPACITY_HEADROOM",
                    "EXCEEDS_CAPACITY_HEADROOM_AND_LATENCY_BUDGET");
}

/// Times are in whole microseconds, each rounded up; rates and capacity are rounded down.
struct Audit {
  Workload workload;
  Count compute_us = 0;
  EnumMap<Tier, Count> tier_us;
  std::optional<Tier> limiting_tier;  ///< empty if compute is the limit
  Count floor_us = 0;
  Count tokens_per_second = 0;
  Bytes usable;
  bool fits = false;
  std::optional<bool> meets_budget;
};

/// Throws InputError if the workload was written for another scope or another contract.
Audit audit(const Contract& contract, const Workload& workload, Overlap overlap);

Decision decision_of(const Audit& audit);
inline bool passes(const Audit& audit) { return decision_of(audit) == Decision::within_bound; }

}  // namespace tierline::declared
