#include "tierline/estimate/validation.hpp"

#include <algorithm>
#include <set>

#include "tierline/core/parallel.hpp"

namespace tierline {

Seconds expected_time(const Observation& observation, const Calibration& calibration) {
  const auto time = [&](const Job& job) {
    return Estimator(job.platform, job.chip, calibration).expected_time(job.timeline, job.floor);
  };
  return observation.relist ? time(observation.relist(calibration)) : time(observation.job);
}

std::vector<Seconds> left_out_times(const Sample& sample, std::span<const std::string> groups,
                                    std::size_t folds, const Fitter& fitter) {
  const std::set<std::string> distinct(groups.begin(), groups.end());
  const std::vector<std::string> names(distinct.begin(), distinct.end());
  if (names.size() < 2) return {};
  folds = std::min(folds, names.size());
  const auto fold_of = [&](std::size_t row) {
    return static_cast<std::size_t>(std::ranges::lower_bound(names, groups[row]) - names.begin()) % folds;
  };
  std::vector<Seconds> times(sample.size());
  in_parallel(folds, [&](std::size_t fold) {
    Sample seen;
    for (std::size_t row = 0; row < sample.size(); ++row) {
      if (fold_of(row) != fold) seen.push_back(sample[row]);
    }
    const Calibration calibration = fitter(seen);
    for (std::size_t row = 0; row < sample.size(); ++row) {
      if (fold_of(row) == fold) times[row] = expected_time(*sample[row], calibration);
    }
  });
  return times;
}

double quantile(std::vector<Weighted> values, double share) {
  std::ranges::sort(values, {}, &Weighted::value);
  double left = 0;
  for (const Weighted& each : values) left += share * each.weight;
  constexpr double rounding = 1e-9;
  for (const Weighted& each : values) {
    left -= each.weight;
    if (left <= rounding) return each.value;
  }
  return values.empty() ? 0 : values.back().value;
}

Evidence evidence_from(Subject subject, const std::vector<Weighted>& ratios) {
  return {.subject = subject,
          .rows = std::ssize(ratios),
          .low = std::min(quantile(ratios, 0.1), 1.0),
          .high = std::max(quantile(ratios, 0.9), 1.0)};
}

void add_coverage(Evidence& evidence, const Observation& observation, const Calibration& calibration) {
  for (const Scope& scope : covered_by(observation.job, calibration)) {
    const auto place = std::ranges::lower_bound(evidence.covered, scope);
    if (place == evidence.covered.end() || *place != scope) evidence.covered.insert(place, scope);
  }
}

}  // namespace tierline
