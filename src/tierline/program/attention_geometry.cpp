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
double causal_span(Count cached, Count queries, Count window, Count tile) {
  if (queries == 0) return 0;
  const Count context = cached + queries;
  const Count tiles = ceil_div(queries, tile);

  const double to_tile_ends = series(cached + tile, tile, tiles - 1) + static_cast<double>(context);
  if (window >= context) return to_tile_ends;
  // The first query of tile t has cached + t * tile keys before it, and sees window - 1 of them.
  const Count slack = window - 1 - cached;
  const Count first_clipped = std::min((slack / tile) + 1, tiles);
  return to_tile_ends - series((first_clipped * tile) - slack, tile, tiles - first_clipped);
}

/// Chunks do not see each other: the rest of the current one, whole ones, then the start of the last.
double chunked_span(Count cached, Count queries, Count chunk, Count tile) {
  const Count first = std::min(queries, chunk - cached);
  const Count whole = (queries - first) / chunk;
  return causal_span(cached, first, no_window, tile) +
         (static_cast<double>(whole) * causal_span(0, chunk, no_window, tile)) +
         causal_span(0, (queries - first) % chunk, no_window, tile);
}

double keys_spanned(const Attention& attention, const SequenceGroup& group, bool skips_masked, Count tile) {
  const Count cached = visible_cache(group, attention.window, attention.reach);
  if (!skips_masked || attention.mask == Mask::none) {
    return static_cast<double>(ceil_div(group.new_tokens, tile)) *
           static_cast<double>(cached + group.new_tokens);
  }
  const auto span = attention.reach == Reach::chunked ? chunked_span : causal_span;
  return span(cached, group.new_tokens, attention.window, tile);
}

/// Tokens that choose their own keys cannot share a tile.
Count tokens_per_tile(const Attention& attention, const SequenceGroup& group, Count tile_rows) {
  return attention.reach == Reach::chosen && !is_naive(attention) ? 1 : std::min(group.new_tokens, tile_rows);
}

Count heads_per_tile(const Attention& attention, const SequenceGroup& group, Count tile_rows) {
  if (is_naive(attention)) return 1;
  return std::min(tile_rows / tokens_per_tile(attention, group, tile_rows),
                  attention.heads / attention.kv_heads);
}

}  // namespace

double attended_pairs(const Attention& attention, const SequenceGroup& group) {
  return keys_spanned(attention, group, true, 1);
}

double keys_loaded(const Attention& attention, const SequenceGroup& group, Count tile_rows) {
  const Count passes =
      ceil_div(attention.heads / attention.kv_heads, heads_per_tile(attention, group, tile_rows));
  return static_cast<double>(passes) *
         keys_spanned(attention, group, !is_naive(attention), tokens_per_tile(attention, group, tile_rows));
}

Count queries_per_tile(const Attention& attention, const SequenceGroup& group, Count tile_rows) {
  return tokens_per_tile(attention, group, tile_rows) * heads_per_tile(attention, group, tile_rows);
}

}  // namespace tierline
