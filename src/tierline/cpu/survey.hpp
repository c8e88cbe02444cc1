#pragma once

#include "tierline/measure/survey.hpp"

namespace tierline::cpu {

/// Measures the processors and the memory that this process may use.
Survey survey(const SurveyScope& scope, const Progress& progress);

}  // namespace tierline::cpu
