#include "tierline/sweep/grid.hpp"

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"

namespace tierline {

std::size_t point_count(const Grid& grid) {
  std::size_t count = 1;
  for (const SweptFlag& flag : grid.flags) {
    count *= flag.size();
    refuse_if(count > limits::sweep_points,
              fmt::format("the sweep has more than the limit of {} points", display(limits::sweep_points)),
              "take larger steps, as in --batch 1..1024:x2, or sweep fewer flags");
  }
  return count;
}

std::size_t stride_of(const Grid& grid, std::size_t flag) {
  std::size_t stride = 1;
  while (++flag < grid.flags.size()) stride *= grid.flags[flag].size();
  return stride;
}

std::size_t workload_count(const Grid& grid) {
  std::size_t count = 1;
  for (const SweptFlag& flag : grid.flags) count *= flag.field != nullptr ? flag.size() : 1;
  return count;
}

std::size_t batch_count(const Grid& grid) {
  return !grid.flags.empty() && grid.flags.back().field == &Workload::batch ? grid.flags.back().size() : 1;
}

void set_workload(Workload& workload, const Grid& grid, std::size_t point) {
  for (std::size_t i = 0; i < grid.flags.size(); ++i) {
    const SweptFlag& flag = grid.flags[i];
    if (flag.field != nullptr) workload.*flag.field = flag.counts[place_of(grid, i, point)];
  }
}

Deployment whole_deployment(const Grid& grid, std::size_t point) {
  Deployment deployment = grid.deployment_at(point);
  set_workload(deployment.workload, grid, point);
  return deployment;
}

std::string flags_at(const Grid& grid, std::size_t point) {
  std::string text;
  for (std::size_t i = 0; i < grid.flags.size(); ++i) {
    const SweptFlag& flag = grid.flags[i];
    const std::string value = flag.text(place_of(grid, i, point));
    // A name such as "--set memory.bandwidth=" runs on into its value.
    const std::size_t space = flag.name.find(' ');
    if (flag.name.starts_with("--")) text += flag.name.substr(0, space) + " ";
    text += shell_word(space == std::string::npos ? value : flag.name.substr(space + 1) + value) + " ";
  }
  return std::string(trimmed(text));
}

}  // namespace tierline
