#include "tierline/gpu/tensor_trial.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tierline/gpu/blas.hpp"
#include "tierline/gpu/probe_kernels.hpp"

namespace tierline::gpu {
namespace {

constexpr unsigned word_bits = 32;

struct TensorFormat {
  Precision precision;
  int since;  ///< compute capability, times ten
  NumberType operand;
  NumberType result;
};

constexpr NumberType fp32_type{32, 8};
constexpr NumberType fp16_type{16, 5};
constexpr NumberType bf16_type{16, 8};
constexpr std::array tensor_formats{TensorFormat{Precision::tf32, 80, fp32_type, fp32_type},
                                    TensorFormat{Precision::fp16, 70, fp16_type, fp16_type},
                                    TensorFormat{Precision::bf16, 80, bf16_type, bf16_type},
                                    TensorFormat{Precision::fp16_acc16, 70, fp16_type, fp16_type},
                                    TensorFormat{Precision::fp8, 89, {8, 4}, bf16_type},
                                    TensorFormat{Precision::int8, 75, {8, 0}, {32, 0}},
                                    TensorFormat{Precision::fp4, 100, {4, 2}, bf16_type}};

constexpr Word low_bits(unsigned count) { return count == 0 ? 0 : ~Word{0} >> (word_bits - count); }

/// Numbers of either sign from 1/8 to 2, or any number of a type whose range is hardly more.
struct RandomNumbers {
  NumberType type;
  Word varied = ~Word{0};
  Word fixed = 0;

  explicit RandomNumbers(NumberType of) : type(of) {
    if (type.exponent_bits <= 2) return;
    const unsigned fraction_bits = type.bits - 1 - type.exponent_bits;
    const Word high_exponent = low_bits(type.exponent_bits - 2) << (fraction_bits + 2);
    for (unsigned shift = 0; shift < word_bits; shift += type.bits) {
      varied &= ~(high_exponent << shift);
      fixed |= (high_exponent & (high_exponent >> 1U)) << shift;  // the bias, less three
    }
  }

  [[nodiscard]] double at(Count index) const {
    const Count bit = index * type.bits;
    return value_of(random_word(static_cast<Word>(bit / word_bits), varied, fixed) >> (bit % word_bits),
                    type);
  }
};

/// Compares scattered results with sums in double precision. Rounding errors grow as the root of the sum of
/// the squared terms does, and a wrong result is off by about that much.
void check_product(const Product& product, const RandomNumbers& numbers, NumberType result) {
  constexpr Word samples = 64;
  const double tolerance = result.exponent_bits == 0 ? 0 : 0.1;
  const Count side = product.side;
  for (Word sample = 0; sample < samples; ++sample) {
    const Count place = sample == 0 ? (side * side) - 1 : scramble(sample) % (side * side);
    double sum = 0;
    double squares = 0;
    for (Count k = 0; k < side; ++k) {
      const double term =
          numbers.at((place % side * side) + k) * numbers.at(((side + (place / side)) * side) + k);
      sum += term;
      squares += term * term;
    }
    const Count bit = place * result.bits;
    const Word word = download(static_cast<const Word*>(product.out) + (bit / word_bits), 1).front();
    require_right(
        std::abs(value_of(word >> (bit % word_bits), result) - sum) <= tolerance * std::sqrt(squares),
        "the " + std::string(name_of(product.precision)) + " product");
  }
}

}  // namespace

double value_of(std::uint32_t bits, NumberType type) {
  const bool is_negative = ((bits >> (type.bits - 1)) & 1U) != 0;
  const unsigned fraction_bits = type.bits - 1 - type.exponent_bits;
  const double fraction = bits & low_bits(fraction_bits);
  const double whole = std::exp2(fraction_bits);
  if (type.exponent_bits == 0) return is_negative ? fraction - whole : fraction;
  const auto exponent = static_cast<int>((bits >> fraction_bits) & low_bits(type.exponent_bits));
  const auto bias = static_cast<int>(low_bits(type.exponent_bits - 1));
  const double size = std::ldexp((exponent > 0 ? 1 : 0) + (fraction / whole), std::max(exponent, 1) - bias);
  return is_negative ? -size : size;
}

std::vector<Precision> tensor_precisions(const Properties& gpu) {
  std::vector<Precision> precisions;
  for (const TensorFormat& format : tensor_formats) {
    if (capability_of(gpu) >= format.since) precisions.push_back(format.precision);
  }
  return precisions;
}

Flops product_flops(Count side) { return {2 * std::pow(static_cast<double>(side), 3)}; }

Bytes product_scratch(Count side) { return word_size * (3 * side * side); }

Count product_side(const Properties& gpu, Bytes scratch) {
  auto side = std::min<Count>(Count{128} * std::bit_floor(static_cast<std::uint32_t>(gpu.sms)), 8192);
  while (product_scratch(side) > scratch) side /= 2;
  return side;
}

Reading time_product(Precision precision, const Properties& gpu, const Buffer& scratch, int algorithms,
                     const Effort& effort) {
  const TensorFormat& format = *std::ranges::find(tensor_formats, precision, &TensorFormat::precision);
  const Count side = product_side(gpu, scratch.size());
  const Bytes operand{side * side * format.operand.bits / 8};
  const Bytes result{side * side * format.result.bits / 8};
  const Product product{precision, side, scratch.as(), scratch.as(operand), scratch.as(operand * 2)};
  const RandomNumbers numbers(format.operand);
  std::vector<Reading> readings;
  for (const auto& multiply : blas_algorithms(product, algorithms)) {
    write_random(scratch.as(), 2 * operand.value / word_size.value, numbers.varied, numbers.fixed);
    set_bytes(product.out, 0xFF, result);
    Trial trial{.run = repeated_on_device(multiply)};
    trial.check = [&] { check_product(product, numbers, format.result); };
    readings.push_back({.kernel = "cuBLASLt, " + std::to_string(side) + " square",
                        .size = (operand * 2) + result,
                        .work = {.flops = product_flops(side)},
                        .time = measure(trial, effort)});
  }
  return fastest_of(readings);
}

}  // namespace tierline::gpu
