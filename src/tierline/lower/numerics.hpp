#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tierline/machine/machine.hpp"
#include "tierline/model/model.hpp"

namespace tierline {

/// The values of --weights.
std::span<const WeightScheme> weight_schemes();
const WeightScheme& parse_weight_scheme(std::string_view name);

/// The values of --kv.
std::span<const Format> kv_formats();
Format parse_kv_format(std::string_view name);

/// How a deployment stores its numbers.
struct Storage {
  WeightScheme weights;
  Format plain;  ///< of activations, and of weights that the scheme leaves alone
  Format kv;
  std::optional<Format> state;  ///< of recurrent layers, where the weights' engine has its own
  Encoding matrices;            ///< of a typical feed-forward matrix, which stands for them all in messages
  bool is_checkpoints = false;  ///< the weights are as the checkpoint has them
};

/// Weights default to the checkpoint's, or to bf16, and the cache to what it asks for, or to 16 bits. Refuses
/// a checkpoint whose quantization cannot be read, unless `weights` replaces it.
Storage choose_storage(const Model& model, const std::optional<WeightScheme>& weights,
                       std::optional<Format> kv);

/// What llama.cpp would load for `weights`, or for the checkpoint's own: a GGUF file as it is, and any other
/// as its converter would store it.
std::optional<WeightScheme> llama_cpp_weights(const Model& model, const std::optional<WeightScheme>& weights);

/// Whether `scheme` is one of llama.cpp's, which alone store small tensors apart.
bool is_ggml(const WeightScheme& scheme, const Model& model);

inline bool is_llama_cpp(const Storage& storage) { return storage.matrices.inputs == formats::q8_1; }

/// An indexer's keys are fp8 with a scale for each token, whatever the cache is, except in llama.cpp.
Encoding index_cache_encoding(const Storage& storage);

Encoding encoding_of(const Storage& storage, const Model& model, const WeightSite& site);

/// What a device can multiply. A peak that it lacks is zero.
struct Engines {
  EnumMap<Precision, FlopRate> peaks;
  bool fp4_includes_nvfp4 = false;
};

/// How a device multiplies by numbers of one encoding: at the fastest peak that it can use.
struct Arithmetic {
  Precision precision = Precision::bf16;
  bool converts = false;         ///< it has to convert them first
  std::optional<Format> inputs;  ///< what the other operand is quantized to, if it is
};

Arithmetic arithmetic_for(const Encoding& encoding, const Engines& engines);

struct Numerics {
  Storage storage;
  Engines engines;
  Arithmetic matrices;  ///< for storage.matrices
  Arithmetic plain;
  Arithmetic attention;
};

Numerics choose_numerics(const Storage& storage, const Machine& machine);

/// A sentence for the user, where `what` ("fp8 weights") is not multiplied in the obvious way.
std::optional<std::string> describe(const Arithmetic& arithmetic, std::string_view what,
                                    const Machine& machine);

}  // namespace tierline
