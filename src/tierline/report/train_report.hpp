#pragma once

#include <optional>

#include "tierline/report/phase_tables.hpp"
#include "tierline/train/assessment.hpp"
#include "tierline/train/layout_search.hpp"

namespace tierline {

/// What the user wants to know beside the usual.
struct TrainingQuestions {
  std::optional<TrainingPhase> phase;  ///< whose ledger to show, if not the step's
  Breakdown breakdown;
  std::optional<Count> tokens;
  std::optional<double> price;  ///< of a device for an hour
  std::optional<LayoutSearch> search;
};

Report train_report(const Training& training, const Assessment& assessment,
                    const TrainingQuestions& questions);

}  // namespace tierline
