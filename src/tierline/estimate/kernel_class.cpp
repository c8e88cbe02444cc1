#include "tierline/estimate/kernel_class.hpp"

#include <algorithm>
#include <array>

namespace tierline {
namespace {

/// They are named like q4_0, iq4_xs and tq1_0.
bool is_ggml_type(const Format& format) { return format.name.find('q') < 2; }

Variant ggml_variant(const Format& format) {
  constexpr Count super_block = 256;
  if (format.block_elements >= super_block) return Variant::k_quants;
  return bits_per_element(format) >= 8 ? Variant::q8 : Variant::q4;
}

}  // namespace

std::string_view group_of(Part part) {
  if (part <= Part::recurrence) return "kernels";
  return is_step(part) ? "steps" : "transfers";
}

std::string_view group_of(Variant variant) {
  if (variant <= Variant::fp32) return "plain";
  if (variant <= Variant::fp4) return "quantized";
  if (variant <= Variant::w4) return "weight-only";
  if (variant <= Variant::k_quants) return "ggml";
  return variant <= Variant::latent_fp8 ? "latent" : name_of(variant);
}

Variant variant_of(const Matmul& matmul, const Format& weights, bool in_llama_cpp) {
  const double bits = bits_per_element(weights);
  if (bits >= 16) return bits >= 32 ? Variant::fp32 : Variant::sixteen_bit;
  if (in_llama_cpp || is_ggml_type(weights)) return ggml_variant(weights);
  if (bits < 8) return matmul.precision == Precision::fp4 ? Variant::fp4 : Variant::w4;
  if (matmul.converts_right) return Variant::w8;
  if (matmul.precision == Precision::int8) return Variant::int8;
  return weights.tile_bytes > 0 || weights.block_elements > 1 ? Variant::fp8_block : Variant::fp8;
}

Variant variant_of(const Attention& attention, const Format& cache) {
  const double bits = bits_per_element(cache);
  if (attention.latent) return bits >= 16 ? Variant::latent : Variant::latent_fp8;
  if (bits >= 16) return bits >= 32 ? Variant::fp32 : Variant::sixteen_bit;
  if (is_ggml_type(cache)) return ggml_variant(cache);
  return cache.name == formats::fp8.name ? Variant::fp8 : Variant::int8;
}

Variant variant_of(Collective::Kind kind) {
  constexpr EnumMap<Collective::Kind, Variant> variants{
      {Variant::all_reduce, Variant::all_gather, Variant::reduce_scatter, Variant::all_to_all}};
  return variants[kind];
}

}  // namespace tierline
