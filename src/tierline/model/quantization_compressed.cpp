// compressed-tensors, the format of llm-compressor: groups of targets, each with its own weights and inputs.
#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/model/quantization.hpp"
#include "tierline/model/quantization_options.hpp"

namespace tierline {
namespace {

/// The settings that weights and activations share, with the library's defaults.
struct CompressedArgs {
  Count bits = 8;
  bool is_float = false;
  bool symmetric = true;
  std::string strategy;
  std::optional<Count> group;
};

CompressedArgs read_compressed_args(const Config& args) {
  require_option(args, "type", {"int", "float"});
  const Count group = args.find_count("group_size", -1).value_or(0);
  std::string implied = "tensor";
  if (group != 0) implied = group > 0 ? "group" : "channel";
  return {.bits = args.find_count("num_bits").value_or(8),
          .is_float = lower_case(args.find_text("type").value_or("int")) == "float",
          .symmetric = args.find("symmetric") == nullptr || args.flag("symmetric"),
          .strategy = lower_case(args.find_text("strategy").value_or(implied)),
          .group = group > 0 ? std::optional(group) : std::nullopt};
}

std::string describe_args(const CompressedArgs& args) {
  return fmt::format("{}-bit {}", args.bits, args.is_float ? "float" : "int");
}

Format compressed_fp4(const CompressedArgs& weights, const std::string& layout) {
  if (weights.symmetric && layout == "nvfp4-pack-quantized" && weights.group == 16) return formats::nvfp4;
  if (weights.symmetric && layout == "mxfp4-pack-quantized" && weights.group == 32) return formats::mxfp4;
  throw_uncounted("4-bit float weights that are neither NVFP4 nor MXFP4");
}

/// Only "pack-quantized" packs; the other layouts spend a byte on a weight, however few bits it uses.
Count compressed_weight_bits(const CompressedArgs& weights, const std::string& layout) {
  const bool is_packed = layout == "pack-quantized";
  if (!is_packed && layout != "int-quantized" && layout != "float-quantized" && layout != "naive-quantized") {
    throw_uncounted("format " + in_quotes(layout));
  }
  // Versions of the library pack widths that do not divide 32 differently.
  const bool is_known = weights.is_float ? weights.bits == 8 && !is_packed
                                         : weights.bits == 2 || weights.bits == 4 || weights.bits == 8;
  if (!is_known)
    throw_uncounted(fmt::format("{} weights in format {}", describe_args(weights), in_quotes(layout)));
  return is_packed ? weights.bits : 8;
}

Format compressed_scaled(const Config& settings, const CompressedArgs& weights, Count bits,
                         Count scale_bits) {
  const Count zero_bits = weights.symmetric ? 0 : bits;
  Format format = grouped_integers(bits, std::nullopt, 0);
  const Count whole_bytes =
      (scale_bits / 8) + (weights.symmetric ? 0 : 1);  // these zero points are not packed
  if (weights.strategy == "channel") {
    format.row_bits = scale_bits + zero_bits;
  } else if (weights.strategy == "group" && weights.group) {
    format = grouped_integers(bits, weights.group, scale_bits + zero_bits);
  } else if (weights.strategy == "tensor") {
    format.tensor_bytes = whole_bytes;
  } else if (const auto side = read_block_side(settings, "block_structure");
             side && weights.strategy == "block") {
    format.tile_side = *side;
    format.tile_bytes = whole_bytes;
  } else {
    throw_uncounted("strategy " + in_quotes(weights.strategy));
  }
  if (weights.is_float) format.name = "fp8";
  if (const Json* order = settings.find("actorder");
      order != nullptr && (*order == true || *order == "group" || *order == "dynamic")) {
    format.column_bytes = 4;  // weight_g_idx
  }
  return format;
}

/// Sets what the inputs are multiplied as, and adds the scales that are saved for them.
void add_compressed_inputs(Encoding& encoding, const Config& settings, const CompressedArgs& weights,
                           Count scale_bits) {
  const CompressedArgs inputs = read_compressed_args(settings);
  if (inputs.bits >= 16) return;
  if (inputs.is_float != weights.is_float || inputs.bits != (weights.is_float ? weights.bits : 8)) {
    throw_uncounted(fmt::format("{} inputs to {} weights", describe_args(inputs), describe_args(weights)));
  }
  if (inputs.bits == 4) {
    encoding.inputs = encoding.format;
  } else {
    encoding.inputs = inputs.is_float ? formats::fp8 : formats::scaled_int8;
  }
  const Json* dynamic = settings.find("dynamic");
  if (dynamic != nullptr && *dynamic == true) return;
  if (inputs.strategy == "tensor_group") {
    encoding.format.tensor_bytes += 4;  // input_global_scale
  } else if (inputs.strategy == "tensor") {
    encoding.format.tensor_bytes += (scale_bits / 8) + (inputs.symmetric ? 0 : 1);
  } else {
    throw_uncounted("static inputs with strategy " + in_quotes(inputs.strategy));
  }
}

QuantizationRule read_compressed_group(const Config& group, const std::string& default_layout,
                                       const Model& model) {
  const auto settings = group.find_object("weights");
  if (!settings) throw_uncounted("a group without weights");
  require_no_option(group, "output_activations");
  const CompressedArgs weights = read_compressed_args(*settings);
  const std::string layout = group.find_text("format").value_or(default_layout);
  const Count scale_bits = model.dtype == formats::fp32 ? 32 : 16;  // scales have the model's own type

  QuantizationRule rule{.targets = group.find_texts("targets").value_or(std::vector<std::string>())};
  if (rule.targets.empty()) throw_uncounted("a group without targets");
  if (weights.is_float && weights.bits == 4) {
    rule.weight_bits = 4;
    rule.encoding.format = compressed_fp4(weights, layout);
  } else {
    require_no_option(*settings, "scale_dtype");
    rule.weight_bits = compressed_weight_bits(weights, layout);
    rule.encoding.format = compressed_scaled(*settings, weights, rule.weight_bits, scale_bits);
    if (layout == "pack-quantized") rule.encoding.format.tensor_bytes += 16;  // weight_shape
  }
  if (const auto inputs = group.find_object("input_activations")) {
    add_compressed_inputs(rule.encoding, *inputs, weights, scale_bits);
  }
  return rule;
}

}  // namespace

Quantization read_compressed_tensors(const Config& settings, const Model& model) {
  if (const auto sparsity = settings.find_object("sparsity_config")) {
    if (sparsity->find_text("format").value_or("dense") != "dense") throw_uncounted("a sparse format");
  }
  require_no_option(settings, "transform_config");
  require_option(settings, "quantization_status", {"compressed", "frozen"});
  if (model.embedding_width) throw_uncounted("projections around the embedding");

  Quantization compressed{.name = "compressed-tensors",
                          .matching = NameMatching::exact,
                          .head = Inclusion::yes,
                          .kv = read_cache_scheme(settings)};
  const auto groups = settings.find_object("config_groups");
  if (!groups && !compressed.kv) throw_uncounted("no config_groups");
  if (!groups) return compressed;
  const std::string layout = settings.find_text("format").value_or("dense");
  for (const auto& member : settings.find("config_groups")->items()) {
    if (const auto group = groups->find_object(member.key())) {
      compressed.rules.push_back(read_compressed_group(*group, layout, model));
    }
  }
  if (compressed.rules.size() == 1) {
    // Where it is what the same value of --weights means, it takes that name.
    const Encoding& only = compressed.rules.front().encoding;
    const bool is_usual = only.inputs && only.inputs != formats::scaled_int8;
    compressed.name = fmt::format("{}{}", is_usual ? "" : "compressed-", only.format.name);
  }
  return compressed;
}

}  // namespace tierline
