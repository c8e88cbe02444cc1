#include "tierline/ledger/audit.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline::declared {
namespace {

constexpr Count microseconds_per_second = 1'000'000;

Count checked_floor(WideCount microseconds, std::string_view what) {
  if (microseconds > max_count) {
    throw InputError(fmt::format("overflow: the floor of {} is more than 2^63 - 1 microseconds", what),
                     "check that amounts are for one token and rates for one second");
  }
  return static_cast<Count>(microseconds);
}

Count floor_us(Count amount, Count per_second, std::string_view what) {
  return checked_floor(ceil_div(WideCount{amount} * microseconds_per_second, WideCount{per_second}), what);
}

/// The largest quotient of amount and rate, compared before rounding. A tie goes to compute, then inwards.
std::optional<Tier> slowest_tier(const Contract::Terms& rates, const Workload& workload) {
  std::optional<Tier> slowest;
  WideCount amount = workload.terms().flops;
  WideCount rate = rates.compute_flops_per_s;
  for (const Tier tier : every<Tier>) {
    if (workload.bytes(tier).value * rate <= amount * rates.bytes_per_s[tier]) continue;
    slowest = tier;
    amount = workload.bytes(tier).value;
    rate = rates.bytes_per_s[tier];
  }
  return slowest;
}

void require_match(const Contract& contract, const Workload::Terms& workload) {
  if (workload.scope != contract.terms().scope) {
    throw InputError(fmt::format("scope: {} differs from the contract's {}", in_quotes(workload.scope),
                                 in_quotes(contract.terms().scope)),
                     "audit it against the contract that it was written for, or correct its scope");
  }
  if (workload.contract_id && *workload.contract_id != contract.id()) {
    throw InputError(fmt::format("contract_id {} is stale: the contract has changed", *workload.contract_id),
                     fmt::format("review the change, then set contract_id = \"{}\"", contract.id()));
  }
}

}  // namespace

Audit audit(const Contract& contract, const Workload& workload, Overlap overlap) {
  const Contract::Terms& device = contract.terms();
  const Workload::Terms& needs = workload.terms();
  require_match(contract, needs);

  Audit result{.workload = workload,
               .compute_us = floor_us(needs.flops, device.compute_flops_per_s, "compute"),
               .limiting_tier = slowest_tier(device, workload)};
  WideCount total = result.compute_us;
  for (const Tier tier : every<Tier>) {
    const Count time = floor_us(workload.bytes(tier).value, device.bytes_per_s[tier], name_of(tier));
    result.tier_us[tier] = time;
    total = overlap == Overlap::full ? std::max<WideCount>(total, time) : total + time;
  }
  result.floor_us = checked_floor(total, "all resources together");
  result.tokens_per_second = microseconds_per_second / result.floor_us;

  result.usable = {narrow(WideCount{device.capacity.value} * (100 - device.headroom_percent) / 100)};
  result.fits = needs.resident <= result.usable;
  if (needs.latency_budget_us) result.meets_budget = result.floor_us <= *needs.latency_budget_us;
  return result;
}

Decision decision_of(const Audit& audit) {
  const bool on_time = audit.meets_budget.value_or(true);
  if (audit.fits) return on_time ? Decision::within_bound : Decision::over_latency_budget;
  return on_time ? Decision::over_capacity : Decision::over_both;
}

}  // namespace tierline::declared
