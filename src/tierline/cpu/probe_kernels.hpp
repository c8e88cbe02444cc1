#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/machine/machine.hpp"
#include "tierline/measure/reading.hpp"

/// The loops that find a processor's limits, for the best instruction set that it has.
namespace tierline::cpu {

/// A window is a whole number of these, and starts on a cache line.
inline constexpr Bytes window_granule{3072};

inline constexpr float triad_scale = 0.5F;

/// Makes passes over a window, which it divides into equal arrays and of which it stores to the last.
///  - read returns, summed over passes and lanes, the XOR of the bits in each lane;
///  - write stores `seed` plus the number of the lane.
struct StreamKernel {
  Stream stream = Stream::read;
  std::string_view name;
  std::uint32_t (*run)(std::span<float> window, Count passes, float seed) = nullptr;
  bool bypasses_cache = false;  ///< its stores do
};

/// Keeps the arithmetic units full for some microseconds, adding products of ones to sums in registers.
struct PeakKernel {
  Precision precision = Precision::fp32;
  std::string_view name;
  double (*run)() = nullptr;  ///< returns the total of its sums
  double multiply_adds = 0;   ///< which is what that must be
};

struct ProbeKernels {
  std::string instruction_set;
  std::size_t lanes = 1;
  std::vector<StreamKernel> streams;  ///< of each kind, the one that suits most sizes comes first
  std::vector<PeakKernel> peaks;
};

ProbeKernels probe_kernels();

/// For the integer and bf16 instructions that Highway does not reach: each that this processor has.
std::vector<PeakKernel> native_peak_kernels();

std::string highway_version();

}  // namespace tierline::cpu
