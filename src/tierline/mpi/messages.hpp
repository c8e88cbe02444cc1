#pragma once

#include "tierline/measure/reading.hpp"
#include "tierline/mpi/transport.hpp"

/// Timed and checked exchanges. A sample's time is that of the slowest rank.
namespace tierline::mpi {

inline constexpr Bytes element_size{sizeof(float)};

/// Half the time of a message from rank 0 to `other` and one back. Only those two call it.
Reading time_message(Transport& transport, int other, Bytes size, const Effort& effort);

/// All ranks call it. `size` is the whole buffer, and holds the same number of elements for each.
Reading time_collective(Transport& transport, Collective::Kind kind, Bytes size, const Effort& effort);

}  // namespace tierline::mpi
