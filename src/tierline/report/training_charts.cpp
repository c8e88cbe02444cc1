#include <fmt/core.h>

#include "tierline/report/study_charts.hpp"
#include "tierline/report/training_memory_tables.hpp"
#include "tierline/train/played_schedule.hpp"

namespace tierline {
namespace {

Chart memory_chart(const TrainingMemory& memory) {
  using enum Holding;
  BarChart bars{{"", Bytes{}},
                {"weights and state", "saved activations", "working", "buffers", "reserves"},
                {},
                {{as_traffic(memory.total).value, "the device: " + display(memory.total)}}};
  for (const auto& [point, held] : memory.fullest.moments) {
    const std::array sizes{sum_of(held, weights, optimizer_state), held[saved_activations],
                           sum_of(held, temporaries, logits),
                           sum_of(held, gathered_weights, unreduced_gradients),
                           sum_of(memory.fullest.peak.held, workspaces, runtime)};
    BarChart::Lane& lane = bars.lanes.emplace_back(BarChart::Lane{
        point_words[point], {}, display(sum_of(held, weights, unreduced_gradients) + sizes.back())});
    for (std::size_t i = 0; i < sizes.size(); ++i)
      stack(lane, i, as_traffic(sizes[i]).value, fmt::format("{}: {}", bars.kinds[i], display(sizes[i])));
  }
  return {"memory", "Memory over the step", bars, "On the fullest device."};
}

Chart schedule_chart(const Assessment& assessment) {
  BarChart bars{{"", Seconds{}}};
  for (const TrainingPhase phase : every<TrainingPhase>) bars.kinds.emplace_back(name_of(phase));
  const std::vector<std::vector<PlayedSlot>> stages = play_schedule(assessment);
  for (const std::vector<PlayedSlot>& slots : stages) {
    BarChart::Lane& lane = bars.lanes.emplace_back(
        BarChart::Lane{stages.size() > 1 ? fmt::format("stage {}", bars.lanes.size() + 1) : ""});
    for (const auto& [phase, start, length] : slots)
      lane.pieces.push_back({start.value, length.value, static_cast<std::size_t>(phase),
                             fmt::format("{}: {}", name_of(phase), display(length))});
  }
  if (!stages.empty())
    return {"timeline", "The step in time", bars,
            "The schedule, played with each stage's estimated time. The estimate of the step also has the "
            "stalls that real pipelines show."};
  BarChart::Lane& lane = bars.lanes.emplace_back();
  for (const TrainingPhase phase : every<TrainingPhase>) {
    const Seconds time = assessment.phases[phase].estimate.time;
    stack(lane, static_cast<std::size_t>(phase), time.value,
          fmt::format("{}: {}", name_of(phase), display(time)));
  }
  bars.kinds.emplace_back("bubble");
  stack(lane, bars.kinds.size() - 1, assessment.bubble.value, "bubble: " + display(assessment.bubble));
  return {"timeline", "The step's time, on the busiest stage", bars,
          "Estimates, summed over the micro-batches."};
}

}  // namespace

void add_charts(Report& report, const Assessment& assessment) {
  report.charts.insert(report.charts.begin(), {schedule_chart(assessment), memory_chart(assessment.memory)});
}

}  // namespace tierline
