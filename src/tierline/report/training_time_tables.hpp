#pragma once

#include "tierline/report/train_report.hpp"

namespace tierline {

/// Over all devices, if a step takes `time`.
TokenRate token_rate(const Training& training, Seconds time);
Share utilization(Flops work, const Assessment& assessment, Seconds time);

/// The days that `tokens` take, if a step takes `time`.
Amount days_for(const Training& training, Count tokens, Seconds time);

/// Rates, utilizations, days and cost: at the estimate, at the ends of its range, and at the floor.
Table pace_table(const Training& training, const Assessment& assessment, const TrainingQuestions& questions);

Table training_phase_table(const Training& training, const Assessment& assessment);
Table transfer_table(const Training& training, const Assessment& assessment);

Table training_advice_table(const Training& training, const Assessment& assessment, bool was_searched);
Table layout_table(const Training& training, const LayoutSearch& search);

}  // namespace tierline
