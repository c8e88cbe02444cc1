#include <fmt/core.h>

#include "support/support.hpp"
#include "tierline/model/checkpoint.hpp"

namespace tierline::test::safetensors {
namespace {

struct Stored {
  std::string name;
  std::string dtype;
  std::string shape;
  Count bytes = 0;
};

std::string length_prefix(Count length) {
  std::string bytes;
  for (int byte = 0; byte < 8; ++byte) bytes += static_cast<char>(length >> (8 * byte));
  return bytes;
}

/// The data is a hole, so a large file costs nothing.
void write_raw(const std::string& path, const std::string& header, Count data) {
  write_file(path, length_prefix(std::ssize(header)) + header);
  std::filesystem::resize_file(path, 8 + header.size() + data);
}

void write_shard(const std::string& path, const std::vector<Stored>& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  Count offset = 0;
  for (const auto& [name, dtype, shape, bytes] : tensors) {
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name, dtype, shape,
                          offset, offset + bytes);
    offset += bytes;
  }
  write_raw(path, header + "}   ", offset);
}

Stored halves(const std::string& name, Count elements) {
  return {name, "BF16", std::to_string(elements), 2 * elements};
}

Model read(bool tied = false) {
  Model model{.groups = {{Layer{}, {0, 1}}}, .tied_head = tied, .prediction = Prediction{.count = 1}};
  add_safetensors(model, local_folder("."));
  return model;
}

StoredSizes sizes(bool tied = false) { return read(tied).stored_sizes.value_or(StoredSizes{{-1}}); }

void write_two_shards() {
  write_shard("model-00001-of-00002.safetensors", {halves("a.weight", 100)});
  write_shard("model-00002-of-00002.safetensors", {halves("b.weight", 11)});
}

const std::string two_shard_index = R"({"metadata": {"total_size": 1}, "weight_map": {
    "a.weight": "model-00001-of-00002.safetensors", "b.weight": "model-00002-of-00002.safetensors"}})";

