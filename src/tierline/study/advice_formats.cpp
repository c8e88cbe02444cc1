#include <fmt/core.h>

#include "tierline/study/adviser.hpp"

namespace tierline {
namespace {

const Storage& storage_now(const Adviser& adviser) { return adviser.now.setup.plan.numerics.storage; }

bool uses_ggml(const Adviser& adviser) {
  return is_llama_cpp(storage_now(adviser)) || runs_llama_cpp(adviser.base);
}

void try_weight_format(Adviser& adviser, std::string_view name, const char* cost) {
  const WeightScheme& scheme = parse_weight_scheme(name);
  // Within a bit of the present width, a format is an alternative and not a step down.
  const Format narrower = choose_storage(adviser.base.model, scheme, {}).matrices.format;
  if (bits_per_element(narrower) + 1 > bits_per_element(storage_now(adviser).matrices.format)) return;
  adviser.consider(fmt::format("--weights {}", name),
                   adviser.changed([&](Deployment& d) { d.weights = scheme; }), cost);
}

/// For each width, the format that this device computes with best.
void try_weight_formats(Adviser& adviser) {
  if (uses_ggml(adviser)) {
    for (const char* mix : {"q8_0", "q6_k", "q4_k_m"})
      try_weight_format(adviser, mix, "a smaller file; some accuracy");
    return;
  }
  const Machine& machine = adviser.base.machine;
  const auto has = [&](Precision precision) { return peak(machine, precision).has_value(); };
  try_weight_format(adviser, has(Precision::bf16) ? "bf16" : "fp16", "rarely any accuracy");
  if (has(Precision::fp8) || has(Precision::int8)) {
    try_weight_format(adviser, has(Precision::fp8) ? "fp8" : "w8a8", "quantizing; check accuracy");
  } else {
    try_weight_format(adviser, "int8", "quantizing; check accuracy");
  }
  if (has(Precision::fp4)) {
    try_weight_format(adviser, machine.fp4_includes_nvfp4 ? "nvfp4" : "mxfp4", "calibrating; some accuracy");
  } else {
    try_weight_format(adviser, "int4", "some accuracy; dequantizing");
  }
}

void try_cache_format(Adviser& adviser) {
  const bool has_cache = adviser.now.capacity.kv_pool_tokens || adviser.base.streamed.kv_share > 0;
  if (bits_per_element(storage_now(adviser).kv) < 16 || !has_cache) return;
  const Format format = parse_kv_format(uses_ggml(adviser) ? "q8_0" : "fp8");
  const Deployment narrow = adviser.changed([&](Deployment& d) { d.kv = format; });
  const bool is_widened = plan_for(narrow).numerics.attention.converts;
  adviser.consider(fmt::format("--kv {}", format.name), narrow,
                   is_widened ? "check accuracy at long context" : "fp8 attention; check accuracy");
}

}  // namespace

void try_formats(Adviser& adviser) {
  try_weight_formats(adviser);
  try_cache_format(adviser);
}

}  // namespace tierline
