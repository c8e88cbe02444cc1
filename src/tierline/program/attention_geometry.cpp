#include "tierline/program/attention_geometry.hpp"

#include <algorithm>

namespace tierline {
namespace {

/// first + (first + stride) + ..., over `terms` terms.
double series(Count first, Count stride, Count terms) {
  const auto n = static_cast<double>(terms);
  return (n * static_cast<double>(first)) + (static_cast<double>(stride) * n * (n - 1) / 2);
}

/// Summed over tiles of `tile` consecutive queries: the keys from the first that a tile's first query sees
/// to the last that its last query sees.
double keys_spanned(const SequenceGroup& group, Count window, bool causal, Count tile) {
  const Count cached = visible_cache(group, window);
  const Count context = cached + group.new_tokens;
  const Count tiles = ceil_div(group.new_tokens, tile);
  if (!causal) return static_cast<double>(tiles) * static_cast<double>(context);

  const double to_tile_ends = series(cached + tile, tile, tiles - 1) + static_cast<double>(context);
  if (window >= context) return to_tile_ends;
  // The first query of tile t has cached + t * tile keys before it, and sees window - 1 of them.
  const Count slack = window - 1 - cached;
  const Count first_clipped = std::min((slack / tile) + 1, tiles);
  return to_tile_ends - series((first_clipped * tile) - slack, tile, tiles - first_clipped);
}

Count heads_per_tile(const Attention& attention, const SequenceGroup& group, Count tile_rows) {
  if (attention.stage != Attention::Stage::flash) return 1;
  return std::clamp<Count>(tile_rows / group.new_tokens, 1, attention.heads / attention.kv_heads);
}

}  // namespace

double attended_pairs(const Attention& attention, const SequenceGroup& group) {
  return keys_spanned(group, attention.window, attention.mask == Mask::causal, 1);
}

double keys_loaded(const Attention& attention, const SequenceGroup& group, Count tile_rows) {
  const bool skips_masked = attention.mask == Mask::causal && attention.stage == Attention::Stage::flash;
  const Count passes =
      ceil_div(attention.heads / attention.kv_heads, heads_per_tile(attention, group, tile_rows));
  return static_cast<double>(passes) * keys_spanned(group, attention.window, skips_masked, tile_rows);
}

Count queries_per_tile(const Attention& attention, const SequenceGroup& group, Count tile_rows) {
  return std::min(group.new_tokens, tile_rows) * heads_per_tile(attention, group, tile_rows);
}

}  // namespace tierline
