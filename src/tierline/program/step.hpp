#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "tierline/core/integer.hpp"
#include "tierline/core/names.hpp"
#include "tierline/program/routing.hpp"

namespace tierline {

/// Sequences that are at the same point.
struct SequenceGroup {
  Count sequences = 1;
  Count new_tokens = 1;
  Count cached_tokens = 0;
  Count outputs = 1;        ///< positions of a sequence that need logits
  Count shared_tokens = 0;  ///< the first cached ones, which all the sequences have in common
  double elsewhere = 0;     ///< like sequences on other ranks, whose tokens meet these at the experts

  friend bool operator==(const SequenceGroup&, const SequenceGroup&) = default;
};

/// `sequences` of `group`, with their share of those elsewhere, in a step that takes `tokens` of each after
/// `done`.
SequenceGroup part_of(SequenceGroup group, Count sequences, Count tokens, Count done);

/// One pass through a model. Prefill, decode, a chunked mixed batch and the verification of drafted tokens
/// are all values of it.
struct Step {
  std::vector<SequenceGroup> groups;

  friend bool operator==(const Step&, const Step&) = default;
};

inline Step prefill_step(Count sequences, Count tokens) { return {{{sequences, tokens, 0}}}; }
inline Step decode_step(Count sequences, Count cached_tokens) { return {{{sequences, 1, cached_tokens}}}; }

inline constexpr Count no_window = max_count;

/// A number that a step decides, summed over its sequences.
enum class Axis : std::uint8_t {
  fixed,     ///< one, whatever the step
  tokens,    ///< new tokens; under a window, those of them that stay in it
  outputs,   ///< positions that need logits
  context,   ///< cache entries that any new token sees, the new ones included
  retained,  ///< cache entries held when the step ends
  scores,    ///< new tokens x context: the whole score matrix of a head
  sequences,
  resumed,  ///< sequences that have earlier tokens
  pooled,   ///< new tokens, with those of the sequences elsewhere
  routed,   ///< pairs of a pooled token and an expert, on the busiest rank
};
constexpr auto names_of(Axis /*tag*/) {
  return make_names("fixed", "tokens", "outputs", "context", "retained", "scores", "sequences", "resumed",
                    "pooled", "routed");
}

/// Which earlier tokens a window holds.
enum class Reach : std::uint8_t {
  sliding,  ///< the latest
  chunked,  ///< those since the last multiple of its length
  chosen,   ///< any that an indexer picks
};

/// A count of rows: `factor` times an axis. A Program is written in these, so it holds for every step.
struct Extent {
  Axis axis = Axis::fixed;
  Count factor = 1;
  Count window = no_window;
  Reach reach = Reach::sliding;
  ExpertBank bank;  ///< of the routed axis
};

constexpr Extent fixed(Count rows) { return {.factor = rows}; }
constexpr Extent routed_rows(const ExpertBank& bank) { return {.axis = Axis::routed, .bank = bank}; }
inline constexpr Extent per_token{.axis = Axis::tokens};
inline constexpr Extent per_output{.axis = Axis::outputs};
inline constexpr Extent per_pooled_token{.axis = Axis::pooled};

/// The value of an axis other than `fixed` and `tokens`. Shared cache entries count once.
double sum_over_sequences(const Extent& extent, const Step& step);

/// A double, because scores can pass 2^63 and routed rows are a mean. Pricing asks this of every operand, so
/// the two commonest axes are worked out in place.
inline double evaluate(const Extent& extent, const Step& step) {
  const auto factor = static_cast<double>(extent.factor);
  if (extent.axis == Axis::fixed) return factor;
  if (extent.axis != Axis::tokens) return factor * sum_over_sequences(extent, step);
  double tokens = 0;
  for (const SequenceGroup& group : step.groups)
    tokens +=
        static_cast<double>(group.sequences) * static_cast<double>(std::min(group.new_tokens, extent.window));
  return factor * tokens;
}

/// Earlier tokens that the first new token of `group` sees.
Count visible_cache(const SequenceGroup& group, Count window, Reach reach);
/// Those and the new tokens: all that any of them sees.
inline Count visible_context(const SequenceGroup& group, Count window, Reach reach) {
  return visible_cache(group, window, reach) + group.new_tokens;
}

}  // namespace tierline
