#pragma once

#include <span>

#include "tierline/diagnose/diagnosis.hpp"
#include "tierline/diagnose/kernel_limits.hpp"
#include "tierline/diagnose/operator_pricing.hpp"
#include "tierline/diagnose/trace_analysis.hpp"

namespace tierline {

/// Of ranks that ran the same collectives: how long each spent in them beyond the rank that spent least,
/// which came last. Empty if they did not.
std::vector<Seconds> waits_for_others(std::span<const TraceAnalysis> ranks);

/// The one that the others wait for, or else the one that computes longest.
std::size_t critical_rank(std::span<const TraceAnalysis> ranks);

/// "rank 3", or "device 1" within one process.
std::string rank_name(std::span<const TraceAnalysis> ranks, std::size_t place);

/// `operators` and `kernels` are the critical rank's.
Diagnosis diagnose_trace(std::span<const TraceAnalysis> ranks, std::span<const PricedCalls> operators,
                         const std::vector<KernelReading>& kernels, bool is_amd);

}  // namespace tierline
