#include "tierline/model/ggml.hpp"

namespace tierline {

std::span<const WeightScheme> ggml_schemes() { return {}; }
std::span<const Format> ggml_cache_formats() { return {}; }

}  // namespace tierline
