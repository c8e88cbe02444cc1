#pragma once

#include <span>

#include "tierline/model/weight_scheme.hpp"

namespace tierline {

/// The values of --weights that are llama.cpp's: "q8_0", "q4_k_m" and so on, as llama-quantize applies them.
std::span<const WeightScheme> ggml_schemes();

/// How llama.cpp multiplies a weight of this type.
Encoding ggml_encoding(const Format& type);

/// The quantized values of --kv that are llama.cpp's.
std::span<const Format> ggml_cache_formats();

}  // namespace tierline
