#pragma once

#include "tierline/cli/probe_command.hpp"

namespace tierline::mpi {

/// Every rank calls it with the same request. Rank 0 gets its own probe, with what all measured together.
Probe probe_cluster(const cli::ProbeRequest& request, const Progress& progress);

}  // namespace tierline::mpi
