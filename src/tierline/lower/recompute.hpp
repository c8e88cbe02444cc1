#pragma once

#include <cstdint>
#include <vector>

#include "tierline/program/program.hpp"

namespace tierline {

/// Which results of a forward pass may be kept for the backward pass. It makes the others again.
enum class Keeping : std::uint8_t {
  all,
  all_but_gathered,       ///< not a stream that tensor-parallel ranks have gathered; nor does any value below
  all_but_scores,         ///< nor the scores of naive attention
  costly,                 ///< only those of every second product, of flash attention, and of sums over ranks
  inputs,                 ///< none; the pass is run again as far as it is needed
  inputs_and_reruns_all,  ///< none; the whole pass is run again
};
constexpr auto names_of(Keeping /*tag*/) {
  return make_names("all", "all-but-gathered", "all-but-scores", "costly", "inputs", "inputs-and-reruns-all");
}

/// For each tensor of `forward`. The keys and values of other context-parallel ranks are never kept.
std::vector<bool> may_be_kept(const Program& forward, Keeping keeping);

}  // namespace tierline
