#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tierline/machine/machine.hpp"
#include "tierline/measure/reading.hpp"
#include "tierline/measure/tasks.hpp"

namespace tierline {

enum class Depth : std::uint8_t {
  brief,  ///< main memory and arithmetic alone, to compare hosts by
  quick,
  full
};
constexpr auto names_of(Depth /*tag*/) { return make_names("brief", "quick", "full"); }

/// How much to measure.
struct SurveyScope {
  Depth depth = Depth::full;
  Effort effort;
  std::optional<Count> threads;  ///< the most to use
  std::optional<Bytes> memory;   ///< the most to use, on the host and again on a GPU
};
SurveyScope scope_at(Depth depth);

inline constexpr Bytes least_probe_memory{Count{4} << 20U};
/// A size of at least that.
Bytes parse_probe_memory(std::string_view text);

/// What a survey may use: no more than its scope says, nor than half of what is `free`.
Bytes memory_budget(const SurveyScope& scope, std::optional<Bytes> free);

/// What the figures were measured on. An empty field is one that the system would not tell.
struct Environment {
  std::string processor;
  std::string driver;  ///< for a CPU, the operating system's kernel
  std::string runtime;
  std::string compiler;
  std::optional<Count> clock_mhz;  ///< the highest seen under load
  std::optional<Count> least_clock_mhz;
  std::optional<Count> memory_clock_mhz;
  std::optional<Count> power_watts;  ///< the highest seen
  std::optional<Count> power_limit_watts;
  std::optional<std::vector<std::string>> throttling;  ///< its causes
};

/// Widens the range of clocks seen.
void note_clock(Environment& environment, std::optional<Count> mhz);

/// A figure that others will rely on, measured at several moments of the probe. Interference only ever slows
/// a round, so the fastest stands for all.
struct Headline {
  std::vector<Reading> rounds;

  [[nodiscard]] const Reading* best() const { return rounds.empty() ? nullptr : &fastest_of(rounds); }
  /// How far the middle round falls short of the best.
  [[nodiscard]] Share drift() const;
};

/// One tier, as it was measured.
struct Level {
  Resource resource = Resource::memory;
  std::string name;
  std::optional<Bytes> capacity;       ///< reported, over all the cores that were used
  std::optional<Bytes> reported_size;  ///< of one instance, which is what one thread's curves can find
  std::optional<Bytes> size_by_latency;
  std::optional<Bytes> size_by_bandwidth;
  EnumMap<Stream, Headline> streams;
  std::optional<Reading> cold_read;
  std::optional<Reading> latency;
  bool is_affected_by_cache = false;  ///< its working set could not be kept out of the level inside
};

struct NumaPath {
  Count cpu_node = 0;
  Count memory_node = 0;
  Reading read;
  Reading latency;
};

/// All that was measured on one processor.
struct Survey {
  Environment environment;
  Count units = 1;                 ///< threads, or SMs
  std::string compute_capability;  ///< empty for a CPU
  std::string bus_id;
  bool shares_host_memory = true;
  std::optional<bool> has_nvlink;
  Count gpus_in_host = 0;
  std::vector<Level> levels;  ///< innermost first; the last is main memory
  EnumMap<Precision, Headline> peaks;
  std::vector<Curve> curves;
  std::vector<NumaPath> numa;
  std::optional<Reading> launch;
  std::optional<Reading> graph_launch;
  std::optional<Reading> driver_copy;  ///< cudaMemcpy within the device: the mark for our kernels
  std::vector<Check> checks;
  std::vector<std::string> limits;  ///< what kept the probe from using all of the machine
  std::vector<std::string> noise;   ///< why the figures should not be trusted
};

inline bool is_gpu(const Survey& survey) { return !survey.compute_capability.empty(); }

/// What a tier reads at, if that was measured.
std::optional<ByteRate> read_rate(const Survey& survey, Resource resource);
std::optional<FlopRate> peak_rate(const Survey& survey, Precision precision);

/// Names of the transfer curves that a device file takes figures from.
inline constexpr std::string_view pinned_upload = "pinned to device";
inline constexpr std::string_view peer_prefix = "to GPU ";

/// `others`, with `round` repeated at even intervals from before the first to after the last.
std::vector<Task> with_rounds(std::span<const Task> round, std::span<const Task> others, Depth depth);

/// Adds to its noise the headline figures that moved too much, within a round or between them.
void note_unsteady(Survey& survey);

/// The limit of a survey that had only `memory` to get past the caches with.
std::string describe_cramped(Bytes memory, const Level& main_memory);

}  // namespace tierline
