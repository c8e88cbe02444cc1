#include "tierline/core/integer.hpp"

#include <cmath>

#include "tierline/core/error.hpp"

namespace tierline {
namespace {

[[noreturn]] void throw_overflow() {
  throw InputError("overflow: a size is too large to count exactly in 64 bits",
                   "use a smaller batch, length or shape, and check the units of the input");
}

}  // namespace

Count narrow(WideCount value) {
  if (value > max_count || value < -max_count) throw_overflow();
  return static_cast<Count>(value);
}

Count exact_count(double value) {
  constexpr double largest_exact = 0x1p53;
  if (std::isnan(value) || std::abs(value) > largest_exact) throw_overflow();
  return static_cast<Count>(value);
}

}  // namespace tierline
