#pragma once

#include <string>

#include "tierline/report/report.hpp"
#include "tierline/train/assessment.hpp"

namespace tierline {

inline constexpr EnumMap<Moment::Point, const char*> point_words{
    {"start", "forward, first layer", "forward, last layer", "forward, loss", "backward, loss",
     "backward, last layer", "backward, first layer", "backward, embedding", "update"}};

/// "Fits: a device needs 61.2 GiB and has 79.1 GiB."
std::string describe_fit(const Assessment& assessment);

/// The peak item by item, memory over the step, and the stages of a pipeline.
void add_training_memory(Report& report, const Assessment& assessment);

}  // namespace tierline
