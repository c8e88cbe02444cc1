// The sizes are those of NVIDIA's programming guide, and the rules those that cuda_occupancy.h follows.
#include "tierline/machine/occupancy.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

constexpr Count kib = 1024;

constexpr auto known_multiprocessors = std::to_array<Multiprocessor>({
    {35, 64, 16, 48},
    {37, 64, 16, 112, 0, 131072},
    {50, 64, 32, 64},
    {52, 64, 32, 96},
    {53, 64, 32, 64, 0, 65536, 32768},
    {60, 64, 32, 64},
    {61, 64, 32, 96},
    {62, 64, 32, 64, 0, 65536, 32768},
    {70, 64, 32, 96},
    {72, 64, 32, 96},
    {75, 32, 16, 64},
    {80, 64, 32, 164},
    {86, 48, 16, 100},
    {87, 48, 16, 164},
    {88, 48, 16, 100},
    {89, 48, 24, 100},
    {90, 64, 32, 228, 64},
    {100, 64, 32, 228, 64},
    {101, 48, 24, 228, 24},
    {103, 64, 32, 228, 64},
    {110, 48, 24, 228, 24},
    {120, 48, 24, 100, 24},
    {121, 48, 24, 100, 24},
});

Count driver_shared(const Multiprocessor& sm) { return sm.version >= 80 ? kib : 0; }

/// Shared memory and L1 divide one array, in a few fixed ways.
Count carve_out(const Multiprocessor& sm, Count bytes) {
  const Count all = sm.shared_kib * kib;
  if (sm.version < 70) return all;
  for (const Count size : {0, 8, 16, 32, 64, 100, 132, 164, 196}) {
    if (size * kib >= bytes && (sm.version != 75 || size >= 32)) return std::min(size * kib, all);
  }
  return all;
}

/// A warp's registers come from one partition of the file. A launch is checked as if all four partitions took
/// as many warps as the fullest.
Count blocks_by_registers(const Multiprocessor& sm, const BlockNeeds& needs, Count warps, Count per_warp) {
  const Count most = most_thread_registers + (sm.version >= 70 ? 1 : 0);
  if (needs.registers > most || per_warp * round_up(warps, 4) > sm.block_registers) return 0;
  const Count partitions = sm.version == 60 ? 2 : 4;
  return sm.registers / partitions / per_warp * partitions / warps;
}

/// `set` puts an amount, from `least` to `most`, into a copy of `needs`.
template <class Set>
Cliffs cliffs_of(const Multiprocessor& sm, BlockNeeds needs, Count given, Count least, Count most,
                 const Set& set) {
  const Count blocks = occupancy_of(sm, needs).blocks;
  const auto blocks_with = [&](Count amount) {
    set(needs, amount);
    return occupancy_of(sm, needs).blocks;
  };
  // A larger block can draw a larger carve-out, so fewer bytes do not always mean more blocks.
  Cliffs cliffs;
  for (Count amount = std::min(given - 1, most); amount >= least && !cliffs.below; --amount) {
    if (const Count there = blocks_with(amount); there > blocks) cliffs.below = {amount, there};
  }
  for (Count amount = given + 1; amount <= most && !cliffs.above; ++amount) {
    if (const Count there = blocks_with(amount); there < blocks) cliffs.above = {amount, there};
  }
  return cliffs;
}

}  // namespace

std::span<const Multiprocessor> multiprocessors() { return known_multiprocessors; }

std::string name_of(const Multiprocessor& sm) { return fmt::format("sm_{}", sm.version); }

std::optional<Multiprocessor> find_multiprocessor(std::string_view architecture) {
  std::string text = lower_case(architecture);
  std::erase_if(text, [](char letter) { return std::string_view("_-. ").find(letter) != std::string::npos; });
  if (text.ends_with('a') || text.ends_with('f')) text.pop_back();
  for (const Multiprocessor& sm : known_multiprocessors) {
    for (const std::string prefix : {"", "sm", "compute"}) {
      if (text == prefix + std::to_string(sm.version)) return sm;
    }
  }
  return std::nullopt;
}

Multiprocessor parse_multiprocessor(std::string_view architecture) {
  if (const auto sm = find_multiprocessor(architecture)) return *sm;
  std::string names;
  for (const Multiprocessor& sm : known_multiprocessors) names += " " + name_of(sm);
  throw InputError("unknown architecture " + in_quotes(architecture), "use one of" + names);
}

Bytes most_block_shared(const Multiprocessor& sm) {
  return {sm.version < 70 ? 48 * kib : (sm.shared_kib * kib) - driver_shared(sm)};
}

Occupancy occupancy_of(const Multiprocessor& sm, const BlockNeeds& needs) {
  const Count warps = ceil_div(needs.threads, warp_threads);
  const Count per_warp = round_up(needs.registers * warp_threads, 256);
  const Count shared = round_up(needs.shared.value + driver_shared(sm), sm.version >= 80 ? 128 : 256);
  const Count preferred = sm.shared_kib * kib * needs.carveout.value_or(100) / 100;
  Occupancy result{.block_registers = per_warp * warps,
                   .block_shared = {shared},
                   .carved_out = {carve_out(sm, std::max(preferred, shared))}};
  auto& allowed = result.allowed;
  allowed[BlockLimit::warps] = needs.threads > most_block_threads ? 0 : sm.warps / warps;
  allowed[BlockLimit::blocks] = sm.blocks;
  if (per_warp > 0) allowed[BlockLimit::registers] = blocks_by_registers(sm, needs, warps, per_warp);
  if (shared > 0)
    allowed[BlockLimit::shared] = needs.shared > most_block_shared(sm) ? 0 : result.carved_out.value / shared;
  if (sm.barriers > 0 && needs.barriers > 0) allowed[BlockLimit::barriers] = sm.barriers / needs.barriers;

  result.limiter = std::ranges::min(every<BlockLimit>, {},
                                    [&](BlockLimit limit) { return allowed[limit].value_or(max_count); });
  result.blocks = allowed[result.limiter].value_or(0);
  result.warps = result.blocks * warps;
  result.share = static_cast<double>(result.warps) / static_cast<double>(sm.warps);
  return result;
}

double best_occupancy(const Multiprocessor& sm, BlockNeeds needs) {
  double best = 0;
  for (needs.threads = warp_threads; needs.threads <= most_block_threads; needs.threads += warp_threads)
    best = std::max(best, occupancy_of(sm, needs).share);
  return best;
}

Cliffs register_cliffs(const Multiprocessor& sm, const BlockNeeds& needs) {
  return cliffs_of(sm, needs, needs.registers, 1, most_thread_registers,
                   [](BlockNeeds& changed, Count amount) { changed.registers = amount; });
}

Cliffs shared_cliffs(const Multiprocessor& sm, const BlockNeeds& needs) {
  return cliffs_of(sm, needs, needs.shared.value, 0, most_block_shared(sm).value + 1,
                   [](BlockNeeds& changed, Count amount) { changed.shared = {amount}; });
}

}  // namespace tierline
