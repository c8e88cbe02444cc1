#pragma once

#include <cstdint>
#include <vector>

#include "tierline/study/evaluation.hpp"

namespace tierline {

/// What is varied while the rest of the deployment stays as it is.
enum class Dimension : std::uint8_t { batch, context, input };
constexpr auto names_of(Dimension /*tag*/) { return make_names("batch", "context", "input"); }

struct TurningPoint {
  enum class Kind : std::uint8_t {
    new_limit,          ///< from `value` on, `limit` limits the phase instead of `before`
    same_limit,         ///< `limit` holds all the way to `value`, where the search ended
    kv_passes_weights,  ///< from `value` on, the cache moves more bytes than the weights do
  };

  Kind kind = Kind::new_limit;
  PhaseKind phase = PhaseKind::decode;
  Dimension dimension = Dimension::batch;
  Count value = 0;
  Resource limit = Resource::memory;
  Resource before = Resource::memory;
  bool fits = false;
};
constexpr auto names_of(TurningPoint::Kind /*tag*/) {
  return make_names("new_limit", "same_limit", "kv_passes_weights");
}

/// The tokens that the middle step of decode attends to. The batch is varied at this context.
Count middle_context(const Workload& workload);

std::vector<TurningPoint> find_turning_points(const Deployment& deployment, const Setup& setup);

}  // namespace tierline
