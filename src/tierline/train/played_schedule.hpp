#pragma once

#include "tierline/train/assessment.hpp"

namespace tierline {

struct PlayedSlot {
  TrainingPhase phase = TrainingPhase::forward;
  Seconds start;
  Seconds length;
};

/// For a picture: each stage's slots, as early as its neighbours allow. A stage's estimated time is dealt out
/// as the busiest one's is. Empty if there are more than a picture can hold.
std::vector<std::vector<PlayedSlot>> play_schedule(const Assessment& assessment);

}  // namespace tierline
