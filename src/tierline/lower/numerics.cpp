#include "tierline/lower/numerics.hpp"

#include <algorithm>
#include <initializer_list>
#include <vector>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/model/ggml.hpp"

namespace tierline {
namespace {

WeightScheme unquantized(const Format& format) {
  return {std::string(format.name), [](const Model&, const WeightSite&) { return std::nullopt; }, format};
}

/// Quantizes the layers' matrices, but not the thin ones that set a recurrent layer's rates.
WeightScheme quantized(const char* name, const Encoding& encoding) {
  return {name, [encoding](const Model&, const WeightSite& site) {
            const bool is_thin = site.kind == WeightKind::state_rates || site.kind == WeightKind::state_step;
            return is_layer_matrix(site.kind) && !is_thin ? std::optional(encoding) : std::nullopt;
          }};
}

/// A matrix of the kind that holds most of the model's weights.
WeightSite typical_site(const Model& model) {
  WeightSite site{.kind = model.groups.empty() ? WeightKind::up : WeightKind::state_in,
                  .columns = model.hidden};
  for (const LayerGroup& group : model.groups) {
    const Count middle = group.indices[group.indices.size() / 2];
    if (std::holds_alternative<Experts>(group.layer.feed_forward))
      return {WeightKind::expert_up, middle, model.hidden};
    if (std::holds_alternative<Mlp>(group.layer.feed_forward)) site = {WeightKind::up, middle, model.hidden};
  }
  return site;
}

/// Nothing if the device has none of `candidates`.
std::optional<Precision> fastest(const Engines& engines, std::initializer_list<Precision> candidates) {
  const Precision best =
      std::ranges::max(candidates, {}, [&](Precision precision) { return engines.peaks[precision].value; });
  return engines.peaks[best].value > 0 ? std::optional(best) : std::nullopt;
}

/// The fastest arithmetic that takes two operands of `format` as they are.
std::optional<Precision> native_precision(const Format& format, const Engines& engines) {
  using enum Precision;
  if (format == formats::fp32) return fastest(engines, {fp32, tf32});
  if (format == formats::bf16) return fastest(engines, {bf16});
  if (format == formats::fp16) return fastest(engines, {fp16, fp16_acc16});
  if (format == formats::fp8) return fastest(engines, {fp8, fp8_acc16});
  if (format == formats::scaled_int8 || format == formats::q8_1) return fastest(engines, {int8});
  if (format == formats::mxfp4 || (format == formats::nvfp4 && engines.fp4_includes_nvfp4))
    return fastest(engines, {fp4});
  return std::nullopt;
}

/// Numbers that have to be converted anyway can become whichever type is fastest.
std::optional<Precision> widened_precision(const Engines& engines) {
  using enum Precision;
  return fastest(engines, {bf16, fp16, fp16_acc16, fp32, tf32});
}

}  // namespace

std::span<const WeightScheme> weight_schemes() {
  static const std::vector<WeightScheme> all = [] {
    using namespace formats;
    std::vector<WeightScheme> schemes{unquantized(fp32),
                                      unquantized(bf16),
                                      unquantized(fp16),
                                      quantized("fp8", {scaled_fp8, fp8}),
                                      quantized("w8a8", {scaled_int8, scaled_int8}),
                                      quantized("int8", {scaled_int8}),
                                      quantized("int4", {int4}),
                                      quantized("nf4", {nf4}),
                                      quantized("nvfp4", {nvfp4, nvfp4}),
                                      quantized("mxfp4", {mxfp4, mxfp4})};
    schemes.insert(schemes.end(), ggml_schemes().begin(), ggml_schemes().end());
    return schemes;
  }();
  return all;
}

const WeightScheme& parse_weight_scheme(std::string_view name) {
  return weight_schemes()[require_name(name, names_in(weight_schemes(), &WeightScheme::name),
                                       "weight format")];
}

std::span<const Format> kv_formats() {
  static const std::vector<Format> all = [] {
    std::vector<Format> known{formats::fp32, formats::bf16, formats::fp16, formats::fp8, formats::int8};
    known.insert(known.end(), ggml_cache_formats().begin(), ggml_cache_formats().end());
    return known;
  }();
  return all;
}

Format parse_kv_format(std::string_view name) {
  return kv_formats()[require_name(name, names_in(kv_formats(), &Format::name), "cache format")];
}

Storage choose_storage(const Model& model, const std::optional<WeightScheme>& weights,
                       std::optional<Format> kv) {
  if (model.unread_quantization && !weights) {
    throw InputError(fmt::format("{}: the checkpoint is quantized, and its {} is not supported", model.name,
                                 *model.unread_quantization),
                     "to price the same model in a format of your choice, add one such as --weights int4");
  }
  const auto sixteen_bit = [](std::optional<Format> like) {
    return like == formats::fp16 ? formats::fp16 : formats::bf16;
  };
  const WeightScheme own = model.stored_as.value_or(unquantized(model.dtype.value_or(formats::bf16)));
  // Naming the checkpoint's own format keeps its exclusions and block sizes.
  const bool is_own =
      !model.unread_quantization &&
      (!weights || (weights->name == own.name && (model.stored_as || !is_ggml(*weights, model))));
  Storage storage{.weights = is_own ? own : weights.value_or(own), .is_checkpoints = is_own};
  storage.plain = storage.weights.plain.value_or(sixteen_bit(model.dtype));
  storage.kv = kv.value_or(storage.weights.kv.value_or(sixteen_bit(storage.plain)));
  if (is_ggml(storage.weights, model)) storage.state = formats::fp32;
  storage.matrices = encoding_of(storage, model, typical_site(model));
  return storage;
}

bool is_ggml(const WeightScheme& scheme, const Model& model) {
  const auto small = scheme.encode(model, {});
  return scheme.plain == formats::fp16 && small && small->format == formats::fp32;
}

std::optional<WeightScheme> llama_cpp_weights(const Model& model,
                                              const std::optional<WeightScheme>& weights) {
  const Storage storage = choose_storage(model, weights, {});
  const WeightScheme& scheme = storage.weights;
  if (is_ggml(scheme, model)) return weights;
  if (scheme.name == formats::mxfp4.name) return parse_weight_scheme("mxfp4_moe");
  if (storage.matrices.format != storage.plain) {
    throw InputError(fmt::format("llama.cpp cannot load {} weights", scheme.name),
                     "give a GGUF file, or choose one of its formats, such as --weights q8_0 or q4_k_m");
  }
  const auto encode = [matrices = storage.plain](const Model&, const WeightSite& site) {
    const bool is_small = site.kind == WeightKind::vector || site.kind == WeightKind::router;
    return std::optional(Encoding{is_small ? formats::fp32 : matrices});
  };
  return WeightScheme{.name = scheme.name, .encode = encode, .plain = formats::fp16};
}

Encoding index_cache_encoding(const Storage& storage) {
  if (is_llama_cpp(storage)) return {storage.kv};
  return {{.name = "fp8", .block_bits = 8, .row_bits = 32}, formats::fp8};
}

Encoding encoding_of(const Storage& storage, const Model& model, const WeightSite& site) {
  return storage.weights.encode(model, site).value_or(Encoding{storage.plain});
}

Arithmetic arithmetic_for(const Encoding& encoding, const Engines& engines) {
  const Arithmetic widened{widened_precision(engines).value_or(Precision::bf16), true};
  // Hardware that multiplies MXFP4 also takes it against 8-bit activations, which is how gpt-oss is served.
  const bool is_mixed =
      !encoding.inputs && encoding.format == formats::mxfp4 && native_precision(formats::mxfp4, engines);
  if (is_mixed && engines.peaks[Precision::fp8].value > 0)
    return {.precision = Precision::fp8, .inputs = formats::fp8};
  if (!encoding.inputs) {
    const auto native =
        bits_per_element(encoding.format) >= 16 ? native_precision(encoding.format, engines) : std::nullopt;
    return native ? Arithmetic{*native} : widened;
  }
  // Natively, unless the device cannot or is faster after widening (int8 on B300).
  const auto native = native_precision(*encoding.inputs, engines);
  if (!native || engines.peaks[*native] < engines.peaks[widened.precision]) return widened;
  return {.precision = *native, .inputs = encoding.inputs};
}

Numerics choose_numerics(const Storage& storage, const Machine& machine) {
  Engines engines{.fp4_includes_nvfp4 = machine.fp4_includes_nvfp4};
  for (const Precision precision : every<Precision>)
    engines.peaks[precision] = peak(machine, precision).value_or(FlopRate{});
  if (!widened_precision(engines)) {
    throw InputError(fmt::format("{} has no peak rate that {} can use", machine.name, storage.plain.name),
                     "add peak.bf16, peak.fp16 or peak.fp32 to the device");
  }
  const Encoding cache{storage.kv, storage.kv == formats::fp8 ? std::optional(storage.kv) : std::nullopt};
  return {.storage = storage,
          .engines = engines,
          .matrices = arithmetic_for(storage.matrices, engines),
          .plain = arithmetic_for({storage.plain}, engines),
          .attention = arithmetic_for(cache, engines)};
}

std::optional<std::string> describe(const Arithmetic& arithmetic, std::string_view what,
                                    const Machine& machine) {
  const std::string_view name = name_of(arithmetic.precision);
  const std::string_view rate = name.substr(0, name.find('_'));
  const bool is_narrow = accumulates_in_fp16(arithmetic.precision);
  std::string text;
  if (arithmetic.converts) {
    text = fmt::format("On {}, {} are converted as they are loaded and multiplied at the {} peak",
                       machine.name, what, rate);
  } else if (is_narrow || arithmetic.precision == Precision::tf32) {
    text = fmt::format("The floor multiplies {} at the {} peak", what, rate);
  } else {
    return std::nullopt;
  }
  if (is_narrow) return text + " with fp16 accumulation; accumulating in fp32 is slower.";
  return text + (arithmetic.precision == Precision::tf32 ? "; strict fp32 is slower." : ".");
}

}  // namespace tierline
