#include "tierline/refit/knobs.hpp"

#include <map>
#include <optional>
#include <set>
#include <span>

namespace tierline::refit {
namespace {

enum class Grain : std::uint8_t { all, group, each, era };

struct Level {
  Kinship device;
  Grain engine;
  Grain variant;
  double spread;
  Grain part = Grain::each;
};

using enum Grain;
using enum Kinship;

constexpr auto kernel_levels = std::to_array<Level>({
    {kind, all, all, 2},
    {kind, all, group, 1},
    {kind, all, each, 0.9},
    {memory, all, all, 0.6},
    {architecture, all, all, 0.8},
    {architecture, all, group, 0.5},
    {architecture, all, each, 0.45},
    {product, all, all, 0.3},
    {product, all, each, 0.2},
    {kind, era, all, 0.6},
    {kind, era, group, 0.5},
    {kind, era, each, 0.45},
    {architecture, era, all, 0.5},
    {architecture, era, group, 0.4},
    {architecture, era, each, 0.35},
    {product, era, all, 0.15},
    {own, all, all, 1},
});

/// An engine brings its own kernel for one collective, and leaves the others to the library.
constexpr auto collective_levels = std::to_array<Level>({
    {kind, all, all, 2},
    {kind, all, each, 1},
    {vendor, all, all, 0.5},
    {architecture, all, all, 0.8},
    {architecture, all, each, 0.6},
    {product, all, all, 0.4},
    {product, all, each, 0.3},
    {kind, group, each, 2},
    {architecture, group, each, 0.6},
    {kind, era, each, 0.6},
    {architecture, era, each, 0.5},
    {product, era, each, 0.2},
    {own, all, all, 1},
});

constexpr auto model_levels = std::to_array<Level>({
    {kind, group, all, 0.5},
    {kind, group, group, 0.4},
    {kind, each, all, 0.4},
    {kind, era, all, 1},
    {kind, era, all, 0.5, group},
    {kind, era, group, 0.7},
    {kind, era, each, 0.5},
    {vendor, each, all, 0.8},
    {vendor, each, group, 0.6},
    {vendor, era, all, 0.6},
    {vendor, era, each, 0.5},
    {memory, era, all, 0.4},
    {architecture, era, all, 0.4},
    {architecture, era, all, 0.3, group},
    {architecture, era, each, 0.3},
    {architecture, era, all, 0.3, all},
    {product, era, all, 0.2},
    {product, era, all, 0.25, all},
});

/// One processor was measured, so nothing tells its traits from those of all.
constexpr auto cpu_levels = std::to_array<Level>({
    {kind, all, all, 2},
    {kind, all, group, 1.5},
    {kind, all, each, 1.5},
});

/// The runs of each engine that trains come from few sources, so none says anything of another. Another
/// vendor has libraries of its own.
constexpr auto training_levels = std::to_array<Level>({
    {kind, each, all, 1.5},
    {kind, each, each, 0.7},
    {vendor, each, all, 6},
    {vendor, each, each, 4},
    {architecture, each, all, 0.7},
    {architecture, each, each, 0.5},
    {product, each, all, 0.3},
});

/// Runs of training are few, and all have large kernels: they say nothing of the finer terms.
bool is_told_by_training(Constant constant, Part part) {
  using enum Constant;
  if (is_step(part)) return constant == latency_us || constant == rank_us || constant == dispatch_us;
  if (part >= Part::link)
    return constant == bandwidth || constant == exposed || constant == rank_growth || constant == rank_loss;
  return constant == slowdown ||
         (part != Part::streaming &&
          (constant == output_passes || constant == vector_work || constant == input_passes));
}

/// Shares of a peak are known far better beforehand than latencies are.
double spread_of(Constant constant) {
  switch (constant) {
    case Constant::slowdown: return 0.12;
    case Constant::bandwidth: return 0.08;
    case Constant::compute: return 0.15;
    case Constant::energy_pj: return 0.25;
    case Constant::unit_gb_s:
    case Constant::cache_speed:
    case Constant::cache_reach: return 0.3;
    default: return 0.5;
  }
}

std::span<const Level> levels_for(const Platform& platform, Part part) {
  if (is_cpu(platform)) return cpu_levels;
  if (trains(platform)) return training_levels;
  if (platform.whole_model) return model_levels;
  return part >= Part::link ? std::span<const Level>(collective_levels) : kernel_levels;
}

template <class Enum>
std::string name_at(Grain grain, Enum value) {
  if (grain == all) return "";
  return std::string(grain == group ? group_of(value) : name_of(value));
}

std::optional<Scope> scope_at(const Level& level, const Platform& platform, KernelClass kernels,
                              const Calibration& base) {
  const auto& engine = platform.engine;
  if (platform.device[level.device].empty() || (level.engine != all && !engine)) return std::nullopt;
  Scope scope;
  if (engine)
    scope =
        level.engine == era ? era_of(base, *engine) : Scope{.engine = name_at(level.engine, engine->kind)};
  scope.device = platform.device[level.device];
  scope.part = name_at(level.part, kernels.part);
  scope.variant = kernels.variant == Variant::any ? "" : name_at(level.variant, kernels.variant);
  scope.whole_model = platform.whole_model && !is_cpu(platform);
  return scope;
}

using Cells = std::set<std::pair<Platform, KernelClass>>;

/// The kernels of servers were also timed alone, on many devices. What a single device shows beyond that is
/// no trait of the engine, and stays with the device.
Scope confined(Scope scope, const Platform& platform, Part part, const Cells& cells) {
  if (!scope.whole_model || is_step(part) || !platform.engine || !is_gpu_server(platform.engine->kind))
    return scope;
  Scope anywhere = scope;
  anywhere.device.clear();
  if (std::ranges::all_of(cells, [&](const auto& cell) {
        return cell.first.device[product] == platform.device[product] || !holds_on(anywhere, cell.first);
      }))
    scope.device = platform.device[product];
  return scope;
}

}  // namespace

std::vector<Knob> knobs_for(const Sample& sample, const Calibration& base) {
  Cells cells;
  for (const Observation* observation : sample) {
    for (const KernelClass kernels : classes_in(observation->job.timeline))
      cells.emplace(observation->job.platform, kernels);
  }
  std::map<std::pair<Scope, Constant>, double> spreads;
  for (const auto& [platform, kernels] : cells) {
    const Constants constants = constants_for(base, platform, kernels);
    for (const Level& level : levels_for(platform, kernels.part)) {
      const auto wide = scope_at(level, platform, kernels, base);
      if (!wide) continue;
      const Scope scope = confined(*wide, platform, kernels.part, cells);
      for (const Constant constant : every<Constant>) {
        // How PCIe copes with many ranks is a trait of the host that was measured.
        const bool is_the_hosts = kernels.part == Part::pcie && constant == Constant::rank_loss;
        if (constants[constant] == 0 || (trains(platform) && !is_told_by_training(constant, kernels.part)) ||
            (is_the_hosts && level.device < (platform.whole_model ? product : own)))
          continue;
        double& spread = spreads[{scope, constant}];
        spread = std::max(spread, level.spread * spread_of(constant));
      }
    }
  }
  std::vector<Knob> knobs;
  knobs.reserve(spreads.size());
  for (const auto& [key, spread] : spreads) knobs.push_back({key.first, key.second, spread});
  return knobs;
}

}  // namespace tierline::refit
