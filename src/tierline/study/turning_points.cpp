#include "tierline/study/turning_points.hpp"

#include <algorithm>

#include "tierline/core/error.hpp"
#include "tierline/study/search.hpp"

namespace tierline {
namespace {

// Far enough for any real deployment. Batch and context go further if the user's own values do.
constexpr Count searched_batch = Count{1} << 16U;
constexpr Count searched_tokens = Count{1} << 20U;

/// One phase of a deployment along one dimension.
struct Sweep {
  const Deployment& deployment;
  const Setup& setup;
  PhaseKind phase;
  Dimension dimension;

  /// A workload whose last step is the one to look at.
  [[nodiscard]] Workload workload_at(Count value) const {
    const Workload& given = deployment.workload;
    const Count batch = dimension == Dimension::batch ? value : given.batch;
    Workload workload{batch, dimension == Dimension::input ? value : given.input, 1};
    if (phase == PhaseKind::decode)
      workload = {batch, (dimension == Dimension::context ? value : middle_context(given)) - 1, 2};
    workload.prefix = std::min(given.prefix, workload.input - 1);
    return workload;
  }

  [[nodiscard]] PipelinePhase price_at(Count value) const {
    return price_pipeline(setup, deployment, workload_at(value), phase);
  }

  [[nodiscard]] Resource limit_at(Count value) const { return limit_of(price_at(value).phase.floor); }

  /// A decode step follows a prompt, so it sees two tokens at least.
  [[nodiscard]] Count first() const { return dimension == Dimension::context ? 2 : 1; }

  [[nodiscard]] Count last() const {
    const Workload& given = deployment.workload;
    if (dimension == Dimension::input) return searched_tokens;  // a long prefill in chunks is slow to price
    return dimension == Dimension::batch ? std::max(searched_batch, given.batch)
                                         : std::max(searched_tokens, given.input + given.output);
  }

  [[nodiscard]] bool fits_at(Count value) const {
    try {
      return fits(capacity_for(setup, deployment, workload_at(value)));
    } catch (const InputError&) {
      return false;  // too large to count
    }
  }

  [[nodiscard]] TurningPoint point(TurningPoint::Kind kind, Count value, Resource before) const {
    return {kind, phase, dimension, value, limit_at(value), before, fits_at(value)};
  }
};

void add_changes_of_limit(const Sweep& sweep, std::vector<TurningPoint>& points) {
  Count from = sweep.first();
  Resource limit = sweep.limit_at(from);
  while (const auto change = first_where(from + 1, sweep.last(),
                                         [&](Count value) { return sweep.limit_at(value) != limit; })) {
    points.push_back(sweep.point(TurningPoint::Kind::new_limit, *change, limit));
    from = *change;
    limit = points.back().limit;
  }
  if (from == sweep.first())
    points.push_back(sweep.point(TurningPoint::Kind::same_limit, sweep.last(), limit));
}

void add_kv_crossing(const Sweep& sweep, std::vector<TurningPoint>& points) {
  const std::size_t last = sweep.setup.stages.size() - 1;
  const Program last_listing = listing_of(sweep.setup, last);
  const auto crossing = first_where(sweep.first(), sweep.last(), [&](Count value) {
    const PipelinePhase priced = sweep.price_at(value);
    const Program& program = priced.busiest == last ? last_listing : sweep.setup.stages[priced.busiest];
    const auto bytes = [&](Role role) {
      return traffic_of(priced.phase.ledger, program, role, Resource::memory) +
             traffic_of(priced.phase.ledger, program, role, Resource::host);
    };
    return bytes(Role::kv_cache) + bytes(Role::index_cache) > bytes(Role::weights) + bytes(Role::experts);
  });
  if (crossing)
    points.push_back(
        sweep.point(TurningPoint::Kind::kv_passes_weights, *crossing, sweep.limit_at(*crossing)));
}

}  // namespace

Count middle_context(const Workload& workload) { return workload.input + (workload.output / 2); }

std::vector<TurningPoint> find_turning_points(const Deployment& deployment, const Setup& setup) {
  std::vector<TurningPoint> points;
  if (has_phase(deployment.workload, PhaseKind::decode)) {
    for (const Dimension dimension : {Dimension::batch, Dimension::context}) {
      const Sweep sweep{deployment, setup, PhaseKind::decode, dimension};
      add_changes_of_limit(sweep, points);
      add_kv_crossing(sweep, points);
    }
  } else {
    add_changes_of_limit({deployment, setup, PhaseKind::prefill, Dimension::batch}, points);
  }
  add_changes_of_limit({deployment, setup, PhaseKind::prefill, Dimension::input}, points);
  return points;
}

}  // namespace tierline
