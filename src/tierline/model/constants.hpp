#pragma once

#include <vector>

#include "tierline/core/integer.hpp"
#include "tierline/io/json.hpp"

namespace tierline {

/// What a Llama, Mistral or Qwen model's results depend on, though its costs do not.
struct ModelConstants {
  double norm_epsilon = 1e-6;
  std::vector<double> frequencies;  ///< radians a token, for each pair of a head's elements
  double rotary_scale = 1;          ///< of the cosines and sines
};

/// As transformers reads them from `config`, with its defaults. Refuses any that change the arithmetic
/// itself.
ModelConstants read_constants(const Json& config, Count head_dim);

}  // namespace tierline
