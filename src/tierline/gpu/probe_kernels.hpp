#pragma once

#include <cstdint>
#include <string>

#include "tierline/core/units.hpp"
#include "tierline/measure/ring.hpp"

/// Launches of the kernels that find a GPU's limits. Pointers are to device memory. A kernel that only loads
/// adds up what it loads, into `tally_slots` counters, so that its work can be checked.
namespace tierline::gpu {

using Word = std::uint32_t;
using Tally = unsigned long long;  ///< as atomicAdd spells it

inline constexpr unsigned tally_slots = 4096;
inline constexpr unsigned block_threads = 256;
inline constexpr unsigned warp_threads = 32;
inline constexpr Bytes word_size{sizeof(Word)};

/// What one block of a stream covers. There are many more blocks than SMs, so that the hardware balances
/// them.
inline constexpr Bytes chunk_size{131072};
/// Counting words stay under 2^30, so four of them add up in 32 bits.
inline constexpr Bytes largest_buffer{Count{1} << 31U};

/// Of these kernels.
std::string compiler_version();

/// Stores in each word its own number. These take whole chunks.
void write_counting(Word* words, Bytes size, Count passes = 1);
/// From L2 or beyond, never from L1.
void read_words(const Word* words, Bytes size, Count passes, Tally* tally);
/// The same, for a size that is a whole number of rows for each of `blocks`, which must all be resident. No
/// two read the same line, so none can ride on another's misses where the passes are short enough to overlap.
void read_own_rows(const Word* words, Bytes size, Count blocks, Count rounds, Tally* tally);
inline constexpr Bytes row_size{Count{16} * block_threads};
inline constexpr unsigned round_passes = 8;

void copy_words(Word* to, const Word* from, Bytes size, Count passes);

/// Random bits where `varied` has ones, and `fixed` elsewhere.
TIERLINE_ANYWHERE constexpr Word random_word(Word index, Word varied, Word fixed) {
  return (scramble(index) & varied) | fixed;
}
void write_random(Word* words, Count count, Word varied, Word fixed);

/// Loads are a multiple of this.
inline constexpr unsigned strided_block_loads = block_threads * 8;
/// Neighbouring threads load words that are `stride` apart.
void read_strided(const Word* words, Count loads, Count stride, Tally* tally);

/// Each node is a cache line that starts with the offset in bytes of the next.
inline constexpr Bytes node_size{128};
void link_ring(Word* nodes, Ring ring);
/// One thread follows the ring from the offset at `place`, and leaves there where it got to.
void chase(const Word* nodes, Count hops, Word* place);

/// The shared memory of the kernels below, which fill it themselves.
inline constexpr Bytes shared_tile{32768};
void chase_shared(const Word* nodes, Ring ring, Count hops, Word* place);

/// In each round a warp loads `shared_loads` rows of 32 elements, with its lanes `stride` elements apart. The
/// next round starts that many rows on, and wraps at `size`. The tile holds counting words.
struct SharedRead {
  Bytes element;  ///< 4 or 16
  Bytes size;     ///< a power of two
  Count stride = 1;
  Count blocks = 1;
};
inline constexpr unsigned shared_loads = 8;
void read_shared(const SharedRead& read, Count rounds, Tally* tally);

/// Each thread does this many in a round, and adds the number that it did to the tally.
inline constexpr unsigned round_multiply_adds = 256;
void multiply_add(Count blocks, Count rounds, Tally* tally);

/// One thread adds one.
void count_launch(Tally* tally);

}  // namespace tierline::gpu
