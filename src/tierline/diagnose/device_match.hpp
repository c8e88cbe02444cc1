#pragma once

#include <optional>

#include "tierline/machine/machine.hpp"
#include "tierline/profile/recording.hpp"

namespace tierline {

/// The device that a recording is held against.
struct MatchedDevice {
  std::optional<Machine> machine;
  std::string assumption;  ///< if it is a guess
  std::string warning;     ///< if the recording contradicts the user
};

/// The user's, or else the built-in one with that name, or else the one with as many units and as much
/// memory.
MatchedDevice match_device(const DeviceHints& hints, const std::optional<Machine>& named);

}  // namespace tierline
