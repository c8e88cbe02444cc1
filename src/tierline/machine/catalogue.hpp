#pragma once

#include <string_view>
#include <vector>

#include "tierline/io/file.hpp"
#include "tierline/machine/machine.hpp"

namespace tierline {

/// The device file that `reference` names: a catalogue id or a path.
Document find_device_file(std::string_view reference);

Machine load_device(std::string_view reference);

/// Every built-in device, in order of id. Read on first use.
const std::vector<Machine>& catalogue();

}  // namespace tierline
