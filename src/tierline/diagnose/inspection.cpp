#include "tierline/diagnose/inspection.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/diagnose/benchmark_findings.hpp"
#include "tierline/diagnose/compiler_findings.hpp"
#include "tierline/diagnose/hardware_findings.hpp"
#include "tierline/diagnose/kernel_findings.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

namespace fs = std::filesystem;

void require_some(bool has_any, std::string_view what) {
  refuse_if(
      !has_any, fmt::format("it holds no {}", what),
      "check that the run finished and the file is whole; if it has other output too, pick that with --as");
}

/// One overload for each kind of recording.
class Inspector {
 public:
  Inspector(Tool tool, Warnings warnings, const InspectOptions& options)
      : m_result{.tool = tool, .warnings = std::move(warnings)}, m_options(options) {}

  void operator()(const KernelProfile& profile) {
    require_some(!profile.kernels.empty(), "kernels");
    match(profile.device);
    InspectedKernels seen{readings_of(profile.kernels, profile.device)};
    for (const auto& [counter, what] :
         {std::pair(Counter::time, "a time"), std::pair(Counter::dram_bytes, "a count of DRAM's bytes")}) {
      Count lacking = 0;
      for (const KernelStats& kernel : profile.kernels)
        lacking += kernel.counters[counter] ? 0 : kernel.launches;
      if (lacking > 0 && total_of(profile.kernels, counter))
        m_result.warnings.push_back(fmt::format("The totals leave out {} without {}.",
                                                count_of(lacking, "launch", "launches"), what));
    }
    m_result.diagnosis = diagnose_kernels(seen.kernels, profile, m_result.tool);
    m_result.subject = std::move(seen);
  }

  void operator()(DeviceTrace& trace) {
    std::vector<TraceAnalysis> ranks = analyze(std::move(trace));
    (*this)(ranks);
  }

  void operator()(std::vector<TraceAnalysis>& ranks) {
    require_some(!ranks.empty(), "kernels and no operators");
    std::ranges::stable_sort(ranks, {}, &TraceAnalysis::rank);
    InspectedTrace seen{std::move(ranks)};
    const TraceAnalysis& trace = seen.ranks[seen.critical = critical_rank(seen.ranks)];
    match(trace.device);
    auto& machine = m_result.machine;
    if (machine && trace.is_cpu && !is_cpu(*machine))
      throw InputError("it has no work on a GPU, so it cannot be held against " + machine->name,
                       "use --device local after `tierline probe`, or trace with ProfilerActivity.CUDA");
    seen.kernels = readings_of(trace.kernels, trace.device);
    for (const OperatorCalls& calls : trace.operators)
      seen.operators.push_back(machine ? price_calls(calls, *machine, m_result.warnings)
                                       : PricedCalls{calls});
    const bool is_amd =
        m_result.tool == Tool::rocprof || (trace.device.units && trace.device.architecture.empty());
    m_result.diagnosis = diagnose_trace(seen.ranks, seen.operators, seen.kernels, is_amd);
    if (!machine && !seen.operators.empty())
      m_result.diagnosis.unknown.insert(
          m_result.diagnosis.unknown.begin(),
          {"the device's peaks, and so the operators' floors",
           trace.is_cpu ? "tierline probe --quick && tierline inspect FILE --device local"
                        : "tierline inspect FILE --device DEVICE"});
    if (trace.overlap_in_streams > trace.busy / 100) {
      m_result.warnings.push_back(fmt::format(
          "Kernels of one stream overlap for {}. Graphs and early launches do that, and so do faulty "
          "timestamps; busy time counts it once.",
          display(trace.overlap_in_streams)));
    }
    if (seen.ranks.size() > 1 && !trace.collectives.empty() && waits_for_others(seen.ranks).empty())
      m_result.warnings.emplace_back(
          "The ranks ran different numbers of collectives, so no straggler is looked for.");
    m_result.subject = std::move(seen);
  }

  void operator()(const MemorySnapshot& snapshot) {
    require_some(!snapshot.segments.empty() || !snapshot.events.empty(), "memory");
    InspectedMemory seen{state_of(snapshot), snapshot.segments, snapshot.holders};
    m_result.diagnosis = diagnose(snapshot, seen.state);
    m_result.subject = std::move(seen);
  }

