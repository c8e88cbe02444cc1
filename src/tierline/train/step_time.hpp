#pragma once

#include <optional>

#include "tierline/estimate/estimate.hpp"
#include "tierline/train/step_plan.hpp"

namespace tierline {

/// Of one device in a step: no scheduled bytes.
Totals totals_of(const StepPlan& plan, const TrainingStage& stage);

/// With the waits that the schedule of a pipeline forces.
Floor floor_of(const StepPlan& plan);

/// The turns of every stage, with the pipeline's bubble.
Timeline timeline_of(const StepPlan& plan);

/// One stage by itself: one phase, or else all.
Timeline timeline_of(const StepPlan& plan, const TrainingStage& stage,
                     std::optional<TrainingPhase> phase = {});

Platform platform_of(const Training& training);

Estimator estimator_for(const Training& training);

/// Those that no evidence can close, such as techniques that no measured run of the engine used.
std::vector<Gap> gaps_of(const Training& training, const TrainingLayout& layout);

Job job_of(const StepPlan& plan);

}  // namespace tierline
