#pragma once

#include <optional>
#include <span>

#include "tierline/reconcile/sightings.hpp"

namespace tierline {

/// The landmarks that one sighting is: several where an engine has joined products.
struct Placement {
  std::size_t first = 0;
  std::size_t last = 0;
  bool is_repeat = false;  ///< more of the same layer's attention or experts
};

/// For each sighting, its place in the model, or nothing. It is the reading of the whole sequence that leaves
/// out fewest sightings and landmarks. Sizes must agree where they were recorded. It may start and end
/// anywhere.
std::vector<std::optional<Placement>> align(std::span<const Sighting> sightings,
                                            std::span<const Landmark> landmarks);

}  // namespace tierline