  template <class Log>
    requires std::is_constructible_v<Inspected, Log>
  void operator()(Log& log) {
    if constexpr (requires { log.runs; }) require_some(!log.runs.empty(), "results");
    if constexpr (requires { log.tests; }) require_some(!log.tests.empty(), "results");
    if constexpr (requires { log.functions; }) require_some(!log.functions.empty(), "functions");
    if constexpr (requires { log.gpus; }) require_some(!log.gpus.empty(), "samples");
    if constexpr (std::is_same_v<Log, DeviceQuery>) {
      require_some(!log.devices.empty(), "device with its memory");
      m_result.machine = m_options.machine;
    }
    if constexpr (requires { log.device; }) match(log.device);
    if constexpr (requires { diagnose(log, m_result.machine); }) {
      m_result.diagnosis = diagnose(log, m_result.machine);
    } else {
      m_result.diagnosis = diagnose(log);
    }
    m_result.subject = std::move(log);
  }

  Inspection finish() && {
    if (!m_guess.empty()) m_result.diagnosis.assumptions.push_back(m_guess);
    return std::move(m_result);
  }

 private:
  void match(const DeviceHints& hints) {
    MatchedDevice device = match_device(hints, m_options.machine);
    m_result.device_name = hints.name;
    m_result.machine = std::move(device.machine);
    m_guess = device.assumption;
    if (!device.warning.empty()) m_result.warnings.push_back(device.warning);
  }

  [[nodiscard]] std::vector<KernelReading> readings_of(const std::vector<KernelStats>& kernels,
                                                       const DeviceHints& hints) const {
    std::vector<KernelReading> readings;
    readings.reserve(kernels.size());
    for (const KernelStats& kernel : kernels)
      readings.push_back(read_kernel(kernel, hints, m_result.machine));
    return readings;
  }

  Inspection m_result;
  const InspectOptions& m_options;
  std::string m_guess;
};

/// As PyTorch names them, in the folder and in those within it.
std::vector<fs::path> traces_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = lower_case(entry->path().filename().string());
    if (!name.starts_with('.') && (name.ends_with(".json") || name.ends_with(".json.gz")))
      files.push_back(entry->path());
  }
  refuse_if(error || files.empty(),
            folder.string() + (error ? ": " + error.message() : ": the folder has no .json or .json.gz file"),
            "give a folder with the traces of a run's ranks, or one file");
  std::ranges::sort(files);
  return files;
}

/// A file at a time, so that only one is in memory. Their names are never shown, since they name hosts.
Inspection inspect_ranks(const std::vector<fs::path>& files, const InspectOptions& options) {
  std::vector<TraceAnalysis> ranks;
  Warnings warnings;
  Tool tool = Tool::kineto;
  for (std::size_t i = 0; i < files.size(); ++i) {
    RecordedFile file;
    try {
      file = read_recording(files[i], options.tool);
    } catch (const UnknownContent&) {
      warnings.push_back(fmt::format("File {} by name is no profile, and is left out.", i + 1));
      continue;
    }
    auto* trace = std::get_if<DeviceTrace>(&file.recording);
    if (trace == nullptr)
      throw InputError(files[i].string() + " is no trace",
                       "only the traces of a run's ranks go together; inspect it alone");
    tool = file.tool;
    const std::string name =
        trace->rank ? fmt::format("Rank {}", *trace->rank) : fmt::format("File {}", i + 1);
    const bool is_repeat = trace->rank && std::ranges::count(ranks, trace->rank, &TraceAnalysis::rank) > 0;
    if (is_repeat) {
      warnings.push_back(name + " has several traces; only the first by name is read.");
      continue;
    }
    for (const std::string& warning : file.warnings) warnings.push_back(fmt::format("{}: {}", name, warning));
    std::vector<TraceAnalysis> own = analyze(std::move(*trace));
    if (own.empty()) warnings.push_back(name + " has no work, and is left out.");
    std::ranges::move(own, std::back_inserter(ranks));
  }
  warnings.erase(std::ranges::unique(warnings).begin(), warnings.end());
  Inspector inspector(tool, std::move(warnings), options);
  inspector(ranks);
  return std::move(inspector).finish();
}

}  // namespace

std::vector<fs::path> files_among(std::span<const fs::path> paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    std::error_code unused;
    std::ranges::move(fs::is_directory(path, unused) ? traces_in(path) : std::vector{path},
                      std::back_inserter(files));
  }
  return files;
}

Inspection inspect(RecordedFile file, const std::string& name, const InspectOptions& options) {
  const std::string cut_off = file.warnings.empty() ? "" : " (" + file.warnings.front() + ")";
  Inspector inspector(file.tool, std::move(file.warnings), options);
  within((name == "-" ? "standard input" : name) + cut_off, [&] { std::visit(inspector, file.recording); });
  return std::move(inspector).finish();
}

Inspection inspect(std::span<const fs::path> paths, const InspectOptions& options) {
  const std::vector<fs::path> files = files_among(paths);
  if (files.size() > 1) return inspect_ranks(files, options);
  return inspect(read_recording(files.front(), options.tool), files.front().string(), options);
}

}  // namespace tierline
