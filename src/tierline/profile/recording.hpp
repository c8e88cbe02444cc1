#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tierline/core/error.hpp"
#include "tierline/profile/device_trace.hpp"
#include "tierline/profile/logs.hpp"
#include "tierline/profile/request_trace.hpp"
#include "tierline/profile/snapshot.hpp"

namespace tierline {

using Warnings = std::vector<std::string>;

/// What a tool recorded. It never holds a host's or a user's name, a folder, a prompt or generated text.
using Recording =
    std::variant<KernelProfile, DeviceTrace, CompilerLog, MemorySnapshot, OutOfMemory, ServingRuns,
                 LlamaBench, CollectiveLog, CopyLog, DeviceQuery, MonitorLog, ServerMetrics, RequestTrace>;

enum class Tool : std::uint8_t {
  ncu,
  kineto,
  nsys,
  rocprof,
  ptxas,
  snapshot,
  out_of_memory,
  serving,
  llama_bench,
  nccl_tests,
  nvbandwidth,
  device_query,
  nvidia_smi,
  vllm_metrics,
  requests,
};
constexpr auto names_of(Tool /*tag*/) {
  return make_names("ncu", "pytorch-trace", "nsys", "rocprof", "ptxas", "pytorch-snapshot", "out-of-memory",
                    "serving-benchmark", "llama-bench", "nccl-tests", "nvbandwidth", "device-query",
                    "nvidia-smi", "vllm-metrics", "requests");
}

/// For a caller that looks through a folder.
struct UnknownContent : InputError {
  using InputError::InputError;
};

struct RecordedFile {
  Tool tool = Tool::ncu;
  Recording recording;
  Warnings warnings;
};

/// Streams a file, which may be compressed; "-" is standard input. It goes by the first content that it
/// knows, or that is `wanted`'s. Throws InputError if there is none, with the command that exports a binary
/// report.
RecordedFile read_recording(const std::filesystem::path& path, std::optional<Tool> wanted = {});

}  // namespace tierline
