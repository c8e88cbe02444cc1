#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tierline/core/names.hpp"
#include "tierline/core/units.hpp"

namespace tierline {

inline constexpr Count warp_threads = 32;
inline constexpr Count most_block_threads = 1024;
inline constexpr Count most_thread_registers = 255;

/// What one multiprocessor of an NVIDIA architecture holds at a time.
struct Multiprocessor {
  Count version = 0;  ///< 90 for sm_90
  Count warps = 0;
  Count blocks = 0;
  Count shared_kib = 0;
  Count barriers = 0;  ///< zero where they never run out
  Count registers = 65536;
  Count block_registers = 65536;
};

std::span<const Multiprocessor> multiprocessors();
std::string name_of(const Multiprocessor& sm);

/// "sm_90", "sm_90a", "compute_90", "90" or "9.0".
std::optional<Multiprocessor> find_multiprocessor(std::string_view architecture);
/// The same, but throws InputError.
Multiprocessor parse_multiprocessor(std::string_view architecture);

/// The most that a block can ask for. Past 48 KiB it must opt in.
Bytes most_block_shared(const Multiprocessor& sm);

/// What a kernel asks of a multiprocessor for each of its blocks.
struct BlockNeeds {
  Count threads = 1;
  Count registers = 0;  ///< of each thread
  Bytes shared;         ///< static and dynamic
  Count barriers = 1;
  std::optional<Count> carveout;  ///< the preferred percentage of shared memory; by default all of it
};

enum class BlockLimit : std::uint8_t { warps, registers, shared, blocks, barriers };
constexpr auto names_of(BlockLimit /*tag*/) {
  return make_names("warps", "registers", "shared", "blocks", "barriers");
}
inline constexpr EnumMap<BlockLimit, std::string_view> block_limit_words{
    {"warp slots", "registers", "shared memory", "block slots", "barriers"}};

struct Occupancy {
  Count blocks = 0;  ///< zero if the kernel cannot launch
  Count warps = 0;
  double share = 0;  ///< of the warps that fit
  BlockLimit limiter = BlockLimit::warps;
  EnumMap<BlockLimit, std::optional<Count>> allowed;  ///< the blocks that each would leave room for
  Count block_registers = 0;                          ///< as they are allocated
  Bytes block_shared;
  Bytes carved_out;
};

/// As CUDA's own calculator has it, for a kernel that has opted in to all the shared memory that it uses.
Occupancy occupancy_of(const Multiprocessor& sm, const BlockNeeds& needs);

/// The highest share that any number of threads gives.
double best_occupancy(const Multiprocessor& sm, BlockNeeds needs);

/// The nearest amount of one need at which another number of blocks fits.
struct Cliff {
  Count amount = 0;
  Count blocks = 0;
};
struct Cliffs {
  std::optional<Cliff> below;  ///< the most with which more fit
  std::optional<Cliff> above;  ///< the least with which fewer do
};
Cliffs register_cliffs(const Multiprocessor& sm, const BlockNeeds& needs);
Cliffs shared_cliffs(const Multiprocessor& sm, const BlockNeeds& needs);

}  // namespace tierline
