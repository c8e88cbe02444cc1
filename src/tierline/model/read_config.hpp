#pragma once

#include "tierline/io/json.hpp"
#include "tierline/model/model.hpp"

namespace tierline {

/// Reads a Hugging Face config.json. A model that cannot be described exactly is refused by name.
Model read_config(const Document& document);

/// The same for a config that is already parsed. Both leave quantization to the caller.
Model read_config(const Json& root, const std::string& name);

}  // namespace tierline
