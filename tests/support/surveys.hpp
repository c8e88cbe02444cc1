#pragma once

#include "tierline/measure/survey.hpp"

namespace tierline::test {

/// One sample of everything, in the least memory: enough to check results, and no use for timing.
inline SurveyScope hasty(Depth depth) {
  return {depth, {.sample = {1e-6}, .budget = {}, .least_samples = 1}, std::nullopt, least_probe_memory};
}

/// A working set or a message of `size` bytes, of which `payload` took `seconds`.
inline Reading reading_of(Count size, double payload, double seconds) {
  return {.kernel = "made up",
          .size = {size},
          .work = {.payload = {payload}, .moved = {payload}},
          .time = {.median = {seconds}}};
}

/// "name: reason" for each check with this status.
inline std::vector<std::string> checks_that(const Survey& survey, Check::Status status) {
  std::vector<std::string> found;
  for (const Check& check : survey.checks) {
    if (check.status == status) found.push_back(check.name + ": " + check.reason);
  }
  return found;
}

}  // namespace tierline::test
