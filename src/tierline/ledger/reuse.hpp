#pragma once

#include <optional>

#include "tierline/program/program.hpp"

namespace tierline {

/// The inner side of a boundary: what can hold data so that it need not cross again.
struct Boundary {
  Resource resource = Resource::memory;
  /// Bytes in the chip-wide caches inside it: zero if there are none, empty if their size is unknown.
  std::optional<Traffic> cache = Traffic{};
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
