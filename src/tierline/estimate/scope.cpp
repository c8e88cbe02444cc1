#include "tierline/estimate/scope.hpp"

#include <algorithm>
#include <utility>

#include "tierline/core/text.hpp"

namespace tierline {
namespace {

std::string memory_kind(const Machine& machine) {
  const auto& memory = machine.tiers[Resource::memory];
  const std::string name = lower_case(memory ? memory->name : "");
  for (const char* kind : {"hbm", "gddr"}) {
    if (name.starts_with(kind)) return kind;
  }
  return "";
}

/// "sm90". From Blackwell on, the minor number no longer tells the chips' kernels apart.
std::string architecture_of(const Machine& machine) {
  const std::string capability = value_of(machine.compute_capability).value_or("");
  const auto numbers = split(capability, '.');
  if (lower_case(machine.vendor) != "nvidia" || numbers.size() != 2) return "";
  return "sm" + std::string(numbers.front()) + std::string(numbers.front().size() > 1 ? "0" : numbers.back());
}

template <class Enum>
bool is_named(const std::string& name, Enum value) {
  return name.empty() || name == name_of(value) || name == group_of(value);
}

}  // namespace

Platform platform_of(const Machine& machine, std::optional<EngineRelease> engine, bool whole_model) {
  Platform platform{.engine = std::move(engine), .whole_model = whole_model};
  platform.device[Kinship::product] = machine.product;
  platform.device[Kinship::own] = machine.name;
  for (const std::string& change : machine.overrides) {
    if (!change.starts_with("peak.") && !change.starts_with("memory.bandwidth")) continue;
    platform.device[Kinship::own] += (std::exchange(platform.is_altered, true) ? ", " : " with ") + change;
  }
  platform.device[Kinship::kind] = is_cpu(machine) ? "cpu" : "accelerator";
  if (is_cpu(machine)) return platform;
  platform.device[Kinship::vendor] = lower_case(machine.vendor);
  platform.device[Kinship::memory] = memory_kind(machine);
  platform.device[Kinship::architecture] = architecture_of(machine);
  const auto& memory = machine.tiers[Resource::memory];
  platform.is_probed = memory && memory->bandwidth && memory->bandwidth->confidence == Confidence::probed;
  return platform;
}

std::string_view group_of(EngineKind engine) {
  if (purpose_of(engine) == Purpose::training) return "trainer";
  return is_gpu_server(engine) ? "server" : name_of(engine);
}

std::string releases_in(const Scope& scope) {
  std::string text = scope.engine;
  if (!scope.since.empty()) text += " from " + name_of(scope.since);
  return scope.before.empty() ? text : text + " before " + name_of(scope.before);
}

bool holds_on(const Scope& scope, const Platform& platform) {
  if (scope.whole_model && !platform.whole_model) return false;
  const bool has_device = scope.device.empty() || (platform.is_probed && scope.device == "probed") ||
                          std::ranges::count(platform.device.values, scope.device) > 0;
  if (!has_device || scope.engine.empty()) return has_device;
  const auto& engine = platform.engine;
  return engine && is_named(scope.engine, engine->kind) && engine->version >= scope.since &&
         (scope.before.empty() || engine->version < scope.before);
}

bool holds_for(const Scope& scope, KernelClass kernels) {
  return is_named(scope.part, kernels.part) && is_named(scope.variant, kernels.variant);
}

}  // namespace tierline
