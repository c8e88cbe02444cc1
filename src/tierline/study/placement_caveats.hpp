#pragma once

#include "tierline/study/caveats.hpp"

namespace tierline {

/// How a group of `ranks` lies on the machine and talks.
void note_ranks(Caveats& caveats, const Machine& machine, Count ranks);

/// Parallelism, offload and the techniques.
void note_placement(Caveats& caveats, const Deployment& deployment, const Setup& setup);

/// How the fixed batch is dealt and cut, and whether it fits.
void note_batch(Caveats& caveats, const Deployment& deployment, const Evaluation& evaluation);

}  // namespace tierline
