#pragma once

#include "tierline/io/file.hpp"
#include "tierline/model/model.hpp"

namespace tierline {

/// Reads a Hugging Face config.json. A model that cannot be described exactly is refused by name.
Model read_config(const Document& document);

}  // namespace tierline
