#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tierline/model/model.hpp"

namespace tierline {

/// A matrix as transformers names it, which is how quantizers refer to it.
struct NamedModule {
  WeightKind kind = WeightKind::vector;
  Count layer = 0;
  /// Its spellings in checkpoints and in versions of transformers. "#" stands for an expert's number.
  std::vector<std::string> names;
  std::string_view type = "Linear";  ///< its class; empty for a bare parameter
  Count experts = 0;
  bool continues = false;  ///< it is stored in one tensor with the module before it
  Count part_rows = 0;     ///< its rows, if it shares a tensor or a WeightKind with another module
};

/// The tables, the head and every layer's matrices, prediction layers included. `decoder_type` is the
/// model_type of a vision wrapper's text_config, or empty.
std::vector<NamedModule> named_modules(const Model& model, std::string_view decoder_type);

}  // namespace tierline
