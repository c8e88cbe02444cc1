#pragma once

#include "tierline/program/program.hpp"

namespace tierline {

// Counts for one sequence of `group`, in closed form.

/// Query-key pairs of one head that the mask and the window leave.
double attended_pairs(const Attention& attention, const SequenceGroup& group);

/// Keys of one KV head that a kernel loads, when a tile of `tile_rows` queries walks all the keys that any
/// of them sees. Flash attention skips masked keys, and fills a short tile with the other query heads of the
/// KV head; naive attention does neither.
double keys_loaded(const Attention& attention, const SequenceGroup& group, Count tile_rows);

/// Query rows in such a tile, before padding.
Count queries_per_tile(const Attention& attention, const SequenceGroup& group, Count tile_rows);

}  // namespace tierline
