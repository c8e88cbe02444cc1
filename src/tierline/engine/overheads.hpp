#pragma once

#include "tierline/engine/profile.hpp"
#include "tierline/lower/plan.hpp"

namespace tierline {

/// What an engine holds on a device beside weights and caches.
struct Overheads {
  Bytes activations;  ///< with its workspaces, at their peak
  Bytes graphs;
  Bytes context;
  Bytes runtime;
  Bytes allocator;
};

inline Bytes sum_of(const Overheads& overheads) {
  return overheads.activations + overheads.graphs + overheads.context + overheads.runtime +
         overheads.allocator;
}

/// All but the activations.
Overheads fixed_overheads(const EngineProfile& profile, const Model& model, const Plan& plan,
                          const Machine& machine);

/// The room for caches is `fraction` of `base`, less `charged`.
struct PoolRule {
  Bytes base;
  Bytes charged;
};
PoolRule pool_rule(const EngineProfile& profile, Bytes total, Bytes weights, const Overheads& overheads);

inline Bytes pool_bytes(const PoolRule& rule, double fraction) {
  return scaled(rule.base, fraction) - rule.charged;
}

/// `chunk_tokens` is that of one attention group.
double default_fraction(const EngineProfile& profile, const Machine& machine, const Parallelism& parallel,
                        Count chunk_tokens, bool speculates);

/// What the collective library keeps on each of `ranks` devices.
Bytes collective_buffers(const EngineProfile& profile, Count ranks, const Machine& machine);

}  // namespace tierline
