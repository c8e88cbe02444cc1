#pragma once

#include <array>
#include <cstdint>
#include <span>

#include <tierline/kernels.hpp>

#include "tierline/core/names.hpp"

/// How each Type lies in memory, with plain conversions. The block layouts are ggml's; every scale is an
/// fp16.
namespace tierline::kernels {

constexpr auto names_of(Type /*tag*/) {
  return make_names("fp32", "bf16", "fp16", "int8", "q8_0", "q4_0", "q6_k", "q8_1");
}

inline constexpr int block_numbers = 32;
inline constexpr int super_block_numbers = 256;

/// q8_0.
struct Q8Block {
  std::uint16_t scale;
  std::array<std::int8_t, 32> steps;
};

/// q8_1.
struct Q8SumBlock {
  std::uint16_t scale;
  std::uint16_t sum;  ///< of the numbers
  std::array<std::int8_t, 32> steps;
};

/// q4_0. Byte i holds number i in its low half and number i + 16 in its high half, each as its steps plus 8.
struct Q4Block {
  std::uint16_t scale;
  std::array<std::uint8_t, 16> nibbles;
};

/// q6_k. Each number is its steps plus 32, in six bits. Number 128 h + 32 q + i has the low four in nibble
/// q / 2 of low[64 h + 32 (q % 2) + i], and the high two in quarter q of high[32 h + i].
struct Q6Block {
  std::array<std::uint8_t, 128> low;
  std::array<std::uint8_t, 64> high;
  std::array<std::int8_t, 16> scales;  ///< one for each 16 numbers, in units of `scale`
  std::uint16_t scale;
};

inline constexpr int q6_group = 16;  ///< numbers that share one of `scales`

/// Where a number of a q6_k block lies.
struct SixBits {
  int low;
  int low_shift;
  int high;
  int high_shift;

  explicit constexpr SixBits(int number)
      : low((number / 128 * 64) + (number % 64)),
        low_shift(number % 128 / 64 * 4),
        high((number / 128 * 32) + (number % 32)),
        high_shift(number % 128 / 32 * 2) {}
};

/// Those that a Product takes for its weights.
inline constexpr std::array every_weight_type{Type::fp32, Type::bf16, Type::fp16,
                                              Type::q8_0, Type::q4_0, Type::q6_k};

constexpr bool is_float(Type type) { return type <= Type::fp16; }

constexpr Count numbers_in_block(Type type) {
  if (type <= Type::int8) return 1;
  return type == Type::q6_k ? super_block_numbers : block_numbers;
}

constexpr Count bytes_in_block(Type type) {
  return EnumMap<Type, Count>{
      {4, 2, 2, 1, sizeof(Q8Block), sizeof(Q4Block), sizeof(Q6Block), sizeof(Q8SumBlock)}}[type];
}

float from_bf16(std::uint16_t bits);
float from_fp16(std::uint16_t bits);
// To the nearest, and ties to even.
std::uint16_t to_bf16(float number);
std::uint16_t to_fp16(float number);

/// Whole blocks of `type`. `scale` is for int8, which saturates at 127 steps.
void decode(Type type, const void* from, std::span<float> to, float scale = 1);
void encode(Type type, std::span<const float> from, void* to, float scale = 1);

}  // namespace tierline::kernels
