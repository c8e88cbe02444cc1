#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TIERLINE_ANYWHERE __host__ __device__
#else
#define TIERLINE_ANYWHERE
#endif

namespace tierline {

/// A one-to-one scramble of the numbers of `bits` bits, from 1 to 32. Each step can be undone.
TIERLINE_ANYWHERE constexpr std::uint32_t scramble(std::uint32_t value, unsigned bits = 32) {
  const std::uint32_t mask = ~std::uint32_t{0} >> (32 - bits);
  for (int round = 0; round < 3; ++round) {
    value = ((value * 0x9E3779B1U) + 1) & mask;  // an odd number near 2^32 over the golden ratio
    value ^= value >> ((bits + 1) / 2);
  }
  return value;
}

/// A ring that visits each of its nodes once, in an order that no prefetcher can follow. Where a walk must
/// end is known without walking, and that is how a chase is checked.
struct Ring {
  std::uint32_t nodes = 1;
  unsigned bits = 1;

  explicit constexpr Ring(std::uint32_t count) : nodes(count) {
    while (bits < 32 && (count - 1) >> bits != 0) ++bits;
  }

  /// The node that is `hops` from the start, for less than one lap.
  [[nodiscard]] TIERLINE_ANYWHERE constexpr std::uint32_t node_at(std::uint32_t hops) const {
    std::uint32_t node = scramble(hops, bits);
    while (node >= nodes) node = scramble(node, bits);
    return node;
  }

  [[nodiscard]] TIERLINE_ANYWHERE constexpr std::uint32_t node_after(std::uint64_t hops) const {
    return node_at(static_cast<std::uint32_t>(hops % nodes));
  }
};

}  // namespace tierline
