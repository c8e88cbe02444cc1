#include "tierline/cli/probe_command.hpp"

#include <array>
#include <ctime>
#include <filesystem>

#include <fmt/chrono.h>
#include <fmt/core.h>
#include <unistd.h>

#include "tierline/core/limits.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/cpu/survey.hpp"
#include "tierline/gpu/survey.hpp"
#include "tierline/io/file.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/probe/local_device.hpp"
#include "tierline/report/probe_report.hpp"

namespace tierline::cli {
namespace {

/// "cpu", "gpu" or "gpu:1".
void parse_processor(std::string_view typed, ProbeRequest& request) {
  const std::size_t colon = typed.find(':');
  const bool is_gpu = require_name(typed.substr(0, colon), make_names("cpu", "gpu"), "processor") == 1;
  request.on = is_gpu ? ProbeRequest::On::gpu : ProbeRequest::On::cpu;
  if (colon == std::string_view::npos) return;
  refuse_if(!is_gpu, "only a GPU takes a number", "choose processors with taskset");
  request.gpu = static_cast<int>(parse_count(typed.substr(colon + 1), 0, limits::devices));
}

/// A file that cannot be written is refused before the probe takes its time.
SavedDevice prepare_destination(const Arguments& arguments) {
  SavedDevice destination{arguments.text("--save"), !arguments.has("--save")};
  if (destination.is_local) {
    destination.path = local_device_path().string();
    std::error_code reported_below;
    std::filesystem::create_directories(local_device_path().parent_path(), reported_below);
  }
  try {
    require_writable(destination.path);
  } catch (const InputError& error) {
    throw InputError(error.cause(), "choose a place that can be written with --save FILE");
  }
  if (arguments.has("--out") && arguments.text("--out") != "-") {
    require_writable(arguments.text("--out"));
    const auto real = [](const std::string& path) {
      return std::filesystem::weakly_canonical(std::filesystem::absolute(path));
    };
    refuse_if(real(arguments.text("--out")) == real(destination.path),
              "--out would replace the device file with the report", "give each a file of its own");
  }
  return destination;
}

Outcome run_probe(const Arguments& arguments, const Progress& progress, const Prober& prober) {
  const ProbeRequest request =
      read_probe_request(arguments, arguments.has("--quick") ? Depth::quick : Depth::full);
  const SavedDevice destination = prepare_destination(arguments);
  const Probe probe = prober(request, progress);
  const bool has_failed = has_failures(probe.cpu.checks) || has_failures(device_of(probe).checks);
  if (!describes_a_device(probe)) return {probe_report(probe, std::nullopt), true};
  try {
    const Document file{destination.path, device_file_of(probe)};
    read_device(file);  // one that cannot be read must not replace one that can
    write_atomically(file.name, file.text);
  } catch (const InputError& error) {
    Report report = probe_report(probe, std::nullopt);
    report.warnings.emplace_back(error.what());
    return {report, true};
  }
  return {probe_report(probe, destination), has_failed};
}

}  // namespace

ProbeRequest read_probe_request(const Arguments& arguments, Depth depth) {
  ProbeRequest request{scope_at(depth)};
  request.scope.threads = arguments.count("--threads", limits::devices);
  request.scope.memory = arguments.parsed("--memory", parse_probe_memory);
  if (arguments.has("--on")) within("--on", [&] { parse_processor(arguments.text("--on"), request); });
  return request;
}

std::optional<int> choose_gpu(const ProbeRequest& request) {
  if (request.on == ProbeRequest::On::cpu) return std::nullopt;
  const gpu::Census census = gpu::take_census();
  if (census.gpus == 0) {
    refuse_if(request.on == ProbeRequest::On::gpu, "--on gpu: " + census.absence,
              "leave the flag out to use the CPU");
    return std::nullopt;
  }
  refuse_if(
      request.gpu >= census.gpus,
      fmt::format("--on gpu:{}: this process sees {}", request.gpu.value_or(0), count_of(census.gpus, "GPU")),
      "they are numbered from 0, after CUDA_VISIBLE_DEVICES");
  return request.gpu.value_or(0);
}

Probe probe_machine(const ProbeRequest& request, const Progress& progress) {
  Probe probe{.depth = request.scope.depth,
              .host = host_name(),
              .date = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))};
  const std::optional<int> gpu = choose_gpu(request);
  if (!gpu && request.on != ProbeRequest::On::cpu) probe.gpu_absence = gpu::take_census().absence;
  try {
    if (gpu) probe.gpu = gpu::survey(*gpu, request.scope, part_of(progress, 0, 0.5));
  } catch (const InputError& error) {
    if (request.on == ProbeRequest::On::gpu) throw;
    probe.gpu_absence = error.what();
  }
  SurveyScope on_host = request.scope;
  // Beside a GPU, a quick probe wants only the host's memory.
  if (probe.gpu && on_host.depth == Depth::quick) on_host.depth = Depth::brief;
  probe.cpu = cpu::survey(on_host, part_of(progress, probe.gpu ? 0.5 : 0, 1));
  return probe;
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "this host";
}

Command probe_command(const Progress& progress, const Prober& prober) {
  return {.name = "probe",
          .summary = "Measure this machine's memory, arithmetic and links, and save it as the device local",
          .parameters =
              {{"--quick", "", "Fewer sizes and samples: seconds, not a minute", Parameter::Arity::no_value},
               {"--on", "cpu|gpu|gpu:N", "The device to describe (default: the first GPU, if there is one)"},
               {"--threads", "N", "Use at most this many (default: all that the system allows)"},
               {"--memory", "SIZE", "Use at most this much (default: what it takes to get past the caches)"},
               {"--save", "FILE", "Write the device file here, and leave local as it is"}},
          .examples = {"probe --quick", "probe --on cpu --threads 8 --save workstation.toml"},
          .run = [progress, prober](const Arguments& arguments) {
            return run_probe(arguments, progress, prober);
          }};
}

}  // namespace tierline::cli
