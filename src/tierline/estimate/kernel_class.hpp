#pragma once

#include <cstdint>
#include <string_view>

#include "tierline/program/program.hpp"

namespace tierline {

/// A kind of work that has a formula for its time.
enum class Part : std::uint8_t {
  matmul,
  experts,
  attention,         ///< of many queries a sequence
  decode_attention,  ///< of a few
  streaming,
  recurrence,
  link,
  pcie,
  network,
  offload,
  prefill_step,  ///< what an engine does around the kernels of a step
  decode_step,
  training_step,
};
constexpr auto names_of(Part /*tag*/) {
  return make_names("matmul", "experts", "attention", "decode-attention", "streaming", "recurrence", "link",
                    "pcie", "network", "offload", "prefill-step", "decode-step", "training-step");
}

constexpr bool is_step(Part part) { return part >= Part::prefill_step; }

/// Which of a part's kernels does the work: by number format, or by what a transfer does.
enum class Variant : std::uint8_t {
  sixteen_bit,
  fp32,
  fp8,
  fp8_block,
  int8,
  fp4,
  w8,  ///< weights that are widened as they are loaded
  w4,
  q8,  ///< llama.cpp's types
  q4,
  k_quants,
  latent,  ///< attention over cached latents
  latent_fp8,
  all_reduce,
  all_gather,
  reduce_scatter,
  all_to_all,
  send,
  copied,    ///< from the host's memory to the device
  in_place,  ///< used by the host's processor
  any,
};
constexpr auto names_of(Variant /*tag*/) {
  return make_names("16-bit", "fp32", "fp8", "fp8-block", "int8", "fp4", "w8", "w4", "q8", "q4", "k-quants",
                    "latent-16-bit", "latent-fp8", "all-reduce", "all-gather", "reduce-scatter", "all-to-all",
                    "send", "copied", "in-place", "any");
}

/// Work that shares one set of constants.
struct KernelClass {
  Part part = Part::matmul;
  Variant variant = Variant::any;

  friend auto operator<=>(KernelClass, KernelClass) = default;
};

/// A name that stands for like parts or variants: "kernels", "weight-only". A loner has its own.
std::string_view group_of(Part part);
std::string_view group_of(Variant variant);

/// llama.cpp has kernels of its own for a format that other engines read too.
Variant variant_of(const Matmul& matmul, const Format& weights, bool in_llama_cpp);
Variant variant_of(const Attention& attention, const Format& cache);
Variant variant_of(Collective::Kind kind);

}  // namespace tierline
