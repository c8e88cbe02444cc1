#pragma once

#include "tierline/kernels/device.hpp"
#include "tierline/measure/harness.hpp"

namespace tierline::kernels {

inline constexpr Count every_result = max_count;

/// The operands are to blame: one is not finite, or the true result overflows its type.
class NotFinite : public WrongResult {
 public:
  using WrongResult::WrongResult;
};

/// Holds what `launch` has left on `device` against plain loops in double precision, and throws WrongResult
/// unless it is within what rounding explains. A NaN never is. It takes up to `samples` rows, and as many
/// columns or heads, the first and the last among them.
void check(Device& device, const Launch& launch, Count samples = every_result);

/// Validates the launch, runs it, and checks what it has left.
void run_checked(Device& device, const Launch& launch, Count samples = every_result);

/// Waits for the copy.
std::vector<float> download_row(Device& device, const ConstMatrix& matrix, Count row);

}  // namespace tierline::kernels
