#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "tierline/lower/single_operator.hpp"
#include "tierline/machine/occupancy.hpp"

namespace tierline {

struct TileQuestion {
  Machine machine;
  Numerics numerics;
  std::variant<GemmShape, AttentionShape> shape;
  std::optional<Tile> tile;  ///< the only one to judge
  std::optional<Count> stages;
};

/// A block's tile, with what it takes of a multiprocessor and what the ledger schedules for it.
struct TileTrial {
  Tile tile;
  Count depth = 0;   ///< of the sum, in each stage
  Count stages = 0;  ///< of operands in shared memory
  BlockNeeds needs;
  Occupancy occupancy;
  Count blocks = 0;
  double waves = 0;
  Traffic loaded;  ///< from L2, and written to it
  Intensity intensity;
  double edge_waste = 0;  ///< the share of its arithmetic that is padding, or masked
  Flops busiest;          ///< the work of the multiprocessor with most blocks
};

/// Those that fit, the best first: of the tiles that nearly level the work, the one that loads least. If none
/// fits, those that were tried. Throws InputError for a device that is not one of NVIDIA's.
std::vector<TileTrial> try_tiles(const TileQuestion& question);

}  // namespace tierline
