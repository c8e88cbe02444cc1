#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/model/config.hpp"
#include "tierline/model/model.hpp"
#include "tierline/model/module_list.hpp"

namespace tierline {

/// One way of storing matrices, and the modules that it is for.
struct QuantizationRule {
  Encoding encoding;
  Count weight_bits = 0;  ///< of one weight, without its share of scales
  /// If empty, every matrix of the layers.
  std::vector<std::string> targets;
};

/// Whether a quantizer covers a module that its lists leave open.
enum class Inclusion : std::uint8_t { no, unsure, yes };

/// What a checkpoint declares, whichever tool wrote it.
struct Quantization {
  std::string name;
  std::vector<QuantizationRule> rules;
  std::vector<std::string> exclusions;
  NameMatching matching = NameMatching::fragments;
  Inclusion head = Inclusion::no;
  Inclusion routers = Inclusion::unsure;  ///< those that are Linear modules
  Inclusion vision = Inclusion::unsure;
  std::optional<Format> kv;
  std::vector<std::string> warnings;
};

/// What the readers need to know beyond the quantization's own settings.
struct QuantizedModel {
  const Model* model = nullptr;
  std::string decoder_type;  ///< the model_type of text_config, or empty
  std::string transformers_version;
};

// These throw an InputError whose cause is the option that cannot be counted exactly.

/// Nothing for an unknown method.
std::optional<Quantization> read_quantization(std::string_view method, const Config& settings,
                                              const QuantizedModel& subject);
Quantization read_compressed_tensors(const Config& settings, const Model& model);
/// Decides each weight's format once, so that the scheme only looks it up. Adds to `warnings`.
WeightScheme resolve_quantization(const Quantization& quantization, const QuantizedModel& subject,
                                  std::vector<std::string>& warnings);

}  // namespace tierline
