#pragma once

#include <string>

#include "tierline/io/source.hpp"
#include "tierline/model/model.hpp"

namespace tierline {

/// Reads the header of `file`, and of the other parts if it is one of a split set. The model is named after
/// it.
Model read_gguf(const Folder& folder, const std::string& file);

}  // namespace tierline
