#pragma once

#include "tierline/model/hub_id.hpp"
#include "tierline/model/model.hpp"

namespace tierline {

/// Reads a repository's config, or the header of one of its GGUF files. The Hugging Face cache answers if it
/// can, and else the Hub; files of different commits are never mixed.
Model read_hub_model(const HubId& id);

}  // namespace tierline
