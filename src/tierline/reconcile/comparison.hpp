#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tierline/profile/recording.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline {

/// From the least to the most alarming.
enum class Verdict : std::uint8_t { consistent, faster, slower, below_floor };
constexpr auto names_of(Verdict /*tag*/) {
  return make_names("consistent", "faster", "slower", "below_floor");
}

enum class GapPart : std::uint8_t {
  slow_kernels,
  extra_traffic,
  launch_gaps,
  collectives,
  host_work,
  unexplained
};
constexpr auto names_of(GapPart /*tag*/) {
  return make_names("slow_kernels", "extra_traffic", "launch_gaps", "collectives", "host_work",
                    "unexplained");
}

/// They add up to the measured time less the floor. Any can be negative.
using GapParts = EnumMap<GapPart, Seconds>;

/// Values of the deployment's flags: "--batch" and "8".
using FlagValues = std::map<std::string, std::string>;

/// What the user says was run.
struct Claim {
  /// With these flags in place of the user's.
  std::function<Deployment(const FlagValues&)> deployment;
  FlagValues typed;
  std::optional<PhaseKind> phase;  ///< of a trace that does not tell
};

/// Operators of the ledger beside their kernels, in a mean step.
struct ComparedOperators {
  std::vector<std::string> names;
  Part part = Part::streaming;
  Seconds floor;   ///< their own
  Seconds as_run;  ///< the floor of the kernels that ran, if it is no more than their time
  Seconds measured;
  double launches = 0;
  Traffic bytes;  ///< compulsory
  Traffic scheduled_bytes;
  Flops flops;
  std::optional<Traffic> measured_bytes;
};

/// One measured time beside its prediction. For decode, and for a trace, all is of a mean step.
struct Comparison {
  Tool tool = Tool::kineto;
  PhaseKind phase = PhaseKind::request;
  std::string label;  ///< the workload, in words
  FlagValues stated;  ///< by the file
  Deployment deployment;
  Count repeats = 1;
  bool is_under_load = false;  ///< then it is a request's mean time to its first token, or for each later one
  bool is_calibrating = false;  ///< `calibrate` would predict the same work

  Estimate estimate;
  Seconds measured;
  std::optional<Share> noise;  ///< the standard error of that
  std::optional<Seconds> device_time;
  bool has_wall_clock = true;  ///< otherwise the host is left out of the estimate too
  Verdict verdict = Verdict::consistent;
  GapParts gap;
  bool is_gap_measured = false;

  std::optional<Traffic> bytes;  ///< compulsory, at main memory
  std::optional<Traffic> scheduled_bytes;
  std::optional<Traffic> measured_bytes;
  std::optional<Traffic> operand_bytes;  ///< by their shapes, if nearly all were recorded
  std::optional<FlopRate> peak;
  std::optional<Count> launches;
  std::optional<double> measured_launches;
  Capacity capacity;
  std::optional<Bytes> weights;  ///< on all devices, and on the host
  std::optional<Bytes> measured_weights;
  std::optional<Bytes> peak_allocated;
  std::optional<Bytes> peak_reserved;
  std::vector<ComparedOperators> operators;
};

/// What comes of one file, or of all.
struct Compared {
  std::vector<Comparison> comparisons;
  Seconds kernel_time;  ///< in traces
  std::map<std::string, Seconds> unmapped;
  std::vector<std::string> notes;
  Warnings warnings;
};

/// With their times, the longest first.
std::vector<std::pair<std::string, Seconds>> unmapped_kernels(const Compared& compared);

/// Of the kernels' time, what went to operators of the ledger. Nothing without a trace.
std::optional<Share> mapped_share(const Compared& compared);

/// The deployment that a file states, with a warning for each of the user's flags that it overrules. `usual`
/// stand in where neither says.
Deployment stated_deployment(const Claim& claim, FlagValues& stated, const FlagValues& usual,
                             Warnings& warnings);

/// The ledger's part of a comparison, from a phase or a mean of steps.
void add_ledger(Comparison& comparison, const Phase& phase, const Program& program);

/// Of a mean of these.
std::optional<Share> standard_error(std::span<const Seconds> times);

/// The floor of a request among others. Another order of requests could wait less, so it is that of one
/// `alone`, and never above the estimate's range.
inline Seconds floor_under_load(const Floor& alone, const Estimate& estimate) {
  return std::min(alone.time, estimate.low);
}

/// The estimate's own reasons, where no trace shows the real ones. What is left is unexplained.
GapParts estimated_gap(const Comparison& comparison, const Timed& work, const Floor& floor);

/// Counters that show less than this refute the ledger: nine tenths, less what L2 can keep.
Traffic least_counted(Traffic compulsory, const Machine& machine);

bool has_too_few_bytes(const Comparison& comparison);

Verdict verdict_on(const Comparison& comparison);

/// "batch 16, 559 in".
std::string label_of(const Workload& workload, PhaseKind phase);

}  // namespace tierline
