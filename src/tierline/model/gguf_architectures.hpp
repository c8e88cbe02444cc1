#pragma once

#include <cstdint>
#include <string_view>

#include "tierline/model/model.hpp"

namespace tierline {

enum class GgufRotary : std::uint8_t { all, none, windowed_layers };
enum class GgufRecurrence : std::uint8_t { none, mamba, mamba2, delta };
/// Where an MLP's gate is.
enum class GgufGate : std::uint8_t { apart, in_up, none };

/// What only llama.cpp's code knows of an architecture. The rest is in the file.
struct GgufArchitecture {
  std::string_view name;
  std::string_view family;
  Wiring wiring = Wiring::norm_before;
  /// The last layer of every so many sees the whole context. Zero if llama.cpp applies no window.
  Count window_period = 0;
  Count default_window = 0;
  bool chunked = false;
  GgufRotary rotary = GgufRotary::all;
  GgufRecurrence recurrence = GgufRecurrence::none;
  GgufGate gate = GgufGate::apart;
};

/// Throws InputError for one that is not supported.
const GgufArchitecture& gguf_architecture(std::string_view name);

}  // namespace tierline
