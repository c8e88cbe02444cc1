#pragma once

#include <cstdint>
#include <optional>

#include "tierline/ledger/totals.hpp"

namespace tierline {

enum class Overlap : std::uint8_t {
  full,  ///< the slowest resource decides, plus what the device must wait for: a true bound
  none,  ///< compute, main memory, links and host take turns: a scenario
};
constexpr auto names_of(Overlap /*tag*/) { return make_names("full", "none"); }

/// Compulsory work over peak rates.
struct Floor {
  Seconds time;
  EnumMap<Resource, Seconds> by_resource;  ///< zero where the rate is unknown
  EnumMap<Resource, Seconds> charged_to;   ///< the part of `time` that each resource decides
  Seconds matrix_time;
};

Floor floor_of(const Totals& totals, const Machine& machine, Overlap overlap);

/// The resource that decides most of the floor.
Resource limit_of(const Floor& floor);

/// The most of the matrix units' peak that any run can reach.
double reachable_share_of_peak(const Floor& floor);

/// The peak rate at which `totals` crosses `resource`, if it is known.
std::optional<ByteRate> rate_for(const Totals& totals, const Machine& machine, Resource resource);

/// The peak rate for the mix of precisions in `totals`, or for its vector work if it has no other.
std::optional<FlopRate> peak_for(const Totals& totals, const Machine& machine);

/// Adds `weight` times `term`: steps run one after another.
void accumulate(Floor& sum, const Floor& term, Weight weight);

}  // namespace tierline
