#pragma once

#include "tierline/study/launch_settings.hpp"

/// The commands that time or profile a deployment under its engine. Each is empty if the engine has none.
namespace tierline {

inline constexpr const char* script_file = "measure.py";
/// The requests that each client of a server sends.
inline constexpr Count rounds_of_clients = 8;

class BenchCommands {
 public:
  /// The deployment has an engine.
  BenchCommands(Deployment deployment, ServedNames names)
      : m_deployment(std::move(deployment)), m_names(std::move(names)) {}

  [[nodiscard]] bool needs_script() const;
  /// `file` gets the result. A cold run is the first after loading, done once.
  [[nodiscard]] std::string fixed_batch(const Workload& workload, bool is_cold,
                                        const std::string& file) const;
  /// `workload.batch` clients. The server is started apart.
  [[nodiscard]] LaunchCommand server(const Workload& workload) const;
  [[nodiscard]] std::string clients(const Workload& workload, const std::string& file,
                                    std::size_t seed) const;
  /// Not a pipeline, a draft or replicas, nor vLLM before it had --profiler-config.
  [[nodiscard]] bool can_be_traced(const Workload& workload) const;
  /// With the file or the folder that it writes.
  [[nodiscard]] std::pair<std::string, std::string> torch_trace(const Workload& workload) const;
  /// A program for a profiler to start, and whether it marks the run that counts.
  [[nodiscard]] std::pair<std::string, bool> profiled_program(const Workload& workload) const;

 private:
  [[nodiscard]] EngineKind kind() const;
  [[nodiscard]] std::string llama_bench() const;
  [[nodiscard]] std::string script(const Workload& workload) const;
  [[nodiscard]] std::string one_batch(const Workload& workload) const;

  Deployment m_deployment;
  ServedNames m_names;
};

}  // namespace tierline
