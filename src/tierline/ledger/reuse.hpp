#pragma once

#include "tierline/program/program.hpp"

namespace tierline {

struct Boundary {
  Resource resource = Resource::memory;
  Traffic cache;       ///< the chip-wide caches inside it that a schedule can count on: those of known size
  Traffic could_keep;  ///< the most of one tensor that any schedule keeps inside it between two kernels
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
