#pragma once

#include <string>
#include <vector>

#include "tierline/core/display.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline {

/// One change to a deployment, and what its rebuilt ledger says.
struct Advice {
  std::string change;  ///< the flags to use, where flags can make it
  std::string cost;
  Seconds floor;  ///< of the phase in focus
  Resource limit = Resource::memory;
  std::string limit_name;
  Factor gain;  ///< in the ceiling on tokens/s in all, for the phase in focus
  Factor request_gain;
  Seconds estimate;
  Factor estimated_gain;  ///< the same two, between estimates
  Factor estimated_request_gain;
  bool fits = false;
};

/// Every change that applies: those that fit first, then by estimated gain.
std::vector<Advice> advise(const Deployment& deployment, const Evaluation& now, PhaseKind focus);

}  // namespace tierline
