#include "tierline/model/ggml_types.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace tierline {

std::optional<Format> ggml_type(Count id) {
  struct Numbered {
    Count id = 0;
    Format format;
  };
  using ggml::blocks;
  // From ggml.h and ggml-common.h. Unlike a safetensors checkpoint's, this nvfp4 has no scale for the tensor.
  static constexpr auto types = std::to_array<Numbered>({
      {0, formats::fp32},
      {1, formats::fp16},
      {2, ggml::q4_0},
      {3, ggml::q4_1},
      {6, ggml::q5_0},
      {7, ggml::q5_1},
      {8, ggml::q8_0},
      {9, formats::q8_1},
      {10, ggml::q2_k},
      {11, ggml::q3_k},
      {12, ggml::q4_k},
      {13, ggml::q5_k},
      {14, ggml::q6_k},
      {15, blocks("q8_k", 256, 292)},
      {16, ggml::iq2_xxs},
      {17, ggml::iq2_xs},
      {18, ggml::iq3_xxs},
      {19, ggml::iq1_s},
      {20, ggml::iq4_nl},
      {21, ggml::iq3_s},
      {22, ggml::iq2_s},
      {23, ggml::iq4_xs},
      {24, formats::int8},
      {25, blocks("int16", 1, 2)},
      {26, formats::int32},
      {27, blocks("int64", 1, 8)},
      {28, blocks("fp64", 1, 8)},
      {29, ggml::iq1_m},
      {30, formats::bf16},
      {34, blocks("tq1_0", 256, 54)},
      {35, blocks("tq2_0", 256, 66)},
      {39, formats::mxfp4},
      {40, blocks("nvfp4", 64, 36)},
      {41, blocks("q1_0", 128, 18)},
      {42, blocks("q2_0", 64, 18)},
      {43, formats::fp8},
  });
  const auto* const found = std::ranges::find(types, id, &Numbered::id);
  return found == types.end() ? std::nullopt : std::optional(found->format);
}

Format mixed_format(Bytes size, Count rows, Count columns) {
  // Whole bytes for each row, and the few left over for the tensor, so that the total is exact.
  const Count row_bits = checked_multiply(size.value / rows, 8);
  const Count blocks = std::gcd(row_bits, columns);
  return {.name = "mixed",
          .block_elements = columns / blocks,
          .block_bits = row_bits / blocks,
          .tensor_bytes = size.value % rows};
}

}  // namespace tierline
