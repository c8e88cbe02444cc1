#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tierline/core/display.hpp"
#include "tierline/core/names.hpp"

namespace tierline {

/// What holds a run or a kernel back.
enum class Constraint : std::uint8_t { unknown, memory, link, capacity, compute, latency };
constexpr auto names_of(Constraint /*tag*/) {
  return make_names("unknown", "memory", "link", "capacity", "compute", "latency");
}

enum class Problem : std::uint8_t {
  uncoalesced_access,
  bank_conflicts,
  spills,
  stack_arrays,
  low_occupancy,
  small_grid,
  unhidden_latency,
  low_l2_reuse,
  at_memory_roof,
  idle_tensor_cores,
  slow_operator,
  unfused_chains,
  layout_copies,
  launch_gaps,
  host_bound,
  synchronization,
  idle,
  exposed_collectives,
  straggler,
  host_transfers,
  out_of_capacity,
  fragmentation,
  cached_memory,
  outside_allocator,
  overload,
  failed_requests,
  stalled_decode,
  preemption,
  noise,
  long_context,
  wrong_results,
  slow_link,
  throttling,
};
constexpr auto names_of(Problem /*tag*/) {
  return make_names("uncoalesced-access", "bank-conflicts", "spills", "stack-arrays", "low-occupancy",
                    "small-grid", "unhidden-latency", "low-l2-reuse", "at-memory-roof", "idle-tensor-cores",
                    "slow-operator", "unfused-chains", "layout-copies", "launch-gaps", "host-bound",
                    "synchronization", "idle", "exposed-collectives", "straggler", "host-transfers",
                    "out-of-capacity", "fragmentation", "cached-memory", "outside-allocator", "overload",
                    "failed-requests", "stalled-decode", "preemption", "noise", "long-context",
                    "wrong-results", "slow-link", "throttling");
}

/// The most that a remedy could save. Those of two findings can be the same time.
struct Stake {
  std::optional<Seconds> time;
  std::optional<Share> share;  ///< of the run, or of its memory
  std::optional<Bytes> memory;
};

struct Finding {
  Problem problem = Problem::idle;
  std::string summary;  ///< without a full stop
  std::string evidence;
  std::string remedy;
  std::string gain;
  Stake stake;
  std::string kernel;  ///< if it is about one
};

/// What the file cannot tell, and what would.
struct OpenQuestion {
  std::string what;
  std::string command;
};

struct Diagnosis {
  std::string headline;
  Constraint limit = Constraint::unknown;
  std::vector<Finding> findings;  ///< with most at stake first
  std::vector<OpenQuestion> unknown;
  std::vector<std::string> assumptions;
};

Stake stake_of(Seconds time, Seconds whole);

/// "Up to 1.25x overall, if all of that time went."
std::string gain_from(const Stake& stake);

inline constexpr Share least_stake{0.01};

/// Drops those with less than `least` at stake. Those whose stake is unknown come last.
void rank(std::vector<Finding>& findings, Share least = least_stake);

/// As a percentage, which is 0% where there is no whole.
std::string share_text(double part, double whole = 1);

}  // namespace tierline
