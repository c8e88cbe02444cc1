#pragma once

#include <vector>

#include "tierline/engine/launch.hpp"
#include "tierline/report/report.hpp"
#include "tierline/study/fit.hpp"

namespace tierline {

struct FitQuestion {
  Deployment deployment;  ///< with an engine
  bool engine_was_named = true;
  std::vector<FitAnswer> answers;
  Goal focus = Goal::context;  ///< the answer that the verdict and the command line are about
  Launch names;                ///< only what the engine calls the model and the draft
  std::vector<std::string> notes;
};

Report fit_report(const FitQuestion& question);

}  // namespace tierline
