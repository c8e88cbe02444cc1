#pragma once

#include "tierline/reconcile/comparison.hpp"
#include "tierline/reconcile/kernel_map.hpp"

namespace tierline {

/// A whole step of a trace, with the work that it did.
struct KnownStep {
  TracedStep traced;
  Step step;
  PhaseKind phase = PhaseKind::prefill;
};

/// The engine and the number format that a trace shows, and those that it only suggests.
std::pair<FlagValues, FlagValues> flags_of(const DeviceTrace& trace);

/// Takes the work from vLLM's annotations, or from shapes, or else from the claim. Throws InputError if the
/// trace is of another model, has no whole step, or does not say what it ran.
std::vector<KnownStep> known_steps(const DeviceTrace& trace, const KernelMap& map, const Claim& claim,
                                   const Deployment& deployment, std::vector<std::string>& notes);

}  // namespace tierline
