#pragma once

#include <functional>
#include <vector>

#include "tierline/machine/machine.hpp"

namespace tierline::gpu {

/// out[j][i] is the dot product of a[i] and b[j], for square matrices in device memory. It is stored as int32
/// for int8, as fp32 for tf32, as fp16 for fp16, and otherwise as bf16.
struct Product {
  Precision precision = Precision::bf16;
  Count side = 0;  ///< a multiple of 128
  const void* a = nullptr;
  const void* b = nullptr;
  void* out = nullptr;
};

/// Up to `most` of cuBLASLt's ways to compute it, its favourite first. Throws Skipped if the library is
/// absent, or lacks fp4.
std::vector<std::function<void()>> blas_algorithms(const Product& product, int most);

}  // namespace tierline::gpu
