#pragma once

#include <string_view>

#include "tierline/io/document.hpp"
#include "tierline/machine/machine.hpp"

namespace tierline {

inline constexpr Count device_format_version = 1;

/// Reads a device file (docs/devices.md has the format), on top of the built-in device or family that it
/// extends.
Machine read_device(const Document& document);

/// Changes one key of a device file, as in "memory.bandwidth=2TB/s". `flag` is recorded as the source.
void override_figure(Machine& machine, std::string_view assignment, std::string_view flag);

/// Refuses a machine that lacks what every answer needs, or that contradicts itself.
void require_complete(const Machine& machine);

}  // namespace tierline
