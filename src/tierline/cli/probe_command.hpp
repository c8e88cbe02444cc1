#pragma once

#include <cstdint>
#include <functional>

#include "tierline/cli/command.hpp"
#include "tierline/probe/probe.hpp"

namespace tierline::cli {

/// What to probe. It holds no pointer, so that it can be sent to other ranks as it is.
struct ProbeRequest {
  enum class On : std::uint8_t { either, cpu, gpu };

  SurveyScope scope;
  On on = On::either;
  std::optional<int> gpu;
};

using Prober = std::function<Probe(const ProbeRequest&, const Progress&)>;

/// From --on, --threads and --memory.
ProbeRequest read_probe_request(const Arguments& arguments, Depth depth);

/// The GPU that is asked for, or the first if any will do. Throws InputError if it must have one that is
/// absent.
std::optional<int> choose_gpu(const ProbeRequest& request);

/// Measures that GPU and the CPU.
Probe probe_machine(const ProbeRequest& request, const Progress& progress);

std::string host_name();

Command probe_command(const Progress& progress, const Prober& prober);

}  // namespace tierline::cli
