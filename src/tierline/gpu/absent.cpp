// Takes the place of the whole module in a build without nvcc.
#include "tierline/gpu/device.hpp"
#include "tierline/gpu/survey.hpp"

namespace tierline::gpu {

Census take_census() { return {.absence = "this tierline was built without CUDA"}; }

Survey survey(int /*gpu*/, const SurveyScope& /*scope*/, const Progress& /*progress*/) {
  throw std::logic_error(take_census().absence);
}

std::unique_ptr<kernels::Device> open_device(int /*gpu*/) { throw std::logic_error(take_census().absence); }

}  // namespace tierline::gpu
