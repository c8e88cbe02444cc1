#include "tierline/machine/warp_access.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <set>
#include <span>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/machine/occupancy.hpp"

namespace tierline {
namespace {

constexpr Count banks = 32;
constexpr Count bank_bytes = 4;

using Addresses = std::vector<Count>;

Addresses addresses_of(const StridedAccess& access) {
  Addresses addresses;
  for (Count thread = 0; thread < warp_threads; ++thread)
    addresses.push_back(access.offset + (thread * access.stride));
  return addresses;
}

/// The aligned pieces of `unit` bytes that the accesses touch.
std::set<Count> pieces_of(std::span<const Count> addresses, Count bytes, Count unit) {
  std::set<Count> pieces;
  for (const Count address : addresses) {
    for (Count piece = address / unit; piece <= (address + bytes - 1) / unit; ++piece) pieces.insert(piece);
  }
  return pieces;
}

Coalescing mean_of(std::span<const Addresses> requests, Count bytes) {
  Count sectors = 0;
  Count lines = 0;
  Count ideal = 0;
  Count useful = 0;
  for (const Addresses& addresses : requests) {
    const Count wanted = std::ssize(pieces_of(addresses, bytes, 1));
    sectors += std::ssize(pieces_of(addresses, bytes, sector_bytes));
    lines += std::ssize(pieces_of(addresses, bytes, cache_line_bytes));
    ideal += ceil_div(wanted, sector_bytes);
    useful += wanted;
  }
  const auto each = [&](Count sum) {
    return static_cast<double>(sum) / static_cast<double>(requests.size());
  };
  return {each(sectors), each(lines), each(ideal), each(useful) / each(sectors * sector_bytes)};
}

/// Nothing past the tensor's end.
std::optional<Count> address_in(const TensorWalk& walk, Count element) {
  Count place = 0;
  for (const auto& [size, stride] : std::views::reverse(walk.axes)) {
    place = checked_add(place, checked_multiply(element % size, stride));
    element /= size;
  }
  if (element > 0) return std::nullopt;
  return checked_add(walk.offset, checked_multiply(place, walk.element_bytes));
}

/// Threads that want one word share it; other words of a bank take turns.
BankConflicts turns_of(const Addresses& addresses, Count bytes) {
  const Count phases = ceil_div(bytes, bank_bytes);
  const Count threads = warp_threads / phases;
  BankConflicts result{.wavefronts = 0, .ideal_wavefronts = phases};
  for (Count phase = 0; phase < phases; ++phase) {
    std::array<Count, banks> turns{};
    for (const Count word :
         pieces_of(std::span(addresses).subspan(phase * threads, threads), bytes, bank_bytes))
      ++turns[word % banks];
    result.ways = std::max(result.ways, std::ranges::max(turns));
    result.wavefronts += std::ranges::max(turns);
  }
  return result;
}

/// Each thread is taken to read its own row of a tile. The exchange must stay within that row.
std::optional<Swizzle> swizzle_for(const StridedAccess& access) {
  const Count unit = std::max(access.bytes, bank_bytes);
  const Count in_banks = banks * bank_bytes / unit;
  if (access.stride % unit != 0) return std::nullopt;
  const auto row_units = static_cast<std::uint64_t>(access.stride / unit);
  const Count period = std::min(in_banks, Count{1} << std::countr_zero(row_units));
  const Swizzle swizzle{unit, in_banks / period, period};
  Addresses addresses;
  for (Count row = 0; row < warp_threads; ++row)
    addresses.push_back((row * access.stride) + (row / swizzle.rows_alike % period * unit));
  return turns_of(addresses, access.bytes).ways == 1 ? std::optional(swizzle) : std::nullopt;
}

}  // namespace

Coalescing coalescing_of(const StridedAccess& access) {
  return mean_of(std::array{addresses_of(access)}, access.bytes);
}

Coalescing coalescing_of(const TensorWalk& walk) {
  constexpr std::size_t most_requests = 1024;
  const TensorWalk::Axis& fastest = walk.axes.back();
  refuse_if(walk.vector > 1 && (fastest.stride != 1 || fastest.size % walk.vector != 0),
            fmt::format("--vector {}: the fastest axis has {} elements at a stride of {}", walk.vector,
                        fastest.size, fastest.stride),
            "a vector needs a stride of 1, and a size that it divides; leave it out");
  std::vector<Addresses> requests;
  for (Count thread = 0; thread < warp_threads * Count{most_requests}; ++thread) {
    const auto address = address_in(walk, thread * walk.vector);
    if (!address) break;
    if (thread % warp_threads == 0) requests.emplace_back();
    requests.back().push_back(*address);
  }
  return mean_of(requests, walk.element_bytes * walk.vector);
}

BankConflicts bank_conflicts_of(const StridedAccess& access) {
  BankConflicts result = turns_of(addresses_of(access), access.bytes);
  if (result.ways == 1) return result;
  for (Count padding = access.bytes; padding <= banks * bank_bytes && !result.padding;
       padding += access.bytes) {
    if (turns_of(addresses_of({access.bytes, access.stride + padding, access.offset}), access.bytes).ways ==
        1)
      result.padding = padding;
  }
  result.swizzle = swizzle_for(access);
  return result;
}

}  // namespace tierline
