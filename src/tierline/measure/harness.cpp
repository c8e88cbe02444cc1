#include "tierline/measure/harness.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <vector>

namespace tierline {
namespace {

/// Between the two nearest samples, as NumPy does it.
Seconds quantile(std::span<const Seconds> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  const std::size_t above = std::min(below + 1, sorted.size() - 1);
  return sorted[below] + (sorted[above] - sorted[below]) * (place - static_cast<double>(below));
}

/// The repetitions that fill a sample. The search for them is also the warm-up. It goes by the fastest run so
/// far, since the first pays for page faults and loading code, and any other may be interrupted.
Count warm_up(const Trial& trial, Seconds sample) {
  constexpr double most_growth = 16;
  constexpr Count most_repetitions = Count{1} << 30U;
  Seconds each = trial.run(1);
  for (Count repetitions = 1;;) {
    if (repetitions > most_repetitions)
      throw WrongResult("a kernel takes no time, however often it is repeated");
    const auto done = static_cast<double>(repetitions);
    each = std::min(each, trial.run(repetitions) / done);
    if (each * done >= sample) return repetitions;
    // Aiming a little high spares a last small step.
    repetitions = static_cast<Count>(std::ceil(std::min(done * most_growth, 1.2 * (sample / each))));
  }
}

}  // namespace

void require_right(bool is_right, const std::string& kernel) {
  if (!is_right) throw WrongResult("the result of " + kernel + " differs from its reference");
}

Statistics summarize(std::span<const Seconds> samples, Share tolerance) {
  std::vector<Seconds> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted, {}, &Seconds::value);
  const Seconds median = quantile(sorted, 0.5);
  const Share spread{(quantile(sorted, 0.75) - quantile(sorted, 0.25)) / median};
  const std::size_t trimmed = sorted.size() / 5;
  const auto kept = std::span(sorted).subspan(trimmed, sorted.size() - (2 * trimmed));
  // For normal noise, a median's standard error is 1.253 sigma / sqrt(n), and the quartiles are 1.349 sigma
  // apart.
  const Share error = spread * (1.253 / 1.349 / std::sqrt(static_cast<double>(sorted.size())));
  return {
      .median = median,
      .trimmed_mean = std::accumulate(kept.begin(), kept.end(), Seconds{}) / static_cast<double>(kept.size()),
      .fastest = sorted.front(),
      .spread = spread,
      .samples = std::ssize(sorted),
      .is_settled = error <= tolerance};
}

Statistics measure(const Trial& trial, const Effort& effort) {
  const Seconds least = trial.evict ? Seconds{} : effort.sample;
  Count repetitions = warm_up(trial, least);
  constexpr int most_warm_ups = 3;
  int warm_ups = 1;
  std::vector<Seconds> samples;
  for (Seconds spent;;) {
    if (trial.evict) trial.evict();
    const Seconds time = trial.run(repetitions);
    // A sample this short shows that the whole warm-up was held up.
    if (time < least / 4 && warm_ups++ < most_warm_ups) {
      repetitions = warm_up(trial, least);
      samples.clear();
      spent = {};
      continue;
    }
    samples.push_back(time / static_cast<double>(repetitions));
    spent += time;
    if (std::ssize(samples) < effort.least_samples) continue;
    const Statistics statistics = summarize(samples, effort.tolerance);
    // An eviction can take far longer than the work, so a cold trial gets the least samples.
    if (statistics.is_settled || spent >= effort.budget || trial.evict) {
      trial.check();
      return statistics;
    }
  }
}

Seconds time_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return {std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
}

}  // namespace tierline
