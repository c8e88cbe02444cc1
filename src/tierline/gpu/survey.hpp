#pragma once

#include "tierline/gpu/runtime.hpp"
#include "tierline/measure/survey.hpp"

namespace tierline::gpu {

/// Runs every CUDA kernel on one of the GPUs that take_census() counts, checks it and times it. Throws
/// InputError if the GPU cannot be used at all.
Survey survey(int gpu, const SurveyScope& scope, const Progress& progress);

}  // namespace tierline::gpu
