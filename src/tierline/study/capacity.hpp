#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tierline/study/setup.hpp"

namespace tierline {

/// Where nothing limits a step, the activations are those of a prefill cut into passes of this many tokens,
/// as engines cut it. Eager code does not.
inline constexpr Count prefill_chunk_tokens = 8192;

/// What a device must hold at the peak of a request, whatever runs it.
struct Holdings {
  Bytes weights;
  Bytes vision;
  Bytes prediction;
  Bytes draft;  ///< a draft model's weights
  Bytes kv;
  Bytes index_cache;
  Bytes state;
  Bytes activations;
};

inline Bytes weights_in(const Holdings& held) {
  return held.weights + held.vision + held.prediction + held.draft;
}
inline Bytes caches_in(const Holdings& held) { return held.kv + held.index_cache + held.state; }
inline Bytes stored_in(const Holdings& held) { return weights_in(held) + caches_in(held); }
inline Bytes sum_of(const Holdings& held) { return stored_in(held) + held.activations; }

/// What an engine takes beyond that.
struct Reserves {
  Bytes pages;  ///< part-filled pages, padding, and room for the longest sequence that it must admit
  Bytes workspace;
  Bytes graphs;
  Bytes runtime;
  Bytes allocator;
  Bytes unused;  ///< outside its memory fraction
};

inline Bytes sum_of(const Reserves& kept) {
  return kept.pages + kept.workspace + kept.graphs + kept.runtime + kept.allocator + kept.unused;
}

/// Why a deployment does not fit, other than a full device.
enum class Refusal : std::uint8_t { none, fraction, sequences, context, host };

/// Of the device with the least to spare.
struct Capacity {
  std::size_t stage = 0;
  Bytes total;
  Bytes held_back;
  Holdings held;
  Reserves reserves;
  Bytes kv_per_token;
  Bytes pool;     ///< what an engine has for caches
  Bytes on_host;  ///< what the fullest host keeps for its devices
  /// With an engine, what it logs at start-up. Otherwise, the tokens in sequences of this length that all the
  /// room left could cache. Empty if there is no cache.
  std::optional<Count> kv_pool_tokens;
  std::optional<double> memory_fraction;
  bool is_squeezed = false;  ///< the fraction leaves too little for what the engine keeps outside it
  Refusal refusal = Refusal::none;
};

inline Bytes required(const Capacity& capacity) { return sum_of(capacity.held) + sum_of(capacity.reserves); }
/// Negative if the device is too small.
inline Bytes spare(const Capacity& capacity) {
  return capacity.total - capacity.held_back - required(capacity);
}
inline bool fits(const Capacity& capacity) {
  return spare(capacity).value >= 0 && capacity.refusal == Refusal::none;
}

/// Whether it fits without an engine's reserves, but not with the tenth that engines commonly keep.
inline bool is_tight(const Capacity& capacity) {
  return fits(capacity) && capacity.reserves.runtime.value == 0 && required(capacity) / capacity.total > 0.9;
}

/// The ideal view leaves the engine's reserves and limits out, but keeps where it puts things.
enum class View : std::uint8_t { engine, ideal };

/// Of each stage, for the workload as it is.
std::vector<Capacity> stage_capacities(const Setup& setup, const Deployment& deployment,
                                       const Workload& workload, View view = View::engine);

/// With the deployment's bursts and failed hosts.
Capacity capacity_for(const Setup& setup, const Deployment& deployment, const Workload& workload,
                      View view = View::engine);

Holdings holdings_for(const Setup& setup, std::size_t stage, const Deployment& deployment,
                      const Workload& workload);

/// `workload` with as large a batch as loads a replica the way that `headroom` allows for.
Workload at_peak(const Deployment& deployment, Workload workload, const Headroom& headroom);

// The most that fits with the rest of the workload as it is: zero if nothing does, and empty if all that the
// limits on input allow does.
std::optional<Count> largest_batch(const Setup& setup, const Deployment& deployment,
                                   View view = View::engine);
std::optional<Count> longest_input(const Setup& setup, const Deployment& deployment,
                                   View view = View::engine);

/// Such as "a device is 2.1 GiB short", for a deployment that does not fit.
std::string describe_shortage(const Deployment& deployment, const Capacity& capacity);

}  // namespace tierline
