#pragma once

#include <string>

#include "support/command_line.hpp"

namespace tierline::test {

/// Llama-3.1-8B, worked out from its config.
namespace llama_8b {
constexpr double layers = 32;
constexpr double hidden = 4096;
constexpr double intermediate = 14336;
constexpr double keys = 8 * 128;
constexpr double layer_matrices = (hidden * ((2 * hidden) + (2 * keys))) + (3 * hidden * intermediate);
constexpr double head = 128256 * hidden;
constexpr double all_weights = 8'030'261'248;
}  // namespace llama_8b

/// That model on H100s, with sequences of 4,096 tokens unless `flags` say otherwise.
inline Json train_8b(const std::string& flags) {
  return ask_json("train llama-3.1-8b --device h100-sxm " + flags);
}

}  // namespace tierline::test
