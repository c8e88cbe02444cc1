#pragma once

#include <optional>

#include "tierline/ledger/floor.hpp"
#include "tierline/lower/plan.hpp"

namespace tierline {

/// A fixed batch of equal requests.
struct Workload {
  Count batch = 1;
  Count input = 1024;
  Count output = 128;
};

/// A model on some devices, as the user states it. Empty formats take their defaults.
struct Deployment {
  Model model;
  Machine machine;
  Workload workload;
  std::optional<WeightScheme> weights;
  std::optional<Format> kv;
  Count tensor_parallel = 1;
  Fusion fusion = Fusion::full;
  AttentionKernel attention = AttentionKernel::flash;
  Overlap overlap = Overlap::full;
  Routing routing;
  double headroom = 0;  ///< the share of capacity that is held back
};

inline Plan plan_for(const Deployment& deployment) {
  const Storage storage = choose_storage(deployment.model, deployment.weights, deployment.kv);
  return {.numerics = choose_numerics(storage, deployment.machine),
          .tensor_parallel = deployment.tensor_parallel,
          .fusion = deployment.fusion,
          .attention = deployment.attention,
          .routing = deployment.routing};
}

/// The step that ends a request. The last token is sampled but never fed back, so it is not cached.
inline Step last_step(const Workload& workload) {
  if (workload.output == 1) return prefill_step(workload.batch, workload.input);
  return decode_step(workload.batch, workload.input + workload.output - 2);
}

}  // namespace tierline
