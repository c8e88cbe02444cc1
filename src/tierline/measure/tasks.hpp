#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "tierline/core/names.hpp"
#include "tierline/core/progress.hpp"

/// Steps that pass or fail one by one: those of a survey, and the checks of the kernels.
namespace tierline {

/// How one step ended.
struct Check {
  enum class Status : std::uint8_t { passed, skipped, failed };

  std::string name;
  Status status = Status::passed;
  std::string reason;
};
constexpr auto names_of(Check::Status /*tag*/) { return make_names("passed", "skipped", "failed"); }

bool has_failures(std::span<const Check> checks);

/// Thrown by a step that this machine cannot run.
class Skipped : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Task {
  std::string name;
  std::function<void()> run;
};

/// Runs the tasks in order, and records how each ended. Tasks of one name make one check, and those after one
/// that did not pass are left out. A std::runtime_error ends its own task alone; any other is passed on.
std::vector<Check> run_tasks(std::span<const Task> tasks, const Progress& progress);

}  // namespace tierline
