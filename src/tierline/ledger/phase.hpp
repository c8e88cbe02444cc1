#pragma once

#include "tierline/ledger/floor.hpp"

namespace tierline {

/// One step, or a sum or mean of steps. The floor of several steps is the sum of their floors, which is more
/// than the floor of their sum when the limit moves.
struct Phase {
  Ledger ledger;
  Totals totals;
  Floor floor;
};

Phase price_phase(const Program& program, const Step& step, const Machine& machine, Overlap overlap);

/// Adds `weight` times `term` to `sum`, which may be empty.
void accumulate(Phase& sum, const Phase& term, Weight weight);

/// A batch that generates one token a step.
struct DecodeRun {
  Count sequences = 1;
  Count cached_tokens = 0;  ///< before the first step
  Count steps = 1;
};

/// The exact sum of the run's steps. It prices a few of them for each change of limit or edge of a window.
Phase price_decode(const Program& program, const DecodeRun& run, const Machine& machine, Overlap overlap);

}  // namespace tierline
