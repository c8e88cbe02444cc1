#include "tierline/estimate/validation.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <set>
#include <thread>

namespace tierline {

Seconds expected_time(const Observation& observation, const Calibration& calibration) {
  return std::max(total_of(time_of(observation.job, calibration)), observation.job.floor);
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
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t fold = next++; fold < folds; fold = next++) {
      Sample seen;
      for (std::size_t row = 0; row < sample.size(); ++row) {
        if (fold_of(row) != fold) seen.push_back(sample[row]);
      }
      const Calibration calibration = fitter(seen);
      for (std::size_t row = 0; row < sample.size(); ++row) {
        if (fold_of(row) == fold) times[row] = expected_time(*sample[row], calibration);
      }
    }
  };
  std::vector<std::future<void>> workers(
      std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, folds));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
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
