#pragma once

#include <array>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "tierline/core/integer.hpp"
#include "tierline/kernels/layout.hpp"

/// The CPU's kernels. Only their inner loops are compiled for each instruction set: tiles, threads and the
/// counting of bytes are plain C++.
namespace tierline::simd {

using kernels::Range;
using kernels::Type;

/// Rows of floats in a thread's own memory.
template <class Float>
struct Rows {
  Float* data = nullptr;
  Count pitch = 0;  ///< floats from one to the next

  Float* operator[](Count row) const { return data + (row * pitch); }
  [[nodiscard]] Rows from(Count row, Count column = 0) const { return {(*this)[row] + column, pitch}; }
  operator Rows<const float>() const { return {data, pitch}; }
};
using Floats = Rows<float>;
using ConstFloats = Rows<const float>;

/// Stored rows that are read side by side, to keep enough misses in flight and share each load of the input.
inline constexpr Count side_by_side = 4;
using RowGroup = std::array<const std::byte*, side_by_side>;

/// Rows as they are stored, which a loop reads once.
struct Stored {
  const std::byte* data = nullptr;
  Count stride = 0;
  Count rows = 0;
  /// Rows to fetch meanwhile, a quarter as many from each of these. A processor's own prefetcher keeps the
  /// most misses in flight when it sees several far-apart streams that each go forward.
  RowGroup soon{data, data, data, data};
};

inline Stored stored(ConstFloats floats, Count rows) {
  return {reinterpret_cast<const std::byte*>(floats.data), floats.pitch * Count{sizeof(float)}, rows};
}

/// sums[i][j] = inputs[i] . stored[j]. Each row of sums needs room for a whole number of fours.
struct Dots {
  ConstFloats inputs;  ///< for integer dots, what `arrange` has made
  Count input_rows = 1;
  Stored stored;
  Count length = 0;
  Floats sums;
  /// Takes the rows from each quarter of them in turn, and leaves their sums in that order.
  bool by_quarters = false;
};

/// sums[i] = the sum over p of left[i][p * left_step] times right[p], for one panel of columns.
struct Outer {
  ConstFloats left;
  Count left_step = 1;
  Count rows = 1;
  Stored right;
  Floats sums;
  bool adds = false;  ///< to what the sums hold
};

/// What an online softmax keeps for one query.
struct Running {
  float largest = std::numeric_limits<float>::lowest();
  float sum = 0;
};

/// Products of a block type and q8_1 as integers.
struct IntegerLoops {
  /// Lays out a row of q8_1 as `dots` reads it, in up to `arranged_floats`.
  void (*arrange)(const std::byte* row, Count length, float* to) = nullptr;
  void (*dots)(const Dots&) = nullptr;
};
constexpr Count arranged_floats(Count length) { return length + 128; }

/// A way to multiply many rows of two narrow types as they are. Both are first laid out as 32-bit words.
struct Packing {
  Type input = Type::fp32;
  Count group = 1;  ///< numbers that take so many words:
  Count input_words = 1;
  Count weight_words = 1;
  void (*lay_out_input)(const std::byte* row, Count length, float* to) = nullptr;
  void (*lay_out_weights)(const std::byte* row, Count length, float* to) = nullptr;
  void (*outer)(const Outer&) = nullptr;
};

struct Loops {
  std::string_view name;
  Count panel = 1;  ///< columns whose sums stay in registers
  Count strip = 1;  ///< and rows

  void (*widen)(Type type, const std::byte* from, std::span<float> to, float scale) = nullptr;
  void (*narrow)(Type type, std::span<const float> from, std::byte* to, float scale) = nullptr;
  /// A copy that goes past the caches. `fence` makes such copies visible to other threads.
  void (*stream)(std::span<const std::byte> from, std::byte* to) = nullptr;
  void (*fence)() = nullptr;
  void (*transpose)(ConstFloats from, Count rows, Count columns, Floats to) = nullptr;

  // For the float types and int8, which they take in steps.
  EnumMap<Type, void (*)(const Dots&)> dots;
  EnumMap<Type, void (*)(const Outer&)> outer;
  EnumMap<Type, IntegerLoops> integer;  ///< empty where the instruction set has no such products
  EnumMap<Type, Packing> packings;      ///< likewise

  void (*add)(std::span<float> row, const float* addend, float times) = nullptr;
  void (*multiply)(std::span<float> row, const float* factor) = nullptr;
  void (*scale)(std::span<float> row, float factor) = nullptr;
  void (*silu)(std::span<float> row) = nullptr;
  void (*rms_norm)(std::span<float> part, const float* weights, float epsilon) = nullptr;
  void (*rotate)(std::span<float> part, const float* rotation) = nullptr;
  float (*largest)(std::span<const float> row) = nullptr;
  /// Turns more scores of one query into weights. Returns what its earlier weights must be multiplied by.
  float (*weigh_row)(std::span<float> scores, Running& running) = nullptr;
  /// The same for a panel of queries, with a row of scores for each key. It rescales their `sums`.
  void (*weigh_panel)(float* scores, Count keys, float* largest, float* total, float* sums,
                      Count sum_rows) = nullptr;
};

/// For each instruction set that this processor has, the best first.
const std::vector<Loops>& available_loops();

}  // namespace tierline::simd
