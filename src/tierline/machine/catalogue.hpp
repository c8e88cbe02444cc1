#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "tierline/io/document.hpp"
#include "tierline/machine/machine.hpp"

namespace tierline {

/// The device file that `reference` names: a catalogue id, a path, or "local".
Document find_device_file(std::string_view reference);

Machine load_device(std::string_view reference);

/// Where the last probe is kept: under $XDG_DATA_HOME, or else ~/.local/share.
std::filesystem::path local_device_path();

/// The built-in device that a driver calls by this name, if there is one.
const Machine* find_by_driver_name(std::string_view name);

/// Every built-in device, in order of id. Read on first use.
const std::vector<Machine>& catalogue();

}  // namespace tierline
