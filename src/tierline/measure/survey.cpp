#include "tierline/measure/survey.hpp"

#include <algorithm>

#include "tierline/core/error.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"

namespace tierline {

SurveyScope scope_at(Depth depth) {
  if (depth == Depth::full) return {.depth = depth};
  return {.depth = depth, .effort = {.sample = {0.0005}, .budget = {0.006}, .least_samples = 5}};
}

Bytes parse_probe_memory(std::string_view text) {
  const Bytes size = parse_size(text);
  refuse_if(size < least_probe_memory, in_quotes(text) + " is too little",
            "give " + display(least_probe_memory) + " or more");
  return size;
}

Bytes memory_budget(const SurveyScope& scope, std::optional<Bytes> free) {
  constexpr Bytes unlimited{max_count};
  return std::min(scope.memory.value_or(unlimited), free ? scaled(*free, 0.5) : unlimited);
}

void note_clock(Environment& environment, std::optional<Count> mhz) {
  if (!mhz) return;
  environment.clock_mhz = std::max(environment.clock_mhz, mhz);
  environment.least_clock_mhz = std::min(environment.least_clock_mhz.value_or(*mhz), *mhz);
}

Share Headline::drift() const {
  if (rounds.empty()) return {};
  std::vector<double> speeds(rounds.size());
  std::ranges::transform(rounds, speeds.begin(), speed_of);
  std::ranges::sort(speeds);
  return {1 - (speeds[(speeds.size() - 1) / 2] / speeds.back())};
}

std::optional<ByteRate> read_rate(const Survey& survey, Resource resource) {
  const auto level = std::ranges::find(survey.levels, resource, &Level::resource);
  const Reading* read = level == survey.levels.end() ? nullptr : level->streams[Stream::read].best();
  return read == nullptr ? std::nullopt : std::optional(moved_rate(*read));
}

std::optional<FlopRate> peak_rate(const Survey& survey, Precision precision) {
  const Reading* peak = survey.peaks[precision].best();
  return peak == nullptr ? std::nullopt : std::optional(flop_rate(*peak));
}

std::vector<Task> with_rounds(std::span<const Task> round, std::span<const Task> others, Depth depth) {
  std::vector<Task> tasks(round.begin(), round.end());
  const Count gaps = EnumMap<Depth, Count>{{4, 8, 12}}[depth];
  for (Count gap = 0; gap < gaps; ++gap) {
    tasks.insert(tasks.end(), others.begin() + (std::ssize(others) * gap / gaps),
                 others.begin() + (std::ssize(others) * (gap + 1) / gaps));
    tasks.insert(tasks.end(), round.begin(), round.end());
  }
  return tasks;
}

void note_unsteady(Survey& survey) {
  constexpr Share most_unsteadiness{0.1};
  std::vector<std::string> figures;
  const auto judge = [&](const std::string& name, const Headline& headline) {
    if (headline.rounds.empty()) return;
    // Quartiles lie on both sides of the median.
    const Share unsteadiness = std::max(headline.drift(), headline.best()->time.spread / 2);
    if (unsteadiness > most_unsteadiness) figures.push_back(name + " by " + display(unsteadiness));
  };
  for (const Level& level : survey.levels) judge(level.name + " reads", level.streams[Stream::read]);
  for (const Precision precision : every<Precision>)
    judge("the " + std::string(name_of(precision)) + " peak", survey.peaks[precision]);
  if (!figures.empty()) survey.noise.push_back("rates varied (" + list_of(figures, "and") + ")");
}

std::string describe_cramped(Bytes memory, const Level& main_memory) {
  return display(memory) + " is too little to get past the caches, so " + main_memory.name +
         " may seem faster than it is";
}

}  // namespace tierline
