#pragma once

#include <vector>

#include "tierline/estimate/fitting.hpp"

namespace tierline::refit {

/// A knob for every constant that the sample uses, at each level from all devices down to one product under
/// one era of an engine. The narrower its scope, the less a knob is expected to move, so that what is common
/// to several devices carries over to the next.
std::vector<Knob> knobs_for(const Sample& sample, const Calibration& base);

}  // namespace tierline::refit
