#pragma once

#include <cstdint>
#include <limits>

namespace tierline {

/// A number of things: tokens, heads, rows, devices.
using Count = std::int64_t;

inline constexpr Count max_count = std::numeric_limits<Count>::max();

/// Holds the product of any two Counts.
__extension__ using WideCount = __int128;

/// These throw InputError where the result does not fit a Count.
Count narrow(WideCount value);
inline Count checked_add(Count a, Count b) { return narrow(WideCount{a} + b); }
inline Count checked_multiply(Count a, Count b) { return narrow(WideCount{a} * b); }
/// For a whole number that was computed as a double; also throws where the double may have been rounded.
Count exact_count(double value);

/// For a >= 0 and b > 0.
template <class Integer>
constexpr Integer ceil_div(Integer a, Integer b) {
  return (a / b) + (a % b != 0 ? 1 : 0);
}

/// To the next multiple of `unit`.
constexpr Count round_up(Count count, Count unit) { return ceil_div(count, unit) * unit; }

}  // namespace tierline
