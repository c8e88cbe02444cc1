#pragma once

#include <functional>
#include <span>
#include <stdexcept>

#include "tierline/core/display.hpp"
#include "tierline/core/units.hpp"

namespace tierline {

/// How long to spend on one figure.
struct Effort {
  /// Work is repeated until a sample lasts this long, so that the clock's cost vanishes.
  Seconds sample{0.002};
  Seconds budget{0.05};  ///< sampling ends here, settled or not
  Count least_samples = 7;
  Share tolerance{0.005};  ///< samples have settled when their median's standard error is within this
};

/// Of the time that one repetition takes.
struct Statistics {
  Seconds median;
  Seconds trimmed_mean;  ///< without the fastest and the slowest fifth
  Seconds fastest;
  Share spread;  ///< the interquartile range over the median
  Count samples = 0;
  bool is_settled = false;
};

/// Work to be timed.
struct Trial {
  std::function<Seconds(Count repetitions)> run;  ///< by whichever clock suits the processor
  std::function<void()> check;  ///< throws WrongResult unless the last run computed what it should
  std::function<void()> evict;  ///< if set, every sample is one repetition after this has emptied the caches
};

/// A kernel's result differs from its reference, so its time means nothing.
class WrongResult : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void require_right(bool is_right, const std::string& kernel);

/// Warms up, samples until the median settles, and checks the result. What it does next depends only on the
/// times that `run` returns, so processes that agree on those stay in step.
Statistics measure(const Trial& trial, const Effort& effort);

/// For one sample or more.
Statistics summarize(std::span<const Seconds> samples, Share tolerance);

/// By the host's steady clock.
Seconds time_of(const std::function<void()>& work);

}  // namespace tierline
