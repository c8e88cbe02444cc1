#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tierline/estimate/fitting.hpp"

namespace tierline {

/// Gives the whole calibration that a fit to `Sample` leads to.
using Fitter = std::function<Calibration(const Sample&)>;

/// The time that `estimate` would give.
Seconds expected_time(const Observation& observation, const Calibration& calibration);

/// Each observation's time, from a fit that saw nothing of its group. The groups, one name for each
/// observation, are dealt to at most `folds` fits. Empty if there is only one group.
std::vector<Seconds> left_out_times(const Sample& sample, std::span<const std::string> groups,
                                    std::size_t folds, const Fitter& fitter);

struct Weighted {
  double value = 0;
  double weight = 1;
};

/// The least value that has `share` of the weight at or below it.
double quantile(std::vector<Weighted> values, double share);

/// The range that holds four in five of these ratios of measured to estimated time, and the estimate itself.
Evidence evidence_from(Subject subject, const std::vector<Weighted>& ratios);

/// Adds what `observation` covers, unless it is there.
void add_coverage(Evidence& evidence, const Observation& observation, const Calibration& calibration);

}  // namespace tierline
