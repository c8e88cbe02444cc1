#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tierline/core/display.hpp"
#include "tierline/core/names.hpp"
#include "tierline/profile/kernel_profile.hpp"

/// What compilers, benchmarks and monitors say. Whatever a file leaves unsaid is empty.
namespace tierline {

/// A function as ptxas compiled it for one architecture. Spills are bytes of code, not of traffic.
struct CompiledFunction {
  std::string name;
  std::string architecture;
  std::optional<Count> registers;  ///< only of a kernel
  Count barriers = 1;
  Bytes shared;  ///< static
  Bytes stack;
  Bytes spill_stores;
  Bytes spill_loads;
};
struct CompilerLog {
  std::vector<CompiledFunction> functions;
};

/// The first of PyTorch's messages in a log.
struct OutOfMemory {
  Bytes requested;
  std::optional<Bytes> capacity;
  std::optional<Bytes> free;
  std::optional<Bytes> allocated;
  std::optional<Bytes> reserved;  ///< with what is allocated
  std::optional<Bytes> allowed;   ///< by set_per_process_memory_fraction
  std::optional<Bytes> in_private_pools;
  std::optional<Bytes> own_process;  ///< all that this process holds
  std::vector<Bytes> processes;      ///< what each of those that it lists by number holds
  Count messages = 1;
};

/// One run of vLLM's or SGLang's benchmark of a server, or of vLLM's of a fixed batch.
struct ServingRun {
  std::string model;
  std::optional<Count> completed;
  std::optional<Count> failed;
  std::optional<Count> concurrency;
  std::optional<Count> input_tokens;
  std::optional<Count> output_tokens;
  std::optional<RequestRate> offered;
  std::optional<RequestRate> served;
  std::optional<Seconds> duration;
  std::optional<TokenRate> output_rate;
  std::optional<Seconds> mean_ttft;
  std::optional<Seconds> median_ttft;
  std::optional<Seconds> p99_ttft;
  std::optional<Seconds> mean_tpot;
  std::optional<Seconds> median_itl;
  std::optional<Seconds> p99_itl;
  std::optional<Seconds> mean_latency;
  std::optional<Seconds> p99_latency;
  std::vector<Seconds> latencies;               ///< of each repeat of a fixed batch
  std::map<std::string, std::string> settings;  ///< those that it states: "backend", "batch_size", "dtype"
};
struct ServingRuns {
  std::vector<ServingRun> runs;
  DeviceHints device;
  Versions versions;
};

struct LlamaBenchRun {
  std::string model;  ///< "qwen2 7B Q4_K - Medium"
  std::optional<Bytes> size;
  std::optional<Count> parameters;
  Count prompt = 0;
  Count generated = 0;
  Count depth = 0;
  TokenRate rate;
  TokenRate deviation;
  std::map<std::string, std::string> settings;  ///< by llama-bench's short flags: "ngl", "fa", "ctk"
};
struct LlamaBench {
  std::vector<LlamaBenchRun> runs;
  DeviceHints device;
  Count devices = 1;
  Versions versions;
};

/// Of nccl-tests, out of place.
struct CollectiveRow {
  std::size_t test = 0;  ///< a log can hold several
  Bytes size;
  Seconds time;
  ByteRate bus_rate;
  bool is_wrong = false;
};
struct CollectiveLog {
  std::vector<std::string> tests;  ///< "all_reduce"; empty where the log does not say
  std::vector<CollectiveRow> rows;
  Count ranks = 0;
  Count hosts = 0;
  DeviceHints device;
  bool has_failed = false;
};

/// A test of nvbandwidth's that has results.
struct CopyTest {
  std::string name;
  bool is_latency = false;
  std::vector<double> cells;  ///< bytes copied in a second, or seconds
};
struct CopyLog {
  std::vector<CopyTest> tests;
  Count devices = 0;
  DeviceHints device;
};

struct QueriedDevice {
  DeviceHints device;
  std::optional<Bytes> l2;
  std::optional<Count> cores;
  std::optional<Count> clock_mhz;
  std::optional<ByteRate> bandwidth;
  bool is_integrated = false;
};
struct DeviceQuery {
  std::vector<QueriedDevice> devices;
};

enum class Throttle : std::uint8_t { power, thermal, hardware };
constexpr auto names_of(Throttle /*tag*/) { return make_names("power", "thermal", "hardware"); }

/// Of one column of a log.
struct Samples {
  Count count = 0;
  double sum = 0;
  double most = 0;
};
inline std::optional<double> mean_of(const Samples& samples) {
  return samples.count > 0 ? std::optional(samples.sum / static_cast<double>(samples.count)) : std::nullopt;
}
inline std::optional<double> most_of(const Samples& samples) {
  return samples.count > 0 ? std::optional(samples.most) : std::nullopt;
}

enum class SmiField : std::uint8_t {
  utilization,
  memory_used,
  memory_total,
  temperature,
  // From here on, only while it is busy.
  memory_activity,
  power,
  power_limit,
  clock,
  most_clock,
  link_width,
  most_link_width,
};
constexpr auto names_of(SmiField /*tag*/) {
  return make_names("utilization", "memory used", "memory total", "temperature", "memory activity", "power",
                    "power limit", "clock", "most clock", "link width", "most link width");
}

/// What nvidia-smi logged of one GPU. Shares are from 0 to 1, sizes in bytes and clocks in MHz.
struct MonitoredGpu {
  std::string index;  ///< its own, or else its place in the log
  std::string name;
  Count samples = 0;
  Count busy_samples = 0;
  std::optional<Seconds> span;
  EnumMap<SmiField, Samples> gauges;
  EnumMap<Throttle, Samples> throttles;  ///< one where it holds the clock down, in the busy samples
};
struct MonitorLog {
  std::vector<MonitoredGpu> gpus;
};

/// From vLLM's /metrics. Totals are since the server started; gauges are the highest that any scrape saw.
struct ServerMetrics {
  Count scrapes = 1;
  std::optional<Share> cache_use;
  std::optional<Count> running;
  std::optional<Count> waiting;
  std::optional<Count> preemptions;
  std::optional<Count> requests;
  std::optional<Count> input_tokens;
  std::optional<Count> output_tokens;
  std::optional<Share> prefix_hit_rate;
  std::optional<Seconds> mean_ttft;
  std::optional<Seconds> mean_tpot;
  std::optional<Seconds> mean_queueing;
  std::optional<Seconds> mean_latency;
};

}  // namespace tierline
