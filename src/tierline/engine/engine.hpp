#pragma once

#include <cstdint>

#include "tierline/core/names.hpp"

namespace tierline {

enum class EngineKind : std::uint8_t {
  vllm,
  sglang,
  tensorrt_llm,
  llama_cpp,
  transformers,
  torch_compile,
  fsdp,
  torchtitan,
  megatron
};
constexpr auto names_of(EngineKind /*tag*/) {
  return make_names("vllm", "sglang", "tensorrt-llm", "llama.cpp", "transformers", "torch-compile", "fsdp",
                    "torchtitan", "megatron");
}

/// Those that batch requests continuously and bring their own collectives.
constexpr bool is_gpu_server(EngineKind kind) { return kind <= EngineKind::tensorrt_llm; }

enum class Purpose : std::uint8_t { inference, training };

constexpr Purpose purpose_of(EngineKind kind) {
  return kind >= EngineKind::fsdp ? Purpose::training : Purpose::inference;
}

}  // namespace tierline
