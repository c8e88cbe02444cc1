#include "tierline/train/played_schedule.hpp"

#include <algorithm>

namespace tierline {

std::vector<std::vector<PlayedSlot>> play_schedule(const Assessment& assessment) {
  using enum TrainingPhase;
  constexpr Count most_stages = 16;
  constexpr Count most_passes = 128;
  const TrainingLayout& layout = assessment.trial.layout;
  const Count stages = layout.pipeline;
  const Count passes = assessment.micro_batches * layout.virtual_stages;
  if (stages > most_stages || passes > most_passes) return {};
  Seconds whole;
  for (const TrainingPhase phase : every<TrainingPhase>) whole += assessment.phases[phase].estimate.time;
  const auto time_of = [&](Count stage, TrainingPhase phase) {
    return assessment.stages[stage].busy * (assessment.phases[phase].estimate.time / whole);
  };

  // A micro-batch passes every virtual stage forwards, and then backwards. These are the ends of each such
  // place's turns.
  const Count places = stages * layout.virtual_stages;
  std::vector<std::vector<Seconds>> ends(2 * places);
  std::vector<std::vector<PlayedSlot>> played(stages);
  const auto free_at = [&](Count stage) {
    return played[stage].empty() ? Seconds{} : played[stage].back().start + played[stage].back().length;
  };
  // False if the slot must wait for a neighbour that has not been played yet.
  const auto play = [&](Count stage, const Slot& slot) {
    const Count forwards = (static_cast<Count>(slot.chunk) * stages) + stage;
    const Count place = slot.is_backward ? (2 * places) - 1 - forwards : forwards;
    const std::size_t turn = ends[place].size();
    if (place > 0 && ends[place - 1].size() <= turn) return false;
    const TrainingPhase phase = slot.is_backward ? backward : forward;
    played[stage].push_back({phase, std::max(free_at(stage), place > 0 ? ends[place - 1][turn] : Seconds{}),
                             time_of(stage, phase) / static_cast<double>(passes)});
    ends[place].push_back(free_at(stage));
    return true;
  };
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    for (Count stage = 0; stage < stages; ++stage) {
      const std::vector<Slot> slots = slots_of(layout, stage, assessment.micro_batches);
      while (played[stage].size() < slots.size() && play(stage, slots[played[stage].size()]))
        has_moved = true;
    }
  }
  for (Count stage = 0; stage < stages; ++stage)
    played[stage].push_back({optimizer, free_at(stage), time_of(stage, optimizer)});
  return played;
}

}  // namespace tierline
