// Expected sizes are sums over the tensors that each tool saves for a matrix of 512 rows and 256 columns.
#include <fmt/core.h>

#include "support/support.hpp"
#include "tierline/model/checkpoint.hpp"

namespace tierline::test::quantized {
namespace {

using enum WeightKind;
using testing::IsEmpty;

constexpr Count weights = Count{512} * 256;
constexpr Count plain = 2 * weights;

const std::string dense = R"("model_type": "llama")";
const std::string mixture = R"("model_type": "qwen3_moe", "head_dim": 64, "num_experts": 4,
    "num_experts_per_tok": 2, "moe_intermediate_size": 512)";
const std::string awq = R"("quant_method": "awq", "bits": 4, "group_size": 128, "version": "GEMM")";
const std::string gptq = R"("quant_method": "gptq", "bits": 4, "group_size": 128)";
const std::string fp8 = R"("quant_method": "fp8", "activation_scheme": "dynamic")";
const std::string bnb =
    R"("quant_method": "bitsandbytes", "load_in_4bit": true, "bnb_4bit_quant_type": "nf4")";

Model read(const std::string& keys, const std::string& stem = "config") {
  const std::string text = "{" + keys + R"(, "hidden_size": 256, "intermediate_size": 512, "vocab_size": 512,
      "num_hidden_layers": 12, "num_attention_heads": 4, "num_key_value_heads": 4, "dtype": "bfloat16"})";
  return read_checkpoint_config({"config.json", text}, local_folder("."), stem);
}

Model with(const std::string& settings, const std::string& keys = dense) {
  return read(keys + R"(, "quantization_config": {)" + settings + "}");
}

std::optional<Encoding> encoding(const Model& model, WeightKind kind = up, Count layer = 0,
                                 Count columns = 256) {
  EXPECT_EQ(model.unread_quantization.value_or(""), "");
  return model.stored_as ? model.stored_as->encode(model, {kind, layer, columns}) : std::nullopt;
}

Count bytes(const Model& model, WeightKind kind = up, Count layer = 0, Count rows = 512,
            Count columns = 256) {
  return stored_size(encoding(model, kind, layer, columns).value_or(Encoding{formats::bf16}).format, rows,
                     columns)
      .value;
}

std::optional<Format> inputs(const Model& model) { return encoding(model).value_or(Encoding{}).inputs; }
std::optional<Format> cache(const Model& model) { return model.stored_as.value_or(WeightScheme{}).kv; }

std::string unread(const Model& model) {
  EXPECT_FALSE(model.stored_as);
  return model.unread_quantization.value_or("read");
}

std::string compressed(const std::string& format, const std::string& args,
                       const std::string& activations = "null") {
  return fmt::format(R"("quant_method": "compressed-tensors", "format": "{}", "ignore": ["lm_head"],
      "config_groups": {{"a": {{"targets": ["Linear"], "weights": {{{}}}, "input_activations": {}}}}})",
                     format, args, activations);
}

const std::string w4a16 = compressed("pack-quantized", R"("num_bits": 4, "group_size": 128)");

