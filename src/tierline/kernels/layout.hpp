#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "tierline/core/integer.hpp"
#include "tierline/kernels/numbers.hpp"

/// Where things are, for every processor's kernels. CUDA code can call what is constexpr.
namespace tierline::kernels {

template <class Void>
Count stride_of(const View<Void>& matrix) {
  return matrix.stride > 0 ? matrix.stride : row_bytes(matrix.type, matrix.columns);
}

/// `column` starts a block.
template <class Void>
auto* address_of(const View<Void>& matrix, Count row, Count column = 0) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  return static_cast<Byte*>(matrix.data) + (row * stride_of(matrix)) + row_bytes(matrix.type, column);
}

/// From `first` up to `end`.
struct Range {
  Count first = 0;
  Count end = 0;

  [[nodiscard]] constexpr Count size() const { return end - first; }
};

/// The `index`-th run of `length`, of which the last may be short.
constexpr Range run_of(Range whole, Count length, Count index) {
  const Count first = std::min(whole.first + (index * length), whole.end);
  return {first, std::min(first + length, whole.end)};
}

/// A part of an operand that is left out is left out too.
template <class Void>
View<Void> part_of(const View<Void>& matrix, Range rows, Range columns) {
  if (!matrix) return matrix;
  return {address_of(matrix, rows.first, columns.first),
          matrix.type,
          rows.size(),
          columns.size(),
          stride_of(matrix),
          matrix.scale};
}

constexpr Count cache_row(const Paging& paging, Count sequence, Count token, Count head) {
  const Count place = (sequence * paging.pages_per_sequence) + (token / paging.page_tokens);
  const Count page = paging.table != nullptr ? paging.table[place] : place;
  const Count slot = token % paging.page_tokens;
  return paging.is_head_major ? (((page * paging.heads) + head) * paging.page_tokens) + slot
                              : (((page * paging.page_tokens) + slot) * paging.heads) + head;
}

/// Rows from one token to the next, within a page.
constexpr Count token_step(const Paging& paging) { return paging.is_head_major ? 1 : paging.heads; }

constexpr Count head_size(const Attention& attention) { return attention.keys.columns; }
constexpr Count query_heads(const Attention& attention) {
  return attention.queries.columns / head_size(attention);
}
constexpr Count new_tokens(const Attention& attention) {
  return attention.queries.rows / attention.sequences;
}

constexpr Count context_of(const Attention& attention, Count sequence) {
  return attention.contexts != nullptr ? attention.contexts[sequence] : attention.context;
}

/// The entries that a sequence's new token sees.
constexpr Range visible_to(const Attention& attention, Count sequence, Count token) {
  const Count context = context_of(attention, sequence);
  if (!attention.is_causal) return {0, context};
  const Count end = context - new_tokens(attention) + token + 1;
  return {attention.window > 0 ? std::max<Count>(end - attention.window, 0) : 0, end};
}

/// The most entries that any one token sees.
constexpr Count most_visible(const Attention& attention) {
  return attention.window > 0 ? std::min(attention.window, attention.context) : attention.context;
}

constexpr Count rows_in(const RowPass& pass) {
  return pass.picks != nullptr ? pass.result.rows : pass.input.rows;
}

constexpr Count softmax_columns(const RowPass& pass, Count row) {
  return pass.causal_columns > 0 ? std::min(pass.causal_columns + row, pass.input.columns)
                                 : pass.input.columns;
}

/// The row of the cache for one head of one of `rows` rows.
constexpr Count appended_row(const RowPass::Append& append, Count rows, Count row, Count head) {
  const Count tokens = rows / append.sequences;
  return cache_row(append.paging, row / tokens, append.cached + (row % tokens), head);
}

}  // namespace tierline::kernels
