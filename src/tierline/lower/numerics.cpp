#include "tierline/lower/numerics.hpp"

#include <array>

#include <fmt/core.h>

#include "tierline/core/error.hpp"

namespace tierline {
namespace {

constexpr std::array schemes{
    WeightScheme{"fp32", formats::fp32, formats::fp32, {}},
    WeightScheme{"bf16", formats::bf16, formats::bf16, {}},
    WeightScheme{"fp16", formats::fp16, formats::fp16, {}},
    WeightScheme{"fp8", formats::scaled_fp8, {}, formats::fp8},
    WeightScheme{"w8a8", formats::scaled_int8, {}, formats::scaled_int8},
    WeightScheme{"int8", formats::scaled_int8, {}, {}},
    WeightScheme{"int4", formats::int4, {}, {}},
    WeightScheme{"nvfp4", formats::nvfp4, {}, formats::nvfp4},
    WeightScheme{"mxfp4", formats::mxfp4, {}, formats::mxfp4},
};

constexpr std::array cache_formats{formats::fp32, formats::bf16, formats::fp16, formats::fp8, formats::int8};

/// The kinds of arithmetic that take two operands of `format` as they are.
std::vector<Precision> native_precisions(const Format& format, const Machine& machine) {
  using enum Precision;
  if (format == formats::fp32) return {fp32, tf32};
  if (format == formats::bf16) return {bf16};
  if (format == formats::fp16) return {fp16, fp16_acc16};
  if (format == formats::fp8) return {fp8, fp8_acc16};
  if (format == formats::scaled_int8) return {int8};
  if (format == formats::mxfp4 || (format == formats::nvfp4 && machine.fp4_includes_nvfp4)) return {fp4};
  return {};
}

std::optional<Precision> fastest(const Machine& machine, const std::vector<Precision>& candidates) {
  std::optional<Precision> best;
  for (const Precision candidate : candidates) {
    if (peak(machine, candidate) > (best ? peak(machine, *best) : std::nullopt)) best = candidate;
  }
  return best;
}

/// For numbers that have to be converted anyway, and so can become whichever type is fastest.
Arithmetic converted_arithmetic(const Format& format, const Machine& machine) {
  using enum Precision;
  if (const auto best = fastest(machine, {bf16, fp16, fp16_acc16, fp32, tf32})) return {*best, true};
  throw InputError(fmt::format("{} has no peak rate that {} can use", machine.name, format.name),
                   "add peak.bf16, peak.fp16 or peak.fp32 to the device");
}

Arithmetic float_arithmetic(const Format& format, const Machine& machine) {
  const auto native = fastest(machine, native_precisions(format, machine));
  return native ? Arithmetic{*native, false} : converted_arithmetic(format, machine);
}

/// Natively, unless the device cannot or is faster after widening (int8 on B300).
Arithmetic quantized_arithmetic(const Format& format, const Machine& machine) {
  const Arithmetic widened = converted_arithmetic(format, machine);
  const auto native = fastest(machine, native_precisions(format, machine));
  return native && peak(machine, *native) >= peak(machine, widened.precision) ? Arithmetic{*native, false}
                                                                              : widened;
}

}  // namespace

std::span<const WeightScheme> weight_schemes() { return schemes; }

const WeightScheme& parse_weight_scheme(std::string_view name) {
  return schemes[require_name(name, names_in(schemes, &WeightScheme::name), "weight format")];
}

std::span<const Format> kv_formats() { return cache_formats; }

Format parse_kv_format(std::string_view name) {
  return cache_formats[require_name(name, names_in(cache_formats, &Format::name), "cache format")];
}

Storage choose_storage(std::optional<Format> dtype, const std::optional<WeightScheme>& weights,
                       std::optional<Format> kv) {
  const auto sixteen_bit = [](std::optional<Format> like) {
    return like == formats::fp16 ? formats::fp16 : formats::bf16;
  };
  const WeightScheme scheme = weights ? *weights : parse_weight_scheme(dtype.value_or(formats::bf16).name);
  const Format plain = scheme.plain.value_or(sixteen_bit(dtype));
  return {.weights = scheme, .plain = plain, .kv = kv.value_or(sixteen_bit(plain))};
}

Storage choose_storage(const Model& model, const std::optional<WeightScheme>& weights,
                       std::optional<Format> kv) {
  if (model.quantization && !weights) {
    throw InputError(fmt::format("{}: the checkpoint is quantized, and its {} is not supported", model.name,
                                 *model.quantization),
                     "to price the same model in a format of your choice, add one such as --weights int4");
  }
  return choose_storage(model.dtype, weights, kv);
}

Numerics choose_numerics(const Storage& storage, const Machine& machine) {
  Numerics numerics{.storage = storage, .plain = float_arithmetic(storage.plain, machine)};
  const WeightScheme& weights = storage.weights;
  if (weights.inputs) {
    numerics.matrices = quantized_arithmetic(*weights.inputs, machine);
    if (!numerics.matrices.converts) numerics.quantized_inputs = weights.inputs;
  } else {
    numerics.matrices =
        weights.matrices == storage.plain ? numerics.plain : converted_arithmetic(weights.matrices, machine);
  }
  numerics.attention = bits_per_element(storage.kv) >= 16 ? float_arithmetic(storage.kv, machine)
                                                          : quantized_arithmetic(storage.kv, machine);
  return numerics;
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
