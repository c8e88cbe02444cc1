#pragma once

#include <cstdint>

#include "tierline/gpu/runtime.hpp"
#include "tierline/machine/machine.hpp"
#include "tierline/measure/reading.hpp"

namespace tierline::gpu {

/// How a number lies in its bits: with a sign, and without an exponent as two's complement.
struct NumberType {
  unsigned bits = 0;
  unsigned exponent_bits = 0;
};

/// Of the number in the low bits. Infinities and NaNs come out as numbers that are too large.
double value_of(std::uint32_t bits, NumberType type);

/// The precisions that a GPU of this generation has tensor cores for, and cuBLASLt can use.
std::vector<Precision> tensor_precisions(const Properties& gpu);

/// Of a product of two square matrices.
Flops product_flops(Count side);
/// Room for its three matrices, in the widest type.
Bytes product_scratch(Count side);

/// Enough for many waves of tiles on every SM, or less if that does not fit in `scratch`.
Count product_side(const Properties& gpu, Bytes scratch);

/// The fastest of `algorithms` of cuBLASLt on square matrices of random numbers, which draw more power than
/// zeros and so run slower. Uses `scratch` for all three.
Reading time_product(Precision precision, const Properties& gpu, const Buffer& scratch, int algorithms,
                     const Effort& effort);

}  // namespace tierline::gpu
