#pragma once

#include "tierline/machine/machine.hpp"

namespace tierline {

/// The figures of a device that the timing formulas use, with a stand-in for each that it lacks.
struct Chip {
  double units = 1;
  ByteRate bandwidth;
  FlopRate vector_peak;
  Traffic cache;
  double watts = 0;  ///< zero if unknown, which sets no limit
};

Chip chip_of(const Machine& machine);

FlopRate vector_peak(const Machine& machine);

}  // namespace tierline
