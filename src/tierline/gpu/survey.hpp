#pragma once

#include "tierline/gpu/runtime.hpp"
#include "tierline/measure/survey.hpp"

namespace tierline::gpu {

/// Measures one of the GPUs that take_census() counts. Throws InputError if it cannot be used at all.
Survey survey(int gpu, const SurveyScope& scope, const Progress& progress);

}  // namespace tierline::gpu
