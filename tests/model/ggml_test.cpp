#include "tierline/model/ggml.hpp"

#include <map>
#include <sstream>

#include "support/support.hpp"
#include "tierline/cli/run.hpp"
#include "tierline/io/json.hpp"
#include "tierline/model/ggml_types.hpp"
#include "tierline/model/model.hpp"

namespace tierline::test::mixes {
namespace {

using Kind = WeightKind;

const WeightScheme& mix(std::string_view name) {
  return *std::ranges::find(ggml_schemes(), name, &WeightScheme::name);
}

Model stacked(const std::string& family, Count layers, const AttentionMixer& attention,
              const FeedForward& rest = Mlp{512}) {
  return {.family = family, .groups = group_layers(std::vector<Layer>(layers, {attention, rest}))};
}

std::string_view type_in(const Model& model, std::string_view name, Kind kind, Count layer,
                         Count columns = 256) {
  return mix(name).encode(model, {kind, layer, columns})->format.name;
}

struct Tally {
  Bytes size;
  std::map<std::string_view, int> tensors;
};

/// Every tensor of a Qwen2 model.
Tally tally(const Model& model, std::string_view name) {
  Tally sum;
  const auto add = [&](Kind kind, Count layer, Count rows, Count columns) {
    const Format format = mix(name).encode(model, {kind, layer, columns})->format;
    sum.size += stored_size(format, rows, columns);
    ++sum.tensors[format.name];
  };
  const Count hidden = model.hidden;
  const auto& attention = std::get<AttentionMixer>(model.groups[0].layer.mixer);
  const Count keys = attention.kv_heads * attention.head_dim;
  const Count width = std::get<Mlp>(model.groups[0].layer.feed_forward).width;
  add(Kind::embedding, 0, model.vocabulary, hidden);
  if (!model.tied_head) add(Kind::head, 0, model.vocabulary, hidden);
  add(Kind::vector, 0, 1, hidden);
  for (const Count layer : model.groups[0].indices) {
    for (const Count length : {hidden, hidden, hidden, keys, keys}) add(Kind::vector, layer, 1, length);
    for (const Kind kind : {Kind::q, Kind::o}) add(kind, layer, hidden, hidden);
    for (const Kind kind : {Kind::k, Kind::v}) add(kind, layer, keys, hidden);
    for (const Kind kind : {Kind::gate, Kind::up}) add(kind, layer, width, hidden);
    add(Kind::down, layer, hidden, width);
  }
  return sum;
}

Model qwen_7b() {
  Model model = stacked("qwen2", 28, {28, 4, 128}, Mlp{18'944});
  model.hidden = 3584;
  model.vocabulary = 152'064;
  return model;
}

TEST(Ggml, T9AQuantizedCacheHasScales) {
  const Format format = *std::ranges::find(ggml_cache_formats(), "q8_0", &Format::name);
  EXPECT_EQ(stored_size(format, Count{56} * 2 * 8 * 49'152, 128).value, 5'989'466'112);
}

TEST(Ggml, T18Q4KMIsAMix) { EXPECT_EQ(tally(qwen_7b(), "q4_k_m").size.value, 4'677'120'000); }

TEST(Ggml, T9AndT18HoldFromTheCommandLine) {
  const std::vector<std::string> words{"model", "qwen2.5-7b", "--weights", "q4_k_m",   "--kv",
                                       "q8_0",  "--context",  "1k",        "--format", "json"};
  std::ostringstream out;
  std::ostringstream err;
  ASSERT_EQ(cli::run(words, {out, err}), 0) << err.str();
  const Json result = Json::parse(out.str());
  EXPECT_EQ(result["weight_bytes"], 4'677'120'000);
  EXPECT_EQ(result["kv_bytes"], 28 * 2 * 4 * 1024 * 4 * 34);
}

TEST(Ggml, T19RowsThatAreNotWholeBlocksFallBack) {
  Model model = stacked("qwen2", 24, {14, 2, 64}, Mlp{4864});
  model.hidden = 896;
  model.vocabulary = 151'936;
  model.tied_head = true;
  const Tally sum = tally(model, "q4_k_m");
  EXPECT_EQ(sum.size.value, 391'859'712);
  EXPECT_EQ(sum.tensors, (std::map<std::string_view, int>{
                             {"fp32", 121}, {"q5_0", 132}, {"q8_0", 13}, {"q4_k", 12}, {"q6_k", 12}}));
  EXPECT_EQ(type_in(model, "q4_k_m", Kind::q, 0, 100), "fp16");
}

// The sizes are the sums of the tensors that `llama-quantize --dry-run` of llama.cpp b9222 lists.
TEST(Ggml, EveryMixIsAsLargeAsLlamaQuantizeMakesIt) {
  const std::map<std::string, Count> sizes{
      {"q8_0", 8'092'571'648},   {"q6_k", 6'248'245'248},   {"q5_k_m", 5'438'877'696},
      {"q5_k_s", 5'309'222'912}, {"q5_1", 5'751'115'776},   {"q5_0", 5'309'222'912},
      {"q4_k_m", 4'677'120'000}, {"q4_k_s", 4'451'815'424}, {"q4_1", 4'867'330'048},
      {"q4_0", 4'425'437'184},   {"q3_k_l", 4'082'505'728}, {"q3_k_m", 3'802'437'632},
      {"q3_k_s", 3'486'414'848}, {"q2_k", 3'009'986'560},   {"q2_k_s", 2'828'120'064},
      {"iq4_nl", 4'457'320'448}, {"iq4_xs", 4'244'344'832}, {"iq3_m", 3'568'058'368},
      {"iq3_s", 3'493'238'784},  {"iq3_xs", 3'340'302'336}, {"iq2_m", 2'774'388'736},
      {"iq2_s", 2'589'683'712},  {"iq2_xs", 2'463'068'160}, {"iq2_xxs", 2'267'123'712},
      {"iq1_m", 2'036'242'432},  {"iq1_s", 1'897'713'664},  {"mxfp4_moe", 8'092'571'648},
  };
  EXPECT_EQ(ggml_schemes().size(), sizes.size());
  for (const auto& [name, size] : sizes) EXPECT_EQ(tally(qwen_7b(), name).size.value, size) << name;
}

TEST(Ggml, SomeModelsGetMoreBitsInAttention) {
  EXPECT_EQ(type_in(stacked("llama", 80, {64, 8, 128}), "q4_k_m", Kind::v, 10), "q5_k");
  EXPECT_EQ(type_in(stacked("llama", 80, {64, 8, 128}), "q4_k_m", Kind::v, 12), "q6_k");
  EXPECT_EQ(type_in(stacked("llama", 80, {64, 64, 128}), "q4_k_m", Kind::v, 10), "q4_k");
  const Model mixtral = stacked("mixtral", 32, {32, 8, 128}, Experts{8, 2, {512}});
  EXPECT_EQ(type_in(mixtral, "q4_k_m", Kind::k, 5), "q8_0");
  EXPECT_EQ(type_in(mixtral, "q4_k_m", Kind::v, 5), "q8_0");
  EXPECT_EQ(type_in(mixtral, "q4_k_m", Kind::o, 5), "q5_k");
  EXPECT_EQ(type_in(mixtral, "q4_k_m", Kind::router, 5), "fp32");
  EXPECT_EQ(type_in(mixtral, "mxfp4_moe", Kind::expert_up, 5), "mxfp4");
  // Q is joined to V.
  EXPECT_EQ(type_in(stacked("phi3", 32, {32, 32, 96}), "q4_k_m", Kind::q, 0), "q6_k");
}

TEST(Ggml, AHybridCountsOnlyItsAttentionLayers) {
  std::vector<Layer> layers(32, {MambaMixer{}, Mlp{512}});
  for (const int layer : {4, 12, 20, 28}) layers[layer].mixer = AttentionMixer{32, 8, 128};
  const Model model{.family = "jamba", .groups = group_layers(layers)};
  EXPECT_EQ(type_in(model, "q4_k_m", Kind::v, 12), "q4_k");
  EXPECT_EQ(type_in(model, "q4_k_m", Kind::v, 20), "q6_k");
}

TEST(Ggml, AnOperatorOnItsOwnHasTheMainType) {
  EXPECT_EQ(mix("q4_k_m").encode({}, {Kind::down, 0, 4096}), (Encoding{ggml::q4_k, formats::q8_1}));
}

TEST(Ggml, WithdrawnTypesAreGaps) {
  for (const Count id : {-1, 4, 5, 31, 32, 33, 36, 37, 38, 99}) EXPECT_FALSE(ggml_type(id)) << id;
  EXPECT_EQ(stored_size(*ggml_type(9), 1, 32).value, 36);
  EXPECT_EQ(stored_size(*ggml_type(40), 1, 64).value, 36);
}

TEST(Ggml, AMixedFormatKeepsItsSize) {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    const Count rows = random.scale(12);
    const Count columns = random.scale(12);
    const Bytes size{random.between(rows, 4 * rows * columns)};
    EXPECT_EQ(stored_size(mixed_format(size, rows, columns), rows, columns), size);
  }
}

}  // namespace
}  // namespace tierline::test::mixes
