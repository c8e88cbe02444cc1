#pragma once

#include "tierline/train/memory.hpp"
#include "tierline/train/step_time.hpp"

namespace tierline {

/// As much of a layout's outcome as it takes to compare it with another.
struct LayoutTrial {
  TrainingLayout layout;
  Bytes peak;
  double fullness = 0;
  bool fits = false;
  Floor floor;
  Seconds time;  ///< the estimate
};

inline LayoutTrial trial_of(const StepPlan& plan, const TrainingMemory& memory, const Floor& floor,
                            Estimator& estimator) {
  const Seconds time = estimator.expected_time(timeline_of(plan), floor.time);
  return {plan.layout, peak_of(memory), fullness_of(memory), fits(memory), floor, time};
}

/// `layout` must be possible.
inline LayoutTrial try_layout(const Training& training, const TrainingLayout& layout) {
  StepPlanner planner(training);
  Estimator estimator = estimator_for(training);
  const StepPlan plan = planner.plan(layout);
  return trial_of(plan, memory_of(plan), floor_of(plan), estimator);
}

}  // namespace tierline
