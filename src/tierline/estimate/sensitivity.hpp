#pragma once

#include <span>
#include <vector>

#include "tierline/estimate/timeline.hpp"

namespace tierline {

/// For each class of `tuning`, the seconds by which the timeline grows for each unit of the logarithm of each
/// constant that is `wanted`. In a pipeline it takes the stages to be alike.
std::vector<Constants> slopes_of(const Timeline& timeline, Tuning tuning,
                                 std::span<const std::vector<Constant>> wanted);

}  // namespace tierline
