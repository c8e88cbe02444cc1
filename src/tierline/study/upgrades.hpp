#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tierline/lower/numerics.hpp"

namespace tierline {

/// What holds some work back on its device.
struct Shortfall {
  const Machine& machine;
  const Storage& storage;
  Count ranks = 1;  ///< of the collectives that matter
  Resource limit = Resource::memory;
  bool needs_room = false;
};

/// The smallest step up in the catalogue that `suits`: no worse in capacity, bandwidth or arithmetic, and
/// clearly better at the limit. The same vendor goes first, since the software carries over.
std::optional<Machine> least_upgrade(const Shortfall& shortfall,
                                     const std::function<bool(const Machine&)>& suits);

std::string cost_of_moving(const Machine& own, const Machine& other);

}  // namespace tierline
