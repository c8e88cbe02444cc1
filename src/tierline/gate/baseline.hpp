#pragma once

#include <filesystem>

#include "tierline/gate/indicators.hpp"

namespace tierline {

enum class Binding : std::uint8_t { model, device, workload, software };
constexpr auto names_of(Binding /*tag*/) { return make_names("model", "device", "workload", "software"); }

/// Measurements, and what they are of. Each of those is a line of text, which is stored with its SHA-256.
struct BoundRun {
  EnumMap<Binding, std::string> subject;
  Observed observed;
};

/// The text depends on what was run and never on a prediction, so a later release gives the same.
BoundRun bound_run_of(const Reconciliation& files, const std::optional<Deployment>& deployment,
                      const FlagValues& flags, const Versions& versions);

/// By the deployments' names.
using Baseline = std::map<std::string, BoundRun>;

Baseline read_baseline(const std::filesystem::path& path);

/// Refuses to replace a file that is no baseline, or a newer release's.
void save_baseline(const Baseline& baseline, const std::filesystem::path& path);

}  // namespace tierline