TEST(Safetensors, T17PackedTensorsAreBytesAndAreNotTakenForPlainWeights) {
  const Scratch scratch;
  write_shard("model.safetensors", {{"model.layers.0.mlp.up_proj.qweight", "I32", "4096,512", 8'388'608},
                                    {"model.layers.0.mlp.up_proj.scales", "F16", "32,4096", 262'144},
                                    {"model.layers.0.mlp.up_proj.qzeros", "I32", "32,512", 65'536}});
  EXPECT_EQ(sizes().decoder.value, 8'716'288);
  EXPECT_THAT(read().unread_quantization.value_or(""), HasSubstr("I32 tensor"));
}

TEST(Safetensors, AFolderWithoutThemAddsNothing) {
  const Scratch scratch;
  write_shard("adapter_model.safetensors", {halves("lora_A.weight", 8)});
  EXPECT_FALSE(read().stored_sizes);
}

TEST(Safetensors, SortsTensorsIntoPartsAndLeavesOutBuffers) {
  const Scratch scratch;
  write_shard("model.safetensors",
              {halves("model.layers.1.mlp.up_proj.weight", 1), halves("h.0.attn.c_attn.bias", 2),
               halves("model.layers.2.eh_proj.weight", 4), halves("mtp.layers.0.mlp.up_proj.weight", 8),
               halves("vision_tower.encoder.layers.9.fc1.weight", 16),
               halves("model.visual.merger.weight", 32), halves("multi_modal_projector.linear_1.weight", 64),
               halves("h.0.attn.bias", 128), halves("gpt_neox.layers.0.attention.rotary_emb.inv_freq", 256)});
  EXPECT_EQ(sizes().decoder.value, 2 * (1 + 2));
  EXPECT_EQ(sizes().prediction.value, 2 * (4 + 8));
  EXPECT_EQ(sizes().vision.value, 2 * (16 + 32 + 64));
}

TEST(Safetensors, ALayerThatTheConfigLacksIsNamed) {
  const Scratch scratch;
  write_shard("model.safetensors", {halves("model.layers.3.mlp.up_proj.weight", 1)});
  EXPECT_THAT(REFUSAL(read()), HasSubstr("\"model.layers.3.mlp.up_proj.weight\" is beyond the 2 layers"));
}

TEST(Safetensors, ATiedTableCountsOnceUnderEitherName) {
  const Scratch scratch;
  write_shard("model.safetensors", {halves("lm_head.weight", 50), halves("model.embed_tokens.weight", 50)});
  EXPECT_EQ(sizes(true).decoder.value, 100);
  EXPECT_EQ(sizes(false).decoder.value, 200);
  write_shard("model.safetensors", {halves("lm_head.weight", 50)});
  EXPECT_EQ(sizes(true).decoder.value, 100);
}

TEST(Safetensors, TheDtypeIsThatOfMostWeightsAndNotOfScales) {
  const Scratch scratch;
  write_shard("model.safetensors", {{"a.weight", "F16", "10", 20},
                                    {"norm.weight", "F32", "9", 36},
                                    {"b.weight_scale_inv", "F32", "99", 396},
                                    {"b.input_scale", "F32", "", 4}});
  EXPECT_EQ(read().dtype, formats::fp16);
  EXPECT_EQ(sizes().decoder.value, 456);
}

TEST(Safetensors, ReadsOneCopyOfTheWeights) {
  const Scratch scratch;
  write_shard("consolidated.safetensors", {halves("layers.0.attention.wq.weight", 7)});
  EXPECT_EQ(sizes().decoder.value, 14);
  write_two_shards();
  EXPECT_EQ(sizes().decoder.value, 222);
  write_shard("copy.safetensors", {halves("a.weight", 100)});
  EXPECT_THAT(REFUSAL(read()), HasSubstr(R"("a.weight" is in the folder twice)"));
  write_file("model.safetensors.index.json", two_shard_index);
  EXPECT_EQ(sizes().decoder.value, 222);
}

TEST(Safetensors, NamesAMissingShardWithOrWithoutAnIndex) {
  for (const char* missing : {"model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"}) {
    const Scratch scratch;
    write_two_shards();
    write_shard("zeta.safetensors", {halves("c.weight", 1)});
    std::filesystem::remove(missing);
    EXPECT_THAT(REFUSAL(read()), HasSubstr(fmt::format("the shard {} is missing", missing)));
    write_file("model.safetensors.index.json", two_shard_index);
    EXPECT_THAT(REFUSAL(read()), HasSubstr(fmt::format("the shard {} is missing", missing)));
  }
}

TEST(Safetensors, ShardsMayCountFromZero) {
  const Scratch scratch;
  write_two_shards();
  write_shard("model-00000-of-00002.safetensors", {halves("c.weight", 1)});
  EXPECT_EQ(sizes().decoder.value, 224);
  std::filesystem::remove("model-00002-of-00002.safetensors");
  EXPECT_THAT(REFUSAL(read()), HasSubstr("00002-of-00002.safetensors is missing"));
}

TEST(Safetensors, RefusesABadIndex) {
  const Scratch scratch;
  write_two_shards();
  const auto with_index = [](const std::string& text) {
    write_file("model.safetensors.index.json", text);
    return REFUSAL(read());
  };
  EXPECT_THAT(with_index(replaced(two_shard_index, "b.weight", "c.weight")),
              HasSubstr(R"("c.weight", which model-00002-of-00002.safetensors does not hold)"));
  EXPECT_THAT(with_index(replaced(two_shard_index, "model-00001", "../model-00001")),
              HasSubstr("is not a file in the folder"));
  EXPECT_THAT(with_index(two_shard_index.substr(0, 70)),
              AllOf(HasSubstr("index.json"), HasSubstr("cut off")));
  EXPECT_THAT(with_index("{}"), HasSubstr("weight_map is missing"));
  EXPECT_THAT(with_index("[]"), HasSubstr("not a JSON object"));
  EXPECT_THAT(with_index(R"({"weight_map": {"a": 1}})"), HasSubstr("has no file name"));
}

TEST(Safetensors, EveryTruncationIsRefused) {
  const Scratch scratch;
  write_shard("model.safetensors", {halves("a.weight", 4)});
  const std::string whole = read_file("model.safetensors");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    write_file("model.safetensors", whole.substr(0, size));
    EXPECT_THAT(REFUSAL(read()),
                AllOf(HasSubstr("model.safetensors"),
                      HasSubstr(size < whole.size() - 8 ? "the header is cut off" : "the data is cut off")));
  }
}

TEST(Safetensors, RefusesABadHeader) {
  const Scratch scratch;
  const std::string entry = R"({"dtype":"F16","shape":[2],"data_offsets":[0,4]})";
  const auto with_header = [&](const std::string& from, const std::string& to) {
    write_raw("model.safetensors", replaced(R"({"w":)" + entry + "}", from, to), 4);
    return REFUSAL(read());
  };
  EXPECT_EQ(with_header("F16", "BF16"), "accepted");
  EXPECT_THAT(with_header("F16", "F13"), HasSubstr(R"(tensor "w" has the unknown dtype "F13")"));
  EXPECT_THAT(with_header("[2]", "[3]"), HasSubstr("spans 4 bytes, which is not 3 elements of F16"));
  EXPECT_THAT(with_header("[2]", "[-2]"), HasSubstr("list of counts as its shape"));
  EXPECT_THAT(with_header("[2]", "[4294967296,4294967296]"), HasSubstr("too large"));
  EXPECT_THAT(with_header("[0,4]", "[0,4,8]"), HasSubstr("two offsets"));
  EXPECT_THAT(with_header("}}", R"(},"v":)" + entry + "}"), HasSubstr("overlap"));
  EXPECT_THAT(with_header(":[2]", "[2]"), HasSubstr("not valid JSON at byte"));
  EXPECT_THAT(with_header("[2]", std::string(300, '[')), HasSubstr("limit of 256 levels"));

  write_file("model.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
  EXPECT_THAT(REFUSAL(read()), HasSubstr("model.safetensors: it is a Git LFS pointer"));
  write_file("model.safetensors", length_prefix((Count{256} << 20U) + 1));
  EXPECT_THAT(REFUSAL(read()), HasSubstr("limit of 256 MiB"));
}

// At 7 MB this index is also read in more than one piece.
TEST(Safetensors, RefusesOverAMillionTensors) {
  const Scratch scratch;
  std::string index = R"({"weight_map":{)";
  for (int tensor = 0; tensor < 1'000'000; ++tensor) index += R"("":"f",)";
  write_file("model.safetensors.index.json", index + R"("":"f"}})");
  EXPECT_THAT(REFUSAL(read()), HasSubstr("limit of 1,000,000 tensors"));
}

}  // namespace
}  // namespace tierline::test::safetensors
