#pragma once

#include <optional>

#include "tierline/core/format.hpp"

namespace tierline {

/// The block types that llama-quantize chooses among.
namespace ggml {

constexpr Format blocks(std::string_view name, Count elements, Count bytes) {
  return {.name = name, .block_elements = elements, .block_bits = bytes * 8};
}

inline constexpr Format q4_0 = blocks("q4_0", 32, 18);
inline constexpr Format q4_1 = blocks("q4_1", 32, 20);
inline constexpr Format q5_0 = blocks("q5_0", 32, 22);
inline constexpr Format q5_1 = blocks("q5_1", 32, 24);
inline constexpr Format q8_0 = blocks("q8_0", 32, 34);
inline constexpr Format q2_k = blocks("q2_k", 256, 84);
inline constexpr Format q3_k = blocks("q3_k", 256, 110);
inline constexpr Format q4_k = blocks("q4_k", 256, 144);
inline constexpr Format q5_k = blocks("q5_k", 256, 176);
inline constexpr Format q6_k = blocks("q6_k", 256, 210);
inline constexpr Format iq1_s = blocks("iq1_s", 256, 50);
inline constexpr Format iq1_m = blocks("iq1_m", 256, 56);
inline constexpr Format iq2_xxs = blocks("iq2_xxs", 256, 66);
inline constexpr Format iq2_xs = blocks("iq2_xs", 256, 74);
inline constexpr Format iq2_s = blocks("iq2_s", 256, 82);
inline constexpr Format iq3_xxs = blocks("iq3_xxs", 256, 98);
inline constexpr Format iq3_s = blocks("iq3_s", 256, 110);
inline constexpr Format iq4_nl = blocks("iq4_nl", 32, 18);
inline constexpr Format iq4_xs = blocks("iq4_xs", 256, 136);

}  // namespace ggml

/// The type with this number in a GGUF file. The numbers of withdrawn types are gaps.
std::optional<Format> ggml_type(Count id);

/// One format for a matrix that ggml stores as several tensors of different types, `size` in all.
Format mixed_format(Bytes size, Count rows, Count columns);

}  // namespace tierline
