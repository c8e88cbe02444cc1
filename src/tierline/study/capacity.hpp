#pragma once

#include <optional>

#include "tierline/study/deployment.hpp"

namespace tierline {

/// Engines cut a long prefill into passes of about this many tokens, which bounds the activations. Eager code
/// does not.
inline constexpr Count prefill_chunk_tokens = 8192;

/// What the busiest device holds at the peak of a request, with no engine's reserves.
struct Capacity {
  Bytes total;
  Bytes held_back;
  Bytes weights;
  Bytes vision;
  Bytes prediction;
  Bytes kv;
  Bytes index_cache;
  Bytes state;
  Bytes activations;
  Bytes kv_per_token;
  Count tokens = 0;  ///< in all sequences, at the end
};

Capacity capacity_for(const Program& program, const Workload& workload, const Deployment& deployment);

inline Bytes required(const Capacity& capacity) {
  return capacity.weights + capacity.vision + capacity.prediction + capacity.kv + capacity.index_cache +
         capacity.state + capacity.activations;
}
/// Negative if the deployment does not fit.
inline Bytes spare(const Capacity& capacity) {
  return capacity.total - capacity.held_back - required(capacity);
}
inline bool fits(const Capacity& capacity) { return spare(capacity).value >= 0; }

/// Whether it fits with less to spare than the tenth that serving engines commonly keep for themselves.
inline bool is_tight(const Capacity& capacity) {
  return fits(capacity) && required(capacity) / capacity.total > 0.9;
}

/// Tokens, in sequences of this length, that all the room left by the rest could cache. Empty if there is no
/// cache.
std::optional<Count> kv_pool_tokens(const Capacity& capacity);

// The most that fits with the rest of the workload as it is: zero if nothing does, and empty if all that the
// limits on input allow does.
std::optional<Count> largest_batch(const Program& program, const Deployment& deployment);
std::optional<Count> longest_input(const Program& program, const Deployment& deployment);

}  // namespace tierline
