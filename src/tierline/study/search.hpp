#pragma once

#include <algorithm>
#include <optional>

#include "tierline/core/integer.hpp"

namespace tierline {

/// The least value from `first` to `last` at which `holds`, found by doubling and then halving. It tries
/// nothing above twice the answer. A run of true values that lies between two doublings is missed.
template <class Predicate>
std::optional<Count> first_where(Count first, Count last, const Predicate& holds) {
  if (first > last) return std::nullopt;
  Count low = first - 1;
  Count high = first;
  while (!holds(high)) {
    if (high == last) return std::nullopt;
    low = high;
    high = std::min(2 * high, last);
  }
  while (high - low > 1) {
    const Count middle = low + ((high - low) / 2);
    (holds(middle) ? high : low) = middle;
  }
  return high;
}

}  // namespace tierline
