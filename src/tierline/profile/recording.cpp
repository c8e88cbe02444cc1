#include "tierline/profile/recording.hpp"

#include <functional>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/log_prefix.hpp"
#include "tierline/io/pickle.hpp"
#include "tierline/profile/readers.hpp"
#include "tierline/profile/table_reader.hpp"
#include "tierline/profile/trace_columns.hpp"

namespace tierline {
namespace {

/// What there is to go by at the start of a line.
struct Glimpse {
  std::string line;       ///< without a log's prefix
  std::string keys;       ///< its letters and digits, if it may be a header
  std::string_view json;  ///< the text ahead, if JSON starts here
  Count number = 0;
};

struct Recognizer {
  Tool tool;
  bool (*knows)(const Glimpse&);
  Recording (*read)(LineReader&, Warnings&);
};

template <auto read>
Recording recording_by(LineReader& lines, Warnings& warnings) {
  if constexpr (requires { read(lines, warnings); }) {
    return read(lines, warnings);
  } else {
    return read(lines);
  }
}

Recording read_requests(LineReader& lines, Warnings& warnings) {
  RequestTrace trace = read_request_trace(lines);
  warnings = trace.warnings;
  return trace;
}

/// The names in a header, or the keys of an object.
bool names_request_fields(const Glimpse& glimpse) {
  if (glimpse.number > limits::titles) return false;
  std::string line = glimpse.line;
  std::ranges::replace_if(line, [](char letter) { return mentions(";\t:\"{}", {&letter, 1}); }, ',');
  std::vector<std::string> names;
  for (const std::string_view name : split(line, ',')) names.emplace_back(trimmed(name));
  return count_trace_fields(names, {}) == std::ssize(every<TraceField>);
}

/// Where two would know a line, the first has it.
constexpr auto recognizers = std::to_array<Recognizer>({
    {Tool::kineto,
     [](const Glimpse& at) {
       return mentions_any(at.json, {"\"traceEvents\"", "\"deviceProperties\"", "\"ph\":"});
     },
     recording_by<read_kineto>},
    {Tool::nvbandwidth, [](const Glimpse& at) { return mentions(at.json, "\"nvbandwidth\""); },
     recording_by<read_nvbandwidth_json>},
    {Tool::llama_bench,
     [](const Glimpse& at) { return mentions(at.json, "\"avg_ts\"") || starts_llama_bench_table(at.keys); },
     recording_by<read_llama_bench>},
    {Tool::serving,
     [](const Glimpse& at) { return mentions_any(at.json, {"\"output_throughput\"", "\"avg_latency\""}); },
     recording_by<read_saved_runs>},
    {Tool::serving,
     [](const Glimpse& at) {
       return mentions_any(at.line, {"Serving Benchmark Result", "Traffic request rate:"}) ||
              lists_benchmark_arguments(at.line);
     },
     recording_by<read_printed_runs>},
    {Tool::ncu,
     [](const Glimpse& at) { return mentions(at.keys, "kernelname") && mentions(at.keys, "metricname"); },
     recording_by<read_ncu_details>},
    {Tool::ncu,
     [](const Glimpse& at) {
       return at.keys.starts_with("id") && mentions_any(at.keys, {"kernelname", "functionname"}) &&
              mentions(at.line, "__");
     },
     recording_by<read_ncu_raw>},
    {Tool::ncu, [](const Glimpse& at) { return starts_ncu_launch(at.line); }, recording_by<read_ncu_text>},
    {Tool::nsys, [](const Glimpse& at) { return starts_nsys_table(at.keys); }, read_nsys},
    {Tool::rocprof,
     [](const Glimpse& at) {
       return (mentions(at.keys, "calls") && mentions(at.keys, "totaldurationns")) ||
              (mentions(at.keys, "kernelname") && mentions_any(at.keys, {"gpuid", "agentid", "dispatchid"}));
     },
     read_rocprof},
    {Tool::ptxas,
     [](const Glimpse& at) {
       return mentions_any(at.line, {": Compiling entry function '", ": Function properties for ",
                                     ": Registers are spilled to "});
     },
     recording_by<read_ptxas>},
    {Tool::out_of_memory, [](const Glimpse& at) { return starts_out_of_memory(at.line); },
     recording_by<read_out_of_memory>},
    {Tool::nccl_tests,
     [](const Glimpse& at) {
       return mentions_any(at.line, {"Collective test starting:", "# nThread ", "# Using devices"}) ||
              mentions(at.keys, "timealgbwbusbw");
     },
     recording_by<read_nccl_tests>},
    {Tool::nvbandwidth,
     [](const Glimpse& at) {
       return mentions(at.line, "nvbandwidth Version") ||
              (at.line.starts_with("Running ") && mentions(at.line, "_memcpy_"));
     },
     recording_by<read_nvbandwidth_text>},
    {Tool::device_query, [](const Glimpse& at) { return starts_queried_device(at.line); },
     recording_by<read_device_query>},
    {Tool::nvidia_smi, [](const Glimpse& at) { return at.json.empty() && starts_smi_log(at.line); },
     recording_by<read_smi_log>},
    {Tool::vllm_metrics, [](const Glimpse& at) { return starts_server_metric(at.line); },
     recording_by<read_server_metrics>},
    {Tool::requests, names_request_fields, read_requests},
});

/// A log's line can start with a bracket too, so what follows one decides. That may be on the next line.
bool starts_json(std::string_view line, std::string_view after) {
  line = trimmed(line);
  if (!line.starts_with('{') && !line.starts_with('[')) return false;
  after.remove_prefix(std::min(after.find_first_not_of('\n'), after.size()));
  const std::string_view rest =
      line.size() > 1 ? line.substr(1) : without_log_prefix(after.substr(0, after.find('\n')));
  return trimmed(rest).starts_with(line.front() == '{' ? '"' : '{');
}

/// It never takes the line that it knows, which may be all of a large file.
const Recognizer* find_recognizer(LineReader& lines, std::optional<Tool> wanted) {
  constexpr std::size_t line_bytes = 65536;
  constexpr std::size_t json_bytes = std::size_t{4} << 20U;
  constexpr Count most_json_tries = 8;
  Count json_tries = 0;
  for (; !lines.ahead(1).empty(); lines.next()) {
    const std::string_view ahead = lines.ahead(line_bytes).substr(0, line_bytes);
    const std::string_view whole = ahead.substr(0, ahead.find('\n'));
    if (whole.empty()) continue;
    Glimpse glimpse{.line = std::string(without_log_prefix(whole)), .number = lines.line()};
    const std::size_t prefix = whole.size() - glimpse.line.size();
    // No header has a figure at its start, and most lines of a log do.
    if (glimpse.line.substr(0, 8).find_first_of("0123456789") == std::string::npos)
      glimpse.keys = column_key(glimpse.line);
    if (starts_json(glimpse.line, ahead.substr(whole.size())) && json_tries++ < most_json_tries)
      glimpse.json = lines.ahead(json_bytes).substr(0, json_bytes);
    for (const Recognizer& recognizer : recognizers) {
      if (recognizer.tool != wanted.value_or(recognizer.tool) || !recognizer.knows(glimpse)) continue;
      if (prefix > 0) lines.drop_log_prefixes();
      return &recognizer;
    }
  }
  return nullptr;
}

/// Their formats are their makers' own. A name counts only where the content is binary and does not decide.
void refuse_binary_report(std::string_view start, const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  const std::string file =
      path == "-" ? "FILE" : shell_word((path.string().starts_with('-') ? "." / path : path).string());
  const bool is_binary = mentions(start.substr(0, 4096), std::string_view("\0\0\0", 3));
  const auto refuse = [&](const char* what, const std::string& command) {
    throw InputError(fmt::format("it is {}", what), "export it, and inspect that: " + command);
  };
  if (start.starts_with(std::string_view("NVR\0", 4)) ||
      (is_binary && mentions_any(extension, {"ncu-rep", "cuprof"})))
    refuse("a binary report of Nsight Compute",
           fmt::format("ncu --import {} --csv --page raw > report.csv", file));
  const bool is_database = start.starts_with("SQLite format 3");
  if (is_database && mentions(start, "rocpd_"))
    refuse("a database of rocprof", fmt::format("rocpd convert -i {} --output-format csv", file));
  if (start.starts_with("NVIDIA Tegra Profiler Report") || is_database ||
      (is_binary && mentions_any(extension, {"nsys-rep", "qdrep"}))) {
    refuse("a binary report of Nsight Systems",
           fmt::format("nsys stats --report cuda_gpu_trace --format csv {} > trace.csv", file));
  }
  refuse_if(start.starts_with("PK\3\4"), "it is a zip archive, or a file of torch.save",
            "unpack it; for a snapshot, use torch.cuda.memory._dump_snapshot()");
}

}  // namespace

RecordedFile read_recording(const std::filesystem::path& path, std::optional<Tool> wanted) {
  ByteStream bytes(path);
  bytes.forgive_cut();
  RecordedFile file;
  within(bytes.name(), [&] {
    refuse_if(bytes.peek().empty(), "the file is empty", "check that the tool wrote it");
    refuse_binary_report(bytes.peek(), path);
  });
  if (starts_like_pickle(bytes.peek()) && wanted.value_or(Tool::snapshot) == Tool::snapshot) {
    file.tool = Tool::snapshot;
    file.recording = read_snapshot(bytes, file.warnings);
    return file;
  }
  LineReader lines(std::move(bytes));
  const Recognizer* recognizer = find_recognizer(lines, wanted);
  if (recognizer == nullptr) {
    throw UnknownContent(fmt::format("{}: nothing in it is {}", lines.name(),
                                     wanted ? fmt::format("the output of {}", name_of(*wanted))
                                            : "output that tierline knows"),
                         "`tierline inspect --help` lists the tools; keep a table's header");
  }
  file.tool = recognizer->tool;
  bool ran_out = false;
  lines.watch([&](std::string_view line) { ran_out = ran_out || starts_out_of_memory(line); });
  file.recording = recognizer->read(lines, file.warnings);
  if (ran_out && file.tool != Tool::out_of_memory)
    file.warnings.emplace_back("The file also has an out-of-memory message, which --as out-of-memory reads.");
  if (lines.bytes().is_cut_off() && file.warnings.empty())
    file.warnings.emplace_back("The compressed file is cut off; what it holds is read.");
  return file;
}

}  // namespace tierline
