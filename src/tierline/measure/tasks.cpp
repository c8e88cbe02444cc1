#include "tierline/measure/tasks.hpp"

#include <algorithm>

namespace tierline {

bool has_failures(std::span<const Check> checks) {
  return std::ranges::count(checks, Check::Status::failed, &Check::status) > 0;
}

std::vector<Check> run_tasks(std::span<const Task> tasks, const Progress& progress) {
  std::vector<Check> checks;
  double done = 0;
  for (const Task& task : tasks) {
    progress(task.name, done++ / static_cast<double>(tasks.size()));
    const auto earlier = std::ranges::find(checks, task.name, &Check::name);
    Check& check = earlier == checks.end() ? checks.emplace_back(Check{task.name}) : *earlier;
    if (check.status != Check::Status::passed) continue;
    try {
      task.run();
    } catch (const Skipped& reason) {
      check = {task.name, Check::Status::skipped, reason.what()};
    } catch (const std::invalid_argument& error) {  // a kernel refused its launch
      check = {task.name, Check::Status::failed, error.what()};
    } catch (const std::runtime_error& error) {
      check = {task.name, Check::Status::failed, error.what()};
    }
  }
  progress("", 1);
  return checks;
}

}  // namespace tierline
