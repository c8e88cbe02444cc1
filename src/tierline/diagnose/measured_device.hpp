#pragma once

#include <string>

#include "tierline/diagnose/inspection.hpp"

namespace tierline {

/// The text of a device file. That of deviceQuery describes its device number `index`; those of nccl-tests
/// and nvbandwidth add measured rates to a built-in one. Throws InputError for any other output.
std::string device_file_of(const Inspection& inspection, Count index);

}  // namespace tierline
