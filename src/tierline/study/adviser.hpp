#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "tierline/study/advice.hpp"

namespace tierline {

/// A gain that shows as 1.00x.
inline constexpr double negligible_gain = 0.005;

inline double best_gain(const Advice& advice) {
  return std::max({advice.gain, advice.request_gain, advice.estimated_gain, advice.estimated_request_gain})
      .value;
}

/// Tries changes to a deployment, one at a time. A technique is one function that calls consider().
struct Adviser {
  const Deployment& base;
  const Evaluation& now;
  PhaseKind focus;
  Estimates expected = estimates_of(base, now);
  std::vector<Advice> advice;

  [[nodiscard]] Deployment changed(const std::function<void(Deployment&)>& edit) const;
  [[nodiscard]] Resource limit() const { return limit_of(now.phases[focus].floor); }
  [[nodiscard]] bool needs_room() const { return !fits(now.capacity); }

  /// Words for what a change costs, which may quote its figures.
  using Cost = std::function<std::string(const Advice&)>;

  /// Prices `deployment` and files the result, unless it is impossible or only does harm.
  void consider(std::string change, const Deployment& deployment, const Cost& cost);
  void consider(std::string change, const Deployment& deployment, const std::string& cost);
};

/// False also for a deployment that is impossible.
bool would_fit(const Deployment& deployment);

void try_formats(Adviser& adviser);
void try_hardware(Adviser& adviser);
void try_parallelism(Adviser& adviser);
void try_offload(Adviser& adviser);
void try_techniques(Adviser& adviser);

}  // namespace tierline