TEST(Quantization, T16AwqKeepsItsTablesAtSixteenBits) {
  const std::string text = R"({"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336,
      "vocab_size": 128256, "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
      "quantization_config": {)" +
                           awq + "}}";
  const Model model = read_checkpoint_config({"config.json", text}, {});
  Count total = bytes(model, embedding, 0, 128256, 4096) + bytes(model, head, 0, 128256, 4096) +
                bytes(model, vector, 0, 65, 4096);
  for (Count layer = 0; layer < 32; ++layer) {
    for (const WeightKind kind : {q, o}) total += bytes(model, kind, layer, 4096, 4096);
    for (const WeightKind kind : {k, v}) total += bytes(model, kind, layer, 1024, 4096);
    for (const WeightKind kind : {gate, up}) total += bytes(model, kind, layer, 14336, 4096);
    total += bytes(model, down, layer, 4096, 14336);
  }
  EXPECT_EQ(total, 5'727'854'592);
  EXPECT_EQ(bytes(model, q, 0, 4096, 4096), 8'716'288);  // T17
  EXPECT_EQ(inputs(model), std::nullopt);
  EXPECT_THAT(model.warnings, IsEmpty());
}

TEST(Quantization, GptqHasAGroupIndex) {
  // qweight, scales, qzeros, g_idx
  EXPECT_EQ(bytes(with(gptq)), 65'536 + 2048 + 512 + 1024);
  EXPECT_EQ(bytes(with(R"("quant_method": "gptq", "bits": 3, "group_size": -1)")),
            49'152 + 1024 + 192 + 1024);
  // 160 columns are two groups, and the second is not padded.
  EXPECT_EQ(bytes(with(gptq), up, 0, 512, 160), 40'960 + 2048 + 512 + 640);
  EXPECT_EQ(bytes(with(gptq), head), plain);
  EXPECT_EQ(bytes(with(gptq + R"(, "lm_head": true)"), head), 69'120);
}

TEST(Quantization, AJoinedTensorHasOneGroupIndex) {
  const Model model = with(gptq, R"("model_type": "phi3")");
  EXPECT_EQ(bytes(model, gate) + bytes(model, up), 131'072 + 4096 + 1024 + 1024);
}

TEST(Quantization, GptqListsItsModulesOrSkipsThemByPattern) {
  const Model listed =
      with(gptq + R"(, "modules_in_block_to_quantize": [["self_attn.q_proj"], ["mlp.up_proj"]])");
  EXPECT_EQ(bytes(listed, q, 3), 69'120);
  EXPECT_EQ(bytes(listed, k, 3), plain);
  const Model skipped = with(gptq + R"(, "dynamic": {"-:.*attn.*": {}})");
  EXPECT_EQ(bytes(skipped, q), plain);
  EXPECT_EQ(bytes(skipped, up), 69'120);
}

TEST(Quantization, Fp8ByTensorRowAndBlock) {
  EXPECT_EQ(bytes(with(fp8)), weights + 4);
  EXPECT_EQ(bytes(with(replaced(fp8, "dynamic", "static"))), weights + 8);
  EXPECT_EQ(bytes(with(R"("quant_method": "fbgemm_fp8")")), weights + 2048);
  const Model blocks = with(fp8 + R"(, "weight_block_size": [128, 128])");
  EXPECT_EQ(bytes(blocks), weights + 32);
  EXPECT_EQ(bytes(blocks, up, 0, 576), 147'456 + 40);
  EXPECT_EQ(inputs(blocks), formats::fp8);
  EXPECT_EQ(cache(blocks), std::nullopt);
  EXPECT_THAT(blocks.defaults, testing::Contains(HasSubstr("weight_scale_inv")));
}

TEST(Quantization, CompressedTensorsWeights) {
  // weight_packed, weight_scale, weight_shape, then weight_zero_point or weight_g_idx
  EXPECT_EQ(bytes(with(w4a16)), 65'536 + 2048 + 16);
  EXPECT_EQ(bytes(with(replaced(w4a16, "128", R"(128, "symmetric": false)"))), 65'536 + 2048 + 16 + 512);
  EXPECT_EQ(bytes(with(replaced(w4a16, "128", R"(128, "actorder": "group")"))), 65'536 + 2048 + 16 + 1024);
  EXPECT_EQ(bytes(with(replaced(w4a16, "pack-", "int-"))), weights + 2048);
  EXPECT_EQ(inputs(with(w4a16)), std::nullopt);
  EXPECT_EQ(bytes(with(compressed("float-quantized",
                                  R"("type": "float", "strategy": "block", "block_structure": [128, 128])"))),
            weights + 16);
}

TEST(Quantization, CompressedTensorsInputs) {
  const Model int8 = with(
      compressed("int-quantized", R"("strategy": "channel")", R"({"strategy": "token", "dynamic": true})"));
  EXPECT_EQ(bytes(int8), weights + 1024);
  EXPECT_EQ(inputs(int8), formats::scaled_int8);
  const Model fixed = with(compressed("float-quantized", R"("type": "float")", R"({"type": "float"})"));
  EXPECT_EQ(bytes(fixed), weights + 2 + 2);
  EXPECT_EQ(inputs(fixed), formats::fp8);
  const std::string fp4 = R"("type": "float", "num_bits": 4, "strategy": "tensor_group", "group_size": 16)";
  const Model nvfp4 = with(compressed("nvfp4-pack-quantized", fp4, "{" + fp4 + R"(, "dynamic": "local"})"));
  EXPECT_EQ(bytes(nvfp4), 65'536 + 8192 + 4 + 4);
  EXPECT_EQ(inputs(nvfp4), formats::nvfp4);
}

TEST(Quantization, CompressedTensorsPrefersAPatternToAClassAndMatchesWholeNames) {
  const Model mixed = with(replaced(w4a16, R"("a": {)", R"("b": {"targets": ["re:.*down_proj$"],
      "format": "int-quantized", "weights": {"strategy": "channel"}}, "a": {)"));
  EXPECT_EQ(bytes(mixed, down), weights + 1024);
  EXPECT_EQ(bytes(mixed, up), 67'600);
  EXPECT_EQ(bytes(mixed, head), plain);

  const Model parent = with(replaced(w4a16, "lm_head", "model.layers.0.mlp"));
  EXPECT_EQ(bytes(parent, up), 67'600);
  EXPECT_EQ(bytes(parent, head), 67'600);
  EXPECT_EQ(bytes(parent, embedding), plain);
  EXPECT_THAT(parent.warnings, ElementsAre(HasSubstr(R"("model.layers.0.mlp")")));
}

TEST(Quantization, Bitsandbytes) {
  // weight, absmax, quant_map, then nested_absmax and nested_quant_map
  EXPECT_EQ(bytes(with(bnb)), 65'536 + 8192 + 64);
  EXPECT_EQ(bytes(with(bnb + R"(, "bnb_4bit_use_double_quant": true)")), 65'536 + 2048 + 64 + 32 + 1024);
  EXPECT_EQ(bytes(with(replaced(bnb, "in_4bit", "in_8bit"))), weights + 2048 + 1);
  EXPECT_EQ(bytes(with(bnb), head), plain);
  EXPECT_EQ(bytes(with(bnb + R"(, "llm_int8_skip_modules": ["q_proj"])"), head), 73'792);
  EXPECT_EQ(bytes(with(bnb, mixture + R"(, "transformers_version": "4.51.0")"), router), 73'792);
  EXPECT_THAT(unread(with(bnb, mixture)), HasSubstr("stacked"));
}

TEST(Quantization, Mxfp4CoversOnlyExperts) {
  const Model model = with(R"("quant_method": "mxfp4")", R"("model_type": "gpt_oss", "head_dim": 64,
      "num_local_experts": 4, "num_experts_per_tok": 2)");
  for (const WeightKind kind : {expert_gate, expert_up, expert_down})
    EXPECT_EQ(bytes(model, kind, 11), 65'536 + 4096);
  for (const WeightKind kind : {q, router, head}) EXPECT_EQ(bytes(model, kind), plain);
}

TEST(Quantization, Sidecars) {
  const Scratch scratch;
  EXPECT_EQ(unread(read(dense)), "read");
  write_file("quant_config.json", R"({"w_bit": 4, "q_group_size": 64, "zero_point": true})");
  EXPECT_EQ(bytes(read(dense)), 65'536 + 4096 + 1024);
  write_file("quantize_config.json", R"({"bits": 4, "group_size": 128})");
  EXPECT_EQ(bytes(read(dense)), 69'120);
  write_file("big.hf_quant_config.json", R"({"quantization": {"quant_algo": "NVFP4", "group_size": 16,
      "kv_cache_quant_algo": "FP8", "exclude_modules": ["lm_head", "model.layers.1.mlp*"]}})");
  const Model nvfp4 = read(dense, "big");
  EXPECT_EQ(bytes(nvfp4), 65'536 + 8192 + 4 + 4);
  EXPECT_EQ(bytes(nvfp4, up, 1), plain);
  EXPECT_EQ(inputs(nvfp4), formats::nvfp4);
  EXPECT_EQ(cache(nvfp4), formats::fp8);

  EXPECT_EQ(unread(read(dense, "-")), "read");
  write_file("config.json", "{}");
  EXPECT_EQ(unread(read(dense, "other")), "read");
  write_file("hf_quant_config.json", R"({"quantization": {"quant_algo": "FP8"}})");
  EXPECT_EQ(bytes(read(dense)), weights + 8);
  EXPECT_EQ(bytes(with(gptq)), 69'120);
}

/// Such as "1q 1u", for the matrices q, gate and up of layers 1 and 10 that `entry` excludes.
std::string excluded_by(const std::string& entry) {
  const Model model = with(fmt::format(R"({}, "modules_to_not_convert": ["{}"])", fp8, entry));
  std::string found;
  for (const Count layer : {1, 10}) {
    for (const auto& [kind, letter] : {std::pair(q, 'q'), std::pair(gate, 'g'), std::pair(up, 'u')}) {
      if (!encoding(model, kind, layer)) found += fmt::format("{}{} ", layer, letter);
    }
  }
  return found + (model.warnings.empty() ? "" : "warned");
}

TEST(Quantization, ExclusionsMatchWholeComponents) {
  EXPECT_EQ(excluded_by("model.layers.1.mlp.up_proj"), "1u ");
  EXPECT_EQ(excluded_by("model.layers.1"), "1q 1g 1u ");
  EXPECT_EQ(excluded_by("layers.10."), "10q 10g 10u ");
  EXPECT_EQ(excluded_by("q_proj"), "1q 10q ");
  EXPECT_EQ(excluded_by("gate"), "");
  EXPECT_EQ(excluded_by("model.layers.*.self_attn"), "1q 10q ");
  EXPECT_EQ(excluded_by("model.layers.1.self_attn*"), "1q ");
  EXPECT_EQ(excluded_by("*mlp.gate.*"), "");
  EXPECT_EQ(excluded_by(R"(re:.*\\.\\d\\.mlp\\.(gate|up)_proj$)"), "1g 1u ");
  EXPECT_EQ(excluded_by("re:.*layerss?.10.mlp.up"), "10u ");
  EXPECT_EQ(excluded_by("re:mlp"), "warned");
  EXPECT_EQ(excluded_by("vision_model.model.layers.1.self_attn.q_proj"), "");
  EXPECT_EQ(excluded_by("model.layers.1.input_layernorm"), "");
  EXPECT_EQ(excluded_by("attention.wq"), "warned");
}

TEST(Quantization, ExpertsOfALayerMustAgree) {
  const auto excluding = [](const std::string& entry) {
    return with(fmt::format(R"({}, "ignored_layers": ["mlp.gate", "{}"])", fp8, entry), mixture);
  };
  const Model all = excluding("re:model.layers.2.mlp.experts.[0-3].up_proj");
  EXPECT_EQ(bytes(all, expert_up, 2), plain);
  EXPECT_EQ(bytes(all, expert_gate, 2), weights + 4);
  EXPECT_THAT(all.warnings, IsEmpty());
  EXPECT_THAT(unread(excluding("layers.2.mlp.experts.1")),
              HasSubstr("experts of layer 2 in different formats"));
}

TEST(Quantization, WarnsOfWhatTheSettingsLeaveOpen) {
  EXPECT_THAT(with(fp8, mixture).warnings, ElementsAre(HasSubstr("routers")));
  EXPECT_THAT(with(awq + R"(, "modules_to_not_convert": ["gate"])").warnings,
              ElementsAre(HasSubstr("AutoAWQ")));
}

TEST(Quantization, SaysWhatItCannotCount) {
  EXPECT_EQ(unread(with(R"("quant_method": "hqq")")), R"(quantization_config with quant_method "hqq")");
  EXPECT_EQ(unread(read(dense + R"(, "quantization": {"bits": 4, "group_size": 64})")), "quantization");
  const std::vector<std::pair<std::string, std::string>> cases{
      {replaced(awq, "GEMM", "gemv"), R"(and version "gemv")"},
      {replaced(gptq, "4", "9"), "bits 9"},
      {replaced(gptq, "128", "\"many\""), "group_size"},
      {gptq + R"(, "checkpoint_format": "marlin")", "marlin"},
      {gptq + R"(, "dynamic": {"+:.*": {"bits": 8}})", "dynamic settings"},
      {fp8 + R"(, "weight_block_size": [1, 32])", "not a square"},
      {fp8 + R"(, "ignore": ["re:(.*)*x"])", "cannot be evaluated"},
      {fp8 + R"(, "ignore": ["re:(?<!a)b"])", "cannot be evaluated"},
      {fp8 + R"(, "ignore": ["model"])", "no layer quantized"},
      {R"("quant_method": "modelopt", "quant_algo": "MIXED_PRECISION")", "MIXED_PRECISION"},
      {w4a16 + R"(, "sparsity_config": {"format": "sparse-24-bitmask"})", "sparse"},
      {w4a16 + R"(, "kv_cache_scheme": {"num_bits": 4, "type": "float"})", "kv_cache_scheme"},
      {replaced(w4a16, "pack-quantized", "dense"), R"(format "dense")"},
      {replaced(w4a16, "Linear", "FusedThing"), "FusedThing"}};
  for (const auto& [settings, cause] : cases) EXPECT_THAT(unread(with(settings)), HasSubstr(cause));
}

}  // namespace
}  // namespace tierline::test::quantized
