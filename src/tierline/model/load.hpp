#pragma once

#include <string_view>
#include <vector>

#include "tierline/model/model.hpp"

namespace tierline {

/// `reference` is a preset, a config.json under any name, a checkpoint folder, or "-" for standard input.
Model load_model(std::string_view reference);

Model load_preset(std::string_view name);

std::vector<std::string_view> preset_names();

}  // namespace tierline
