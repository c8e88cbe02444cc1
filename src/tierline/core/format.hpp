#pragma once

#include <string_view>

#include "tierline/core/units.hpp"

namespace tierline {

/// How the numbers of a tensor are stored. Each row is cut into blocks, and a last short block is padded.
/// Scales and zero points are part of the block, the row or the tensor that they belong to.
struct Format {
  std::string_view name;
  Count block_elements = 1;
  Count block_bits = 0;
  Count row_bits = 0;
  Count tensor_bytes = 0;
  Count column_bytes = 0;  ///< for each column, as in GPTQ's group index
  Count tile_side = 1;     ///< with `tile_bytes` for each square of this side, as in block-scaled fp8
  Count tile_bytes = 0;

  friend bool operator==(const Format&, const Format&) = default;
};

namespace formats {

inline constexpr Format fp32{.name = "fp32", .block_bits = 32};
inline constexpr Format bf16{.name = "bf16", .block_bits = 16};
inline constexpr Format fp16{.name = "fp16", .block_bits = 16};
inline constexpr Format fp8{.name = "fp8", .block_bits = 8};
inline constexpr Format int8{.name = "int8", .block_bits = 8};
inline constexpr Format int32{.name = "int32", .block_bits = 32};
/// With one fp32 scale for the tensor.
inline constexpr Format scaled_fp8{.name = "fp8", .block_bits = 8, .tensor_bytes = 4};
/// With a 16-bit scale for each row: an output channel of a weight, or a token.
inline constexpr Format scaled_int8{.name = "int8", .block_bits = 8, .row_bits = 16};
/// Groups of 128 with a 16-bit scale and a 4-bit zero point, as in AWQ.
inline constexpr Format int4{.name = "int4", .block_elements = 128, .block_bits = (128 * 4) + 16 + 4};
/// Blocks of 16 with an fp8 scale, under one fp32 scale for the tensor.
inline constexpr Format nvfp4{
    .name = "nvfp4", .block_elements = 16, .block_bits = (16 * 4) + 8, .tensor_bytes = 4};
/// Blocks of 32 with an 8-bit exponent.
inline constexpr Format mxfp4{.name = "mxfp4", .block_elements = 32, .block_bits = (32 * 4) + 8};

/// As bitsandbytes stores it, with double quantization. Blocks of 64 run on from row to row, so their 8-bit
/// scales are charged in eighths. Those have an fp32 for every 256, and both levels have their tables.
inline constexpr Format nf4{.name = "nf4",
                            .block_elements = 8,
                            .block_bits = 32 + 1,
                            .tensor_bytes = 64 + 1024,
                            .tile_side = 64,
                            .tile_bytes = 1};

/// llama.cpp's activations: blocks of 32 with a 16-bit scale and sum, which are multiplied as int8.
inline constexpr Format q8_1{.name = "q8_1", .block_elements = 32, .block_bits = (32 * 8) + 32};

}  // namespace formats

/// Bits in one row of `columns` elements.
inline Count bits_per_row(const Format& format, Count columns) {
  return narrow((WideCount{ceil_div(columns, format.block_elements)} * format.block_bits) + format.row_bits);
}

constexpr double bits_per_element(const Format& format) {
  return static_cast<double>(format.block_bits) / static_cast<double>(format.block_elements);
}

/// What a matrix holds beyond its rows.
inline Bytes shared_bytes(const Format& format, Count rows, Count columns) {
  const WideCount tiles = WideCount{ceil_div(rows, format.tile_side)} * ceil_div(columns, format.tile_side);
  return {
      narrow(format.tensor_bytes + (WideCount{format.column_bytes} * columns) + (tiles * format.tile_bytes))};
}

inline Bytes stored_size(const Format& format, Count rows, Count columns) {
  const WideCount bits = WideCount{rows} * bits_per_row(format, columns);
  return Bytes{narrow(ceil_div(bits, WideCount{8}))} + shared_bytes(format, rows, columns);
}

}  // namespace tierline
