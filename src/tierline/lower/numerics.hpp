#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/core/format.hpp"
#include "tierline/machine/machine.hpp"
#include "tierline/model/model.hpp"

namespace tierline {

/// A value of --weights: how a checkpoint stores the layers' matrices, and what it keeps unquantized.
struct WeightScheme {
  std::string_view name;
  Format matrices;
  std::optional<Format> plain;  ///< embedding, head, norms and activations; if empty, the model's 16-bit type
  std::optional<Format> inputs;  ///< what activations are quantized to, where the device can multiply them
};

std::span<const WeightScheme> weight_schemes();
const WeightScheme& parse_weight_scheme(std::string_view name);

std::span<const Format> kv_formats();
Format parse_kv_format(std::string_view name);

/// How a deployment stores its numbers.
struct Storage {
  WeightScheme weights;
  Format plain;
  Format kv;
};

/// `dtype` is the checkpoint's. Weights default to it, or to bf16; the cache defaults to 16 bits.
Storage choose_storage(std::optional<Format> dtype, const std::optional<WeightScheme>& weights,
                       std::optional<Format> kv);

/// Also refuses a quantized checkpoint, unless `weights` replaces its format.
Storage choose_storage(const Model& model, const std::optional<WeightScheme>& weights,
                       std::optional<Format> kv);

/// How a device multiplies numbers of one format.
struct Arithmetic {
  Precision precision = Precision::bf16;
  bool converts = false;  ///< it has to convert them first
};

/// How a device computes with a Storage: each format at the fastest peak that it can use.
struct Numerics {
  Storage storage;
  Arithmetic matrices;
  Arithmetic plain;
  Arithmetic attention;
  std::optional<Format> quantized_inputs;
};

Numerics choose_numerics(const Storage& storage, const Machine& machine);

/// Sentences for the user, where `what` ("fp8 weights") is not multiplied in the obvious way.
std::optional<std::string> describe(const Arithmetic& arithmetic, std::string_view what,
                                    const Machine& machine);

}  // namespace tierline
