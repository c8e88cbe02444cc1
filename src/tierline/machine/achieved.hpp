#pragma once

#include <optional>

#include "tierline/machine/machine.hpp"

namespace tierline {

/// Whether a probe's rates stand in for a datasheet's, so that every floor is one at achieved rates.
bool has_probed_peaks(const Machine& machine);

/// The machine with its probed rates in place of the datasheet's; nothing unless it has both. On-chip rates
/// stay as they are, since a loop in a cache is no guide to a kernel's tiles.
std::optional<Machine> at_achieved_rates(const Machine& machine);

}  // namespace tierline
