#include "tierline/study/capacity_caveats.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/study/engine_capacity.hpp"

namespace tierline {
namespace {

void note_engine(Caveats& caveats, const EngineProfile& engine, const Deployment& deployment,
                 const Capacity& capacity) {
  const StepLimits limits =
      limits_for(deployment, at_peak(deployment, deployment.workload, deployment.headroom));
  std::vector<std::string> settings{count_of(limits.sequences, "sequence") + " of " +
                                    count_of(limits.context, "token")};
  if (capacity.memory_fraction)
    settings.push_back(fmt::format("a memory fraction of {}", *capacity.memory_fraction));
  caveats.assumptions.push_back(
      fmt::format("{} is started for up to {}. Its profile is the one from release {} on: {}.", engine.title,
                  list_of(settings, "and"), engine.since, engine.source));
  const std::vector<std::string>& vendors = engine.limits.vendors;
  const std::string& vendor = deployment.machine.vendor;
  if (!vendors.empty() && !vendor.empty() && std::ranges::count(vendors, vendor) == 0)
    caveats.warnings.push_back(fmt::format(
        "This profile of {} is not for {}'s devices, and it may not run there.", engine.title, vendor));
  if (engine.paging.windows == Windows::grouped && capacity.held.state.value > 0) {
    caveats.assumptions.emplace_back(
        "With recurrent layers, vLLM starts only if --max-num-seqs is within its pages of state.");
  }
  if (capacity.is_squeezed && capacity.refusal != Refusal::fraction) {
    caveats.warnings.push_back(fmt::format(
        "This memory fraction leaves {} little room for graphs and workspaces, and it may run out; lower it.",
        engine.title));
  }
}

/// Whether under a twentieth of a shared memory is left, where the device's figure has no margin of its own.
bool starves_system(const Machine& machine, const Capacity& capacity) {
  const auto& memory = machine.tiers[Resource::memory];
  const bool has_margin = memory && memory->capacity && memory->capacity->confidence == Confidence::assumed;
  // An engine with a budget fills it.
  const Bytes left =
      capacity.held_back + capacity.reserves.unused + (capacity.memory_fraction ? Bytes{} : spare(capacity));
  return !has_margin && fits(capacity) && left / capacity.total < 0.05;
}

}  // namespace

void note_capacity(Caveats& caveats, const Deployment& deployment, const Setup& setup,
                   const Capacity& capacity) {
  if (deployment.engine) note_engine(caveats, *deployment.engine, deployment, capacity);
  if (!deployment.engine && deployment.speculation && capacity.held.state.value > 0)
    caveats.left_out.emplace_back(
        "From capacity: a recurrent state for each drafted token, which engines keep.");
  if (is_tight(capacity))
    caveats.warnings.emplace_back(
        "This fits with under 10% to spare, and serving engines commonly reserve that much.");
  if (!deployment.engine && !deployment.speculation && setup.stages.back().idle.prediction.value > 0) {
    caveats.assumptions.emplace_back(
        "Prediction layers count towards capacity and are not run. Engines load them only to speculate.");
  }
  if (has_unified_memory(deployment.machine)) {
    (starves_system(deployment.machine, capacity) ? caveats.warnings : caveats.assumptions)
        .emplace_back(
            "The system and other programs share this memory; hold room back for them with --headroom.");
  } else if (capacity.on_host > capacity.held.weights &&
             !tierline::capacity(deployment.machine, Resource::host)) {
    caveats.assumptions.push_back(fmt::format(
        "The host has room for its {}; to check that, add --host-memory SIZE.", display(capacity.on_host)));
  }
  caveats.left_out.emplace_back(
      deployment.engine
          ? "From capacity: LoRA adapters, log-probabilities of prompts, and other programs on the device."
          : "From capacity: LoRA adapters, and an engine's context, workspaces, graphs and part-filled "
            "pages. Name one with --engine to count those.");
}

}  // namespace tierline
