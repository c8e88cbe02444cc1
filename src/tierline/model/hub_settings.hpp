#pragma once

#include <filesystem>

#include "tierline/io/download.hpp"

namespace tierline {

// What the environment says, in the variables that huggingface_hub reads.

/// The folder that holds models--ORG--NAME. Empty if there is no home folder to look in.
std::filesystem::path hub_cache_folder();

bool hub_is_offline();

/// The Hub or its mirror, with the user's token and time-outs.
Endpoint hub_endpoint();

}  // namespace tierline
