#include "tierline/model/gguf.hpp"

#include "support/gguf_file.hpp"
#include "support/support.hpp"

namespace tierline::test::gguf {
namespace {

/// A folder in memory, whose files are zeros after their headers. It counts what it is asked for.
struct Server {
  std::map<std::string, Image> files;
  Count requests = 0;
  Count bytes = 0;
};

Model read_from(Server& server, const std::string& file) {
  const auto open = [&](const std::string& name) -> std::optional<ByteSource> {
    if (!server.files.contains(name)) return std::nullopt;
    const Image* image = &server.files.at(name);
    return ByteSource{name, image->size, [&server, image](Count offset, Count length) {
                        std::string chunk =
                            image->header.substr(std::min(offset, std::ssize(image->header)), length);
                        chunk.resize(std::clamp<Count>(image->size - offset, 0, length));
                        ++server.requests;
                        server.bytes += std::ssize(chunk);
                        return chunk;
                      }};
  };
  return read_gguf({.name = "folder", .open = open}, file);
}

Model read(const Image& image) {
  Server server{.files = {{"m.gguf", image}}};
  return read_from(server, "m.gguf");
}

Model read(const File& file) { return read(image_of(file)); }

Server serve(const std::map<std::string, File>& files) {
  Server server;
  for (const auto& [name, file] : files) server.files[name] = image_of(file);
  return server;
}

File with_value(File file, const std::string& key, const std::string& value) {
  file.values[key] = value;
  return file;
}

File with_tensor(File file, const std::string& name, const Tensor& tensor) {
  file.tensors[name] = tensor;
  return file;
}

File without(File file, const std::string& name) {
  EXPECT_EQ(file.tensors.erase(name) + file.values.erase(name), 1U) << name;
  return file;
}

Format stored(const Model& model, WeightKind kind, Count layer = 0) {
  return model.stored_as->encode(model, {kind, layer})->format;
}

const AttentionMixer& attention_of(const LayerGroup& group) {
  return std::get<AttentionMixer>(group.layer.mixer);
}

/// Qwen2.5-7B as llama-quantize leaves it with Q4_K_M.
File qwen_7b() {
  File file = dense_file("qwen2", {28, 3584, 28, 4, 128, 18'944, 152'064}, q4_k);
  file.values["general.file_type"] = number(15);
  file.tensors["output.weight"].type = q6_k;
  for (const Count layer : {0, 1, 2, 5, 8, 11, 14, 17, 20, 23, 24, 25, 26, 27}) {
    for (const char* name : {"attn_v.weight", "ffn_down.weight"})
      file.tensors[block(layer, name)].type = q6_k;
  }
  for (Count layer = 0; layer < 28; ++layer) {
    file.tensors[block(layer, "attn_q.bias")] = {{3584}};
    for (const char* name : {"attn_k.bias", "attn_v.bias"}) file.tensors[block(layer, name)] = {{512}};
  }
  return file;
}

TEST(Gguf, ReadsADenseModelInBothVersions) {
  for (const int version : {2, 3}) {
    File file = with_tensor(without(dense_file("llama"), "output.weight"), "rope_freqs.weight", {{32}});
    file.version = version;
    const Model model = read(file);
    EXPECT_EQ(model.name, "m");
    EXPECT_EQ(model.family, "llama");
    EXPECT_EQ(model.vocabulary, 1000);
    EXPECT_EQ(model.max_context, 131'072);
    EXPECT_TRUE(model.tied_head);
    ASSERT_EQ(model.groups.size(), 1U);
    EXPECT_EQ(model.groups[0].layer, (Layer{AttentionMixer{4, 2, 64}, Mlp{512}}));
    EXPECT_EQ(model.dtype, formats::fp16);
    EXPECT_EQ(model.stored_as->name, "fp16");
    // 256 x (1,000 + 2 x 2,304) halves, then five norms and the rotary table in floats.
    EXPECT_EQ(model.stored_sizes->decoder.value, 2'871'296 + 5120 + 128);
  }
}

TEST(Gguf, T10HeadsMayDifferByLayer) {
  File file = dense_file("jamba", {.layers = 88, .head_dim = 128});
  for (const auto& [key, value] :
       {std::pair("inner_size", 512), {"state_size", 16}, {"time_step_rank", 32}, {"conv_kernel", 4}}) {
    file.values[std::string("jamba.ssm.") + key] = number(value);
  }
  const std::map<std::string, Tensor> mamba{{"ssm_in.weight", {{256, 1024}}},
                                            {"ssm_x.weight", {{512, 64}}},
                                            {"ssm_dt.weight", {{32, 512}}},
                                            {"ssm_out.weight", {{512, 256}}},
                                            {"ssm_conv1d.weight", {{4, 512}}},
                                            {"ssm_conv1d.bias", {{512}}},
                                            {"ssm_dt.bias", {{512}}},
                                            {"ssm_a", {{16, 512}}},
                                            {"ssm_d", {{512}}}};
  std::vector<Count> heads(88, 2);
  for (Count layer = 0; layer < 88; ++layer) {
    if (layer % 11 == 7) continue;
    heads[layer] = 0;
    for (const std::string name : {"q", "k", "v", "output"})
      file.tensors.erase(block(layer, "attn_" + name + ".weight"));
    for (const auto& [name, tensor] : mamba) file.tensors[block(layer, name)] = tensor;
  }
  const std::string key = "jamba.attention.head_count_kv";
  const Model model = read(with_value(file, key, numbers(heads)));
  ASSERT_EQ(model.groups.size(), 2U);
  EXPECT_EQ(model.groups[0].layer.mixer, Mixer(MambaMixer{512, 16, 32, 4}));
  const AttentionMixer& attention = attention_of(model.groups[1]);
  EXPECT_FALSE(attention.rotary);
  EXPECT_EQ(std::ssize(model.groups[1].indices) * 2 * attention.kv_heads * attention.head_dim * 2 * 32'768,
            268'435'456);

  heads.pop_back();
  EXPECT_THAT(REFUSAL(read(with_value(file, key, numbers(heads)))),
              HasSubstr(key + " has 87 entries, but block_count is 88"));
}

TEST(Gguf, T20TensorTypesOutrankTheLabel) {
  const Shape shape{36, 2880, 64, 8, 64, 2880, 201'088};
  File file = dense_file("gpt-oss", shape, q8_0);
  add_experts(file, "gpt-oss", shape, 128, mxfp4);
  file.values["general.file_type"] = number(7);
  file.values["gpt-oss.attention.sliding_window"] = number(128);
  const Model model = read(file);
  // Two tables and 36 attentions at 34 bytes for 32, then routers and norms in floats.
  const Count rest =
      (((2 * Count{201'088}) + (36 * Count{9216})) * 90 * 34) + (((36 * 128) + 73) * Count{2880} * 4);
  EXPECT_EQ(model.stored_sizes->decoder.value - rest, 60'914'073'600);
  EXPECT_EQ(stored(model, WeightKind::expert_up, 35), formats::mxfp4);
  EXPECT_EQ(stored(model, WeightKind::router), formats::fp32);
  EXPECT_EQ(model.stored_as->name, "mxfp4+q8_0");
  EXPECT_EQ(attention_of(model.groups[0]).window, 128);
  EXPECT_EQ(model.groups[0].indices[1], 2);
}

TEST(Gguf, T21ASplitSetOpensFromAnyShard) {
  auto files = split_file(qwen_7b(), "sub/qwen", 3);
  files.merge(split_file(dense_file("qwen2", {}, q8_0), "sub/qwen-q8_0", 3));
  ASSERT_EQ(qwen_7b().tensors.size(), 339U);
  Server server = serve(files);
  for (const std::string part : {"1", "2", "3"}) {
    server.requests = 0;
    const Model model = read_from(server, "sub/qwen-0000" + part + "-of-00003.gguf");
    EXPECT_EQ(model.name, "qwen");
    EXPECT_EQ(model.stored_sizes->decoder.value, 4'677'120'000);
    EXPECT_EQ(model.stored_as->name, "q4_k_m");
    EXPECT_EQ(server.requests, 3);
  }
  server.files.erase("sub/qwen-00002-of-00003.gguf");
  EXPECT_THAT(REFUSAL(read_from(server, "sub/qwen-00003-of-00003.gguf")),
              HasSubstr("shard 2 of 3 is missing: sub/qwen-00002-of-00003.gguf"));
}

TEST(Gguf, RefusesPartsThatDoNotBelongTogether) {
  const auto parts = split_file(dense_file("llama"), "a", 2);
  const std::string first = "a-00001-of-00002.gguf";
  const std::string second = "a-00002-of-00002.gguf";
  const auto with_second = [&](const File& file) {
    Server server = serve({{first, parts.at(first)}, {second, file}});
    return REFUSAL(read_from(server, first));
  };
  EXPECT_THAT(with_second(parts.at(first)),
              HasSubstr(second + ": split.no and split.count make it part 1 of 2"));
  EXPECT_THAT(with_second(without(parts.at(second), "output.weight")),
              HasSubstr("is 21, but the parts hold 20"));
  EXPECT_THAT(with_second(with_tensor(parts.at(second), "blk.0.attn_norm.weight", {{256}})),
              HasSubstr("in an earlier part too"));
  EXPECT_THAT(REFUSAL(read(parts.at(second))), HasSubstr("it is shard 2 of 2"));
}

TEST(Gguf, ALabelThatTheTypesBelieIsNotUsed) {
  File file = qwen_7b();
  file.tensors["blk.3.ffn_down.weight"].type = q8_0;
  const Model model = read(file);
  EXPECT_EQ(model.stored_as->name, "q4_k+q6_k+q8_0");
  EXPECT_EQ(stored(model, WeightKind::down, 3).name, "q8_0");
  EXPECT_EQ(stored(model, WeightKind::down, 4).name, "q4_k");
  EXPECT_EQ(read(dense_file("llama", {}, q5_0)).stored_as->name, "pure q5_0");
}

TEST(Gguf, WindowsFollowTheArchitectureUnlessListed) {
  File file = dense_file("gemma3", {.layers = 13});
  file.values["gemma3.attention.sliding_window"] = number(1024);
  EXPECT_THAT(REFUSAL(read(file)), HasSubstr("layer 0 has 2 norms, where gemma3 has 4"));
  for (Count layer = 0; layer < 13; ++layer) {
    for (const char* name : {"post_attention_norm.weight", "post_ffw_norm.weight"})
      file.tensors[block(layer, name)] = {{256}};
  }
  const Model model = read(file);
  EXPECT_EQ(attention_of(model.groups[0]).window, 1024);
  EXPECT_THAT(model.groups[1].indices, ElementsAre(5, 11));
  const std::string flags = array_of(7, 13) + std::string(12, '\1') + '\0';
  EXPECT_THAT(read(with_value(file, "gemma3.attention.sliding_window_pattern", flags)).groups[1].indices,
              ElementsAre(12));
  EXPECT_THAT(read(with_value(dense_file("llama"), "llama.attention.sliding_window", number(64))).warnings,
              ElementsAre(HasSubstr("llama.cpp ignores that")));
}

TEST(Gguf, TheHalvesOfALatentProjectionAreOneWeight) {
  File file = dense_file("deepseek2", {.layers = 1, .head_dim = 128});
  for (const auto& [key, value] : {std::pair("attention.key_length_mla", 192),
                                   {"attention.value_length_mla", 128},
                                   {"attention.kv_lora_rank", 512},
                                   {"rope.dimension_count", 64}}) {
    file.values[std::string("deepseek2.") + key] = number(value);
  }
  file = without(without(file, "blk.0.attn_k.weight"), "blk.0.attn_v.weight");
  file.tensors["blk.0.attn_q.weight"].shape = {256, 768};
  file.tensors["blk.0.attn_kv_a_mqa.weight"] = {{256, 576}};
  file.tensors["blk.0.attn_kv_a_norm.weight"] = {{512}};
  file.tensors["blk.0.attn_k_b.weight"] = {{128, 512, 4}, q5_0};
  file.tensors["blk.0.attn_v_b.weight"] = {{512, 128, 4}, q4_k};
  const Model model = read(file);
  EXPECT_EQ(model.groups[0].layer.mixer, Mixer(LatentMixer{4, std::nullopt, 512, 128, 64, 128}));
  EXPECT_EQ(stored_size(stored(model, WeightKind::kv_up), 1024, 512).value, (8192 * 22) + (1024 * 144));
}

TEST(Gguf, PredictionLayersAndATowerAreCountedApart) {
  File file = with_value(dense_file("glm4moe", {.layers = 3}), "glm4moe.nextn_predict_layers", number(1));
  file.tensors["blk.2.nextn.eh_proj.weight"] = {{512, 256}, f16};
  file.tensors["v.patch_embd.weight"] = {{10, 10}};
  const Model model = read(file);
  EXPECT_EQ(layer_count(model), 2);
  EXPECT_EQ(model.prediction->count, 1);
  EXPECT_EQ(model.stored_sizes->prediction.value, (256 * (2304 + 512) * 2) + 2048);
  EXPECT_EQ(model.stored_sizes->vision.value, 400);
  EXPECT_EQ(model.vision_parameters, 100);
}

TEST(Gguf, ATokenizerCostsFewRequests) {
  File file = qwen_7b();
  add_tokenizer(file, 150'000);
  file.values["nested"] =
      array_of(9, 2) + array_of(8, 1).substr(4) + counted("a") + numbers({1, 2}).substr(4);
  Server server = serve({{"m.gguf", file}});
  EXPECT_EQ(read_from(server, "m.gguf").stored_sizes->decoder.value, 4'677'120'000);
  EXPECT_LE(server.requests, 4);
  EXPECT_LT(server.bytes, 20'000'000);
}

TEST(Gguf, RefusesAFileCutOffAnywhere) {
  const Image whole = image_of(with_value(dense_file("llama", {.layers = 1}), "list", numbers({1, 2})));
  for (Count size = 4; size < std::ssize(whole.header); ++size) {
    ASSERT_THAT(REFUSAL(read(Image{whole.header, size})),
                AllOf(HasSubstr("m.gguf: "), HasSubstr("the header is cut off")))
        << size;
  }
  EXPECT_THAT(REFUSAL(read(Image{whole.header, whole.size - 1})),
              AllOf(HasSubstr("the data is cut off"), HasSubstr("token_embd.weight")));
}

TEST(Gguf, NamesWhatItCannotRead) {
  const File llama = dense_file("llama");
  const std::vector<std::pair<File, std::string>> cases{
      {dense_file("rwkv7"), "general.architecture \"rwkv7\" is not supported"},
      {dense_file("clip"), "vision tower"},
      {without(llama, "general.architecture"), "general.architecture is missing"},
      {without(llama, "llama.block_count"), "llama.block_count is missing"},
      {without(llama, "blk.1.ffn_gate.weight"), "\"blk.1.ffn_gate.weight\" is missing"},
      {with_tensor(llama, "output.weight", {{256, 1000}, {4, 1, 1}}),
       "\"output.weight\": unknown tensor type 4"},
      {with_tensor(llama, "output.weight", {{100, 1000}, q4_k}), "a row of 100 is not whole blocks of q4_k"},
      {with_tensor(llama, "blk.0.attn_norm.weight", {{256}, {0, 1, 1}}), "overlaps"},
      {with_tensor(llama, "blk.0.attn_k.weight", {{256, 256}}),
       "is [256, 256], but the rest of the header makes it [256, 128]"},
      {with_tensor(llama, "blk.2.attn_norm.weight", {{256}}), "\"blk.2.attn_norm.weight\" has no place"},
      {with_value(llama, "llama.attention.head_count_kv", number(3)), "head_count_kv is 3 in layer 0"},
      {with_value(llama, "llama.block_count", text("2")), "llama.block_count is not a whole number"},
      {with_value(llama, "llama.attention.causal", little_endian(7, 4) + '\0'), "encoder"},
      {with_value(llama, "general.alignment", number(0)), "not a power of two"},
      {with_value(llama, "odd", little_endian(13, 4)), "key \"odd\": unknown value type 13"},
      {File{.version = 1}, "GGUF version 1 is not supported"},
      {File{.version = 3 << 24}, "big-endian"},
  };
  for (const auto& [file, message] : cases) EXPECT_THAT(REFUSAL(read(file)), HasSubstr(message));
  EXPECT_THAT(REFUSAL(read(Image{"version https", 13})), HasSubstr("not a GGUF file"));
}

TEST(Gguf, NamesTheLimitThatAFileIsOver) {
  const File llama = dense_file("llama");
  EXPECT_THAT(REFUSAL(read(with_value(llama, "llama.block_count", number(4097)))), HasSubstr("0 to 4,096"));
  EXPECT_THAT(REFUSAL(read(with_tensor(llama, "x", {{(Count{1} << 30U) + 1}}))),
              HasSubstr("1 to 1,073,741,824"));
  Image image = image_of(llama);
  image.header.replace(8, 8, little_endian(1'000'001, 8));
  EXPECT_THAT(REFUSAL(read(image)), HasSubstr("tensors are over the limit of 1,000,000"));
  EXPECT_THAT(REFUSAL(read(with_value(qwen_7b(), "a", array_of(0, Count{1} << 28U)))),
              HasSubstr("limit of 256 MiB"));
  std::string nest = array_of(9, 1);
  for (int level = 0; level < 256; ++level) nest += array_of(9, 1).substr(4);
  EXPECT_THAT(REFUSAL(read(with_value(llama, "a", nest))), HasSubstr("limit of 256 levels"));
}

TEST(Gguf, ADamagedHeaderIsRefusedOrStaysWithinItsFile) {
  const Image whole = image_of(dense_file("llama", {.layers = 1}));
  const Count size = read(whole).stored_sizes->decoder.value;
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    Image image = whole;
    image.header[random.between(0, std::ssize(image.header) - 1)] = static_cast<char>(random.between(0, 255));
    // A type can turn into a smaller one and leave a sound file; nothing can make it larger.
    refusal([&] { EXPECT_LE(read(image).stored_sizes->decoder.value, size); });
  }
}

}  // namespace
}  // namespace tierline::test::gguf
