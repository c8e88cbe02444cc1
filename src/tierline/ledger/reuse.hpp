#pragma once

#include "tierline/program/program.hpp"

namespace tierline {

/// A boundary, with the bytes in the chip-wide caches inside it. Where their size is not known, a floor must
/// allow for any size, and a schedule can count on none.
struct Boundary {
  Resource resource = Resource::memory;
  Traffic cache_at_least;
  Traffic cache_at_most;
};

/// How much of a product's operands a schedule moves across one boundary.
struct Crossings {
  double left_rows = 0;
  double right_rows = 0;
  double writes = 1;  ///< times that the result crosses
};

/// Applies to operands with a Side, and to results; everything else crosses once.
Crossings scheduled_crossings(const Program& program, const Operator& op, const Step& step,
                              const Boundary& boundary);

}  // namespace tierline
