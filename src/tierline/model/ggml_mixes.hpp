#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tierline/core/format.hpp"

namespace tierline {

/// The classes of matrix that llama-quantize tells apart.
enum class MixRole : std::uint8_t { other, embedding, head, query, key, value, output, up, down };

/// All that a mix's choice of type depends on.
struct MixPlace {
  MixRole role = MixRole::other;
  Count index = 0;    ///< how far through the model it stands ...
  Count count = 0;    ///< ... out of this many
  Count ordinal = 0;  ///< `down` tensors before this one; a shared expert is one more
  Count experts = 0;
  bool routed = false;   ///< it belongs to a routed expert
  bool grouped = false;  ///< four or more query heads share a key head
  bool large = false;    ///< llama.cpp calls the model a 70B
  bool falcon = false;
};

/// One of llama-quantize's file types.
struct GgmlMix {
  std::string_view name;
  Count file_type = 0;  ///< its number, as in general.file_type
  Format base;
  /// The type of a matrix where it is not `base`, before the exceptions that all mixes share.
  const Format* (*rule)(const MixPlace&) = nullptr;
};

std::span<const GgmlMix> ggml_mixes();

/// The type that `mix` gives a matrix whose rows have `columns` elements.
Format mix_type(const GgmlMix& mix, const MixPlace& place, Count columns);

}  // namespace tierline
