#pragma once

#include <vector>

#include "tierline/program/program.hpp"

namespace tierline {

/// What one device puts on one link, or on the host's memory on the way there.
struct Leg {
  Resource resource = Resource::link;
  Traffic bytes;
};

/// Which legs there are depends on the machine, never on the size of the buffer.
struct Journey {
  std::vector<Leg> legs;  ///< from the innermost link outwards
  Count ranks_on_link = 1;
};

Journey journey_of(const Collective& collective, Traffic buffer, const Machine& machine);
Journey journey_of(const StageCopy& copy, Traffic buffer, const Machine& machine);

}  // namespace tierline
