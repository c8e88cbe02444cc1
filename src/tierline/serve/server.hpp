#pragma once

#include <string>

#include "tierline/profile/requests.hpp"
#include "tierline/study/capacity.hpp"

namespace tierline {

/// A deployment with an engine, started for some requests. Its replicas are alike.
struct Server {
  Deployment deployment;  ///< its workload is the longest request that it takes
  Setup setup;
  Scheduling rules;
  PoolLayout pool;                     ///< of one replica, on the devices of the stage that runs out first
  Count sequences = 1;                 ///< the most that a replica runs
  Count step_tokens = 1;               ///< the most in a step of one attention group
  bool sequences_fill_memory = false;  ///< it is their slots or their state that sets that limit
  bool cuts_prompts = true;
  Count longest = 0;     ///< a request with more tokens is rejected
  std::string obstacle;  ///< why the model cannot load, if it cannot
};

/// `clients` is the most requests that can be there at a time. The deployment must have an engine.
Server start_server(Deployment deployment, const Requests& requests, Count clients);

/// SGLang lets prompts share steps with decoding only if it is asked to.
inline bool needs_mixing_flag(const Deployment& deployment) {
  return deployment.engine && deployment.engine->kind == EngineKind::sglang &&
         deployment.engine->scheduling.mixes;
}

/// The tokens that a sequence adds in a step of decode, its drafts included.
inline Count decode_tokens(const Server& server) { return 1 + drafted_tokens(server.deployment); }

/// What a request of so many tokens has in the cache at its end. The last is never fed back, and no draft
/// goes beyond it.
inline Count most_cached(Count tokens) { return tokens - 1; }

}  // namespace tierline
