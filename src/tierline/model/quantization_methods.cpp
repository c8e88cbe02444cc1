// How each quantizer stores a matrix. docs/checkpoints.md lists the tensors behind each figure.
#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/model/quantization.hpp"
#include "tierline/model/quantization_options.hpp"

namespace tierline {
namespace {

std::vector<std::string> read_exclusions(const Config& settings) {
  std::vector<std::string> all;
  for (const std::string_view key :
       {"modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules", "llm_int8_skip_modules"}) {
    if (const auto names = settings.find_texts(key)) all.insert(all.end(), names->begin(), names->end());
  }
  return all;
}

/// AWQ and GPTQ: an fp16 scale and a packed zero point for each group, even when they are symmetric.
QuantizationRule read_packed_integers(const Config& settings, std::string_view bits_key,
                                      std::string_view group_key) {
  const auto bits = settings.find_count(bits_key);
  if (!bits || *bits < 2 || *bits > 8) throw_uncounted_value(settings, bits_key);
  const auto group = settings.find_count(group_key, -1);
  if (!group || *group == 0) throw_uncounted_value(settings, group_key);
  return {{grouped_integers(*bits, *group > 0 ? group : std::nullopt, 16 + *bits)}, *bits};
}

Quantization read_awq(const Config& settings) {
  // The GEMV layouts pad their scales, and Marlin's has no zero points.
  require_option(settings, "version", {"gemm"});
  require_option(settings, "format", {"gemm"});
  if (settings.find("zero_point") != nullptr && !settings.flag("zero_point"))
    throw_uncounted("zero_point false");
  const bool is_sidecar = settings.has("w_bit");
  return {.name = "awq",
          .rules = {read_packed_integers(settings, is_sidecar ? "w_bit" : "bits",
                                         is_sidecar ? "q_group_size" : "group_size")},
          .vision = Inclusion::no};
}

/// GPTQModel's rules by pattern. "-:" skips modules; any other that changes a setting depends on their order.
std::vector<std::string> read_gptq_skips(const Config& settings) {
  std::vector<std::string> skips;
  if (!settings.find_object("dynamic")) return skips;
  for (const auto& [pattern, overrides] : settings.find("dynamic")->items()) {
    if (pattern.starts_with("-:")) {
      skips.push_back("re:" + pattern.substr(2));
    } else if (!overrides.empty()) {
      throw_uncounted("dynamic settings for " + in_quotes(pattern));
    }
  }
  return skips;
}

std::vector<std::string> read_gptq_targets(const Config& settings) {
  constexpr std::string_view key = "modules_in_block_to_quantize";
  const Json* steps = settings.find(key);
  std::vector<std::string> targets;
  if (steps == nullptr) return targets;
  for (const Json& step : *steps) {
    for (const Json& name : step) {
      if (!name.is_string()) throw_uncounted_value(settings, key);
      targets.push_back(name.get<std::string>());
    }
  }
  return targets;
}

Quantization read_gptq(const Config& settings, const Model& model) {
  require_option(settings, "checkpoint_format", {"gptq", "gptq_v2"});
  require_option(settings, "format", {"gptq", "gptq_v2"});
  require_no_option(settings, "is_marlin_format");
  QuantizationRule rule = read_packed_integers(settings, "bits", "group_size");
  rule.encoding.format.column_bytes = 4;  // g_idx is saved with or without desc_act
  rule.targets = read_gptq_targets(settings);
  Quantization gptq{.name = "gptq",
                    .rules = {rule},
                    .exclusions = read_gptq_skips(settings),
                    .head = settings.flag("lm_head") ? Inclusion::yes : Inclusion::no,
                    .vision = Inclusion::no};
  if (!rule.targets.empty()) gptq.routers = Inclusion::yes;
  if (rule.targets.empty() && gptq.exclusions.empty() &&
      has_any_part<MambaMixer, Mamba2Mixer, DeltaMixer>(model)) {
    gptq.warnings.emplace_back(
        "The GPTQ settings do not say which matrices of the recurrent layers are quantized; all are counted "
        "so.");
  }
  return gptq;
}

Quantization read_fp8(const Config& settings) {
  require_option(settings, "activation_scheme", {"static", "dynamic"});
  require_option(settings, "fmt", {"e4m3", "e5m2", "float8_e4m3fn", "float8_e5m2"});
  Format format = formats::scaled_fp8;
  Quantization fp8{.name = "fp8", .kv = read_cache_scheme(settings)};
  if (const auto side = read_block_side(settings, "weight_block_size")) {
    // No key gives the scales' type: scale_fmt "ue8m0" only says that they are powers of two.
    format = {.name = "fp8", .block_bits = 8, .tile_side = *side, .tile_bytes = 4};
  }
  if (lower_case(settings.find_text("activation_scheme").value_or("")) == "static") format.tensor_bytes += 4;
  fp8.rules = {{{format, formats::fp8}, 8}};
  return fp8;
}

constexpr Format fp8_by_row{.name = "fp8", .block_bits = 8, .row_bits = 32};

QuantizationRule modelopt_rule(const Config& settings, const std::string& algorithm) {
  // Static activations add an fp32 input_scale to each matrix.
  if (algorithm == "fp8") return {{{.name = "fp8", .block_bits = 8, .tensor_bytes = 8}, formats::fp8}, 8};
  if (algorithm == "fp8_per_channel_per_token") return {{fp8_by_row, formats::fp8}, 8};
  if (algorithm != "nvfp4" && algorithm != "w4a16_nvfp4") throw_uncounted_value(settings, "quant_algo");
  if (settings.find_count("group_size").value_or(16) != 16) throw_uncounted_value(settings, "group_size");
  if (algorithm == "w4a16_nvfp4") return {{formats::nvfp4}, 4};
  Format format = formats::nvfp4;
  format.tensor_bytes += 4;
  return {{format, formats::nvfp4}, 4};
}

Quantization read_modelopt(const Config& outer, const Model& model) {
  const Config settings = outer.find_object("quantization").value_or(outer);
  Quantization modelopt{
      .name = "modelopt", .exclusions = read_exclusions(settings), .kv = read_cache_scheme(settings)};
  const auto algorithm = settings.find_text("quant_algo");
  if (!algorithm && modelopt.kv && !settings.has("config_groups")) return modelopt;  // only the cache
  const QuantizationRule rule = modelopt_rule(settings, lower_case(algorithm.value_or("")));
  modelopt.name = rule.encoding.format.name;
  modelopt.rules = {rule};
  if (!modelopt.exclusions.empty()) modelopt.head = Inclusion::unsure;
  if (model.family.starts_with("llama4")) {
    modelopt.warnings.emplace_back(
        "Each expert is counted with its own tensor scales, 8 bytes a matrix, which this checkpoint may "
        "share.");
  }
  return modelopt;
}

Quantization read_mxfp4(const Model& model) {
  if (model.family != "gpt_oss") throw_uncounted("a model other than gpt_oss");
  return {.name = "mxfp4", .rules = {{{formats::mxfp4}, 4, {"mlp.experts"}}}};
}

QuantizationRule bitsandbytes_rule(const Config& settings) {
  const auto asks = [&](const std::string& key) { return settings.flag(key) || settings.flag("_" + key); };
  if (asks("load_in_8bit") == asks("load_in_4bit"))
    throw_uncounted("not just one of load_in_4bit and load_in_8bit");
  if (asks("load_in_8bit")) {
    require_no_option(settings, "llm_int8_has_fp16_weight");
    return {{{.name = "int8", .block_bits = 8, .row_bits = 32, .tensor_bytes = 1}, formats::scaled_int8}, 8};
  }
  require_option(settings, "bnb_4bit_quant_type", {"nf4", "fp4"});
  const bool is_nf4 = lower_case(settings.find_text("bnb_4bit_quant_type").value_or("")) == "nf4";
  // Without double quantization each block of 64 has an fp32 scale, and there is only the table of 16 levels.
  Format format = settings.flag("bnb_4bit_use_double_quant")
                      ? formats::nf4
                      : Format{.block_elements = 8, .block_bits = 32 + 4, .tensor_bytes = 64};
  format.name = is_nf4 ? "nf4" : "fp4";
  return {{format}, 4};
}

Quantization read_bitsandbytes(const Config& settings, const QuantizedModel& subject) {
  // It replaces Linear modules. Transformers 5 stacks experts in one parameter, as 4 did for Llama 4.
  const Model& model = *subject.model;
  if (has_any_part<Experts>(model) &&
      (!subject.transformers_version.starts_with("4.") || model.family.starts_with("llama4"))) {
    throw_uncounted("experts that may be stacked, and so not quantized");
  }
  if (model.embedding_width) throw_uncounted("projections around the embedding");
  const QuantizationRule rule = bitsandbytes_rule(settings);
  // A list of modules to skip replaces the default one, which is the head.
  return {.name = fmt::format("bnb-{}", rule.encoding.format.name),
          .rules = {rule},
          .head = settings.find("llm_int8_skip_modules") != nullptr && !model.tied_head ? Inclusion::yes
                                                                                        : Inclusion::no,
          .routers = Inclusion::yes};
}

std::optional<Quantization> read_method(std::string_view method, const Config& settings,
                                        const QuantizedModel& subject) {
  const Model& model = *subject.model;
  if (method == "awq") return read_awq(settings);
  if (method == "gptq") return read_gptq(settings, model);
  if (method == "fp8") return read_fp8(settings);
  if (method == "fbgemm_fp8") return Quantization{.name = "fp8", .rules = {{{fp8_by_row, formats::fp8}, 8}}};
  if (method == "compressed-tensors" || method == "compressed_tensors")
    return read_compressed_tensors(settings, model);
  if (method == "modelopt" || method == "modelopt_fp4" || method == "modelopt_fp8")
    return read_modelopt(settings, model);
  if (method == "mxfp4") return read_mxfp4(model);
  if (method == "bitsandbytes") return read_bitsandbytes(settings, subject);
  return std::nullopt;
}

}  // namespace

std::optional<Quantization> read_quantization(std::string_view method, const Config& settings,
                                              const QuantizedModel& subject) {
  auto quantization = read_method(method, settings, subject);
  if (!quantization) return std::nullopt;
  // Tools that borrow a method's name use these to store some modules differently, or to add tensors.
  for (const std::string_view key :
       {"extra_config", "adapter", "modules_to_convert", "store_dtype", "expert_dtype", "quantized_layers"}) {
    require_no_option(settings, key);
  }
  if (subject.model->family == "gpt_oss" && method != "mxfp4")
    throw_uncounted("the stacked experts of gpt_oss");
  const auto exclusions = read_exclusions(settings);
  if (exclusions != quantization->exclusions) {
    quantization->exclusions.insert(quantization->exclusions.end(), exclusions.begin(), exclusions.end());
  }
  return quantization;
}

}  // namespace tierline
