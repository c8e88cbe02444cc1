#include "tierline/cli/commands.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/diagnose/measured_device.hpp"
#include "tierline/io/file.hpp"
#include "tierline/report/inspect_report.hpp"

namespace tierline::cli {
namespace {

constexpr Count usual_rows = 12;

Outcome run_inspect(const Arguments& arguments) {
  InspectOptions options{arguments.choice<Tool>("--as")};
  if (arguments.has("--device")) options.machine = read_machine(arguments, arguments.text("--device"));
  refuse_if(arguments.has("--set") && !options.machine, "--set needs a device", "name one with --device");
  refuse_if(arguments.has("--index") && !arguments.has("--save"), "--index chooses the device to save",
            "add --save FILE");
  const Count rows = arguments.count("--top", max_count).value_or(usual_rows);
  const Count index = arguments.count("--index", limits::devices, 0).value_or(0);
  const std::vector<std::string> names = arguments.all("FILE");
  const std::vector<std::filesystem::path> paths(names.begin(), names.end());
  require_apart(arguments, {"--save", "--out"}, files_among(paths));
  const Inspection inspection = inspect(paths, options);
  if (arguments.has("--save")) write_atomically(arguments.text("--save"), device_file_of(inspection, index));
  return {inspect_report(inspection, static_cast<std::size_t>(rows))};
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .summary = "What a profile, a log or a benchmark says is wrong, and what to do",
          .parameters =
              {{"FILE", "",
                "From ncu, torch.profiler (or a folder of ranks), nsys stats, rocprof, ptxas -v, a PyTorch "
                "snapshot or out-of-memory message, vLLM, SGLang, llama-bench, nccl-tests, nvbandwidth, "
                "deviceQuery, nvidia-smi or /metrics; or a trace of requests. - is standard input",
                Parameter::Arity::one_or_more},
               {"--device", "DEVICE", "To hold it against (default: the one that the file names)"},
               set_flag(),
               {"--top", "N", "Findings and rows to show; JSON and CSV have all (default: 12)"},
               {"--as", "FORMAT", "What to read in a log that has several, such as out-of-memory"},
               {"--save", "FILE", "Write deviceQuery, nvbandwidth or nccl-tests as a device file"},
               {"--index", "N", "Which of deviceQuery's devices to save (default: 0)"}},
          .examples = {"inspect examples/trace.json", "inspect examples/transpose.txt --device h100-sxm"},
          .run = run_inspect};
}

}  // namespace tierline::cli
