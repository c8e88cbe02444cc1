#pragma once

#include <filesystem>
#include <span>

#include "tierline/gate/indicators.hpp"

namespace tierline {

using Thresholds = EnumMap<Indicator, std::optional<double>>;

/// One point of a scenario's matrix.
struct ScenarioEntry {
  std::string name;
  std::string place;  ///< for messages
  FlagValues flags;   ///< with "MODEL", as the file has them
  std::vector<std::filesystem::path> files;
  Thresholds budgets;
  Thresholds tolerances;  ///< shares by which each may be worse than in the baseline
};

struct Scenario {
  std::vector<ScenarioEntry> entries;
  std::optional<std::filesystem::path> baseline;
  Versions versions;
};

/// `flags` are those that a deployment may have, without their dashes. Paths are from the file's folder.
Scenario read_scenario(const std::filesystem::path& path, std::span<const std::string_view> flags);

}  // namespace tierline
