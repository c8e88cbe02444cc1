#pragma once

#include <string>

#include "tierline/probe/probe.hpp"

namespace tierline {

/// The text of a device file, for a probe that describes a device. A GPU of the catalogue keeps its
/// datasheet's peaks and gets measured ones beside them. Any other processor has the measured ones for its
/// peaks.
std::string device_file_of(const Probe& probe);

}  // namespace tierline
