#pragma once

#include <filesystem>
#include <span>
#include <variant>

#include "tierline/diagnose/device_match.hpp"
#include "tierline/diagnose/memory_findings.hpp"
#include "tierline/diagnose/trace_findings.hpp"

namespace tierline {

struct InspectedKernels {
  std::vector<KernelReading> kernels;
};

struct InspectedTrace {
  std::vector<TraceAnalysis> ranks;
  std::size_t critical = 0;  ///< the rank that the rest is of
  std::vector<KernelReading> kernels;
  std::vector<PricedCalls> operators;
};

struct InspectedMemory {
  AllocatorState state;
  std::vector<MemorySegment> segments;
  std::vector<std::string> holders;  ///< of their blocks
};

/// What a recording shows. Small ones stand for themselves.
using Inspected =
    std::variant<InspectedKernels, InspectedTrace, InspectedMemory, CompilerLog, OutOfMemory, ServingRuns,
                 LlamaBench, CollectiveLog, CopyLog, DeviceQuery, MonitorLog, ServerMetrics, RequestTrace>;

struct Inspection {
  Tool tool = Tool::ncu;
  Inspected subject;
  std::string device_name;  ///< as the file has it
  std::optional<Machine> machine;
  Diagnosis diagnosis;
  Warnings warnings;
};

struct InspectOptions {
  std::optional<Tool> tool;
  std::optional<Machine> machine;
};

/// With the traces that a folder holds in its place.
std::vector<std::filesystem::path> files_among(std::span<const std::filesystem::path> paths);

/// `name` is for errors.
Inspection inspect(RecordedFile file, const std::string& name, const InspectOptions& options);

/// One file of any kind; or the traces of several ranks, as files or as a folder. Throws InputError if they
/// hold nothing to look at.
Inspection inspect(std::span<const std::filesystem::path> paths, const InspectOptions& options);

}  // namespace tierline
