#pragma once

#include <string>
#include <vector>

#include "tierline/train/trial.hpp"

namespace tierline {

struct TrainingAdvice {
  std::string change;  ///< the flags to use
  std::string cost;
  LayoutTrial trial;
  std::string limit_name;
};

/// For a run that fits, the single changes that make it faster and still fit. For one that does not, those
/// that make room. Those that fit come first, and then the fastest.
std::vector<TrainingAdvice> advise(const Training& training, const LayoutTrial& now);

}  // namespace tierline
