#include "tierline/model/load.hpp"

#include "support/support.hpp"
#include "tierline/model/gguf_choice.hpp"
#include "tierline/model/hub_id.hpp"
#include "tierline/model/hub_settings.hpp"

namespace tierline::test::references {
namespace {

const char* const small_config = R"({"model_type": "llama", "hidden_size": 64, "intermediate_size": 128,
  "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 100})";

TEST(HubIds, ComeInManyForms) {
  for (const auto& [text, id] : std::vector<std::pair<std::string, HubId>>{
           {"org/Name-1.5B", {"org/Name-1.5B"}},
           {"o/n@v1.0", {"o/n", "v1.0"}},
           {"o/n@refs/pr/7", {"o/n", "refs/pr/7"}},
           {"o/n:Q4_K_M", {"o/n", "main", "Q4_K_M"}},
           {"o/n@v1:Q8_0", {"o/n", "v1", "Q8_0"}},
           {"o/n:Q8_0@v1", {"o/n", "v1", "Q8_0"}},
           {"o/n/big/m.gguf", {"o/n", "main", "", "big/m.gguf"}},
           {"o/n/m.gguf@v1", {"o/n", "v1", "", "m.gguf"}},
           {"o/n@v1/m.gguf", {"o/n", "v1", "", "m.gguf"}},
           {"hf.co/o/n:Q8_0", {"o/n", "main", "Q8_0"}},
           {"hf://o/n", {"o/n"}},
           {"https://huggingface.co/o/n/?library=vllm#usage", {"o/n"}},
           {"https://huggingface.co/o/n/tree/refs%2Fpr%2F7", {"o/n", "refs/pr/7"}},
           {"https://huggingface.co/o/n/blob/v1/config.json", {"o/n", "v1"}},
           {"https://huggingface.co/o/n/resolve/main/a%20b.gguf?download=true",
            {"o/n", "main", "", "a b.gguf"}}}) {
    EXPECT_EQ(parse_hub_id(text), id) << text;
  }
}

TEST(HubIds, AreNotPathsAndCannotLeaveTheCache) {
  for (const char* text :
       {"", "name", "/o/n", "./n", "../n", "~/n", "o/n/", "o/n/more", "o/n@", "o/n:", "o/a b", "o/a--b",
        "o/n@../x", "o/n/../m.gguf", "o/n@v1/%2E%2E/m.gguf", "o/n/m.gguf:Q8_0"}) {
    EXPECT_EQ(parse_hub_id(text), std::nullopt) << text;
  }
}

TEST(HubIds, OtherUrlsAreRefusedWithoutBeingShown) {
  for (const char* url :
       {"https://me:secret@huggingface.co/o/n", "https://hub.example/o/n?token=secret",
        "https://huggingface.co/datasets/secret", "https://huggingface.co/o/n/tree/main/secret"}) {
    EXPECT_THAT(REFUSAL(parse_hub_id(url)), AllOf(HasSubstr("ORG/NAME"), Not(HasSubstr("secret")))) << url;
  }
}

TEST(GgufChoices, ASplitSetIsOneAndCompanionsAreNone) {
  const auto choices = gguf_choices({"README.md", "a/m-Q8_0-00001-of-00002.gguf",
                                     "a/m-Q8_0-00002-of-00002.gguf", "m-F16-00002-of-00003.gguf",
                                     "m-Q4_0-imatrix.gguf", "mmproj-F16.gguf", "org_m-imatrix.gguf"});
  ASSERT_EQ(choices.size(), 3U);
  EXPECT_EQ(choices[0].file, "a/m-Q8_0-00001-of-00002.gguf");
  EXPECT_TRUE(choices[0].complete);
  EXPECT_FALSE(choices[1].complete);
  EXPECT_EQ(choices_named(choices, "q4_0").at(0).file, "m-Q4_0-imatrix.gguf");
}

TEST(GgufChoices, AVariantIsAWholeWord) {
  const auto choices =
      gguf_choices({"m-BF16.gguf", "m-F16.gguf", "m-Q2_K.gguf", "m-Q2_K_L.gguf", "m-Q4_K_M.gguf",
                    "m-Q4_K_XL.gguf", "m-UD-Q4_K_XL.gguf", "m.IQ4_NL.gguf"});
  EXPECT_EQ(choices_named(choices, "Q4_K").size(), 0U);
  EXPECT_EQ(choices_named(choices, "Q4_NL").size(), 0U);
  EXPECT_EQ(choices_named(choices, "Q4_K_XL").size(), 2U);
  const auto names = variant_names(choices);
  EXPECT_THAT(names, ElementsAre("BF16", "F16", "Q2_K", "Q2_K_L", "Q4_K_M", "m-Q4_K_XL.gguf", "UD-Q4_K_XL",
                                 "IQ4_NL"));
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto named = choices_named(choices, names[i]);
    ASSERT_EQ(named.size(), 1U) << names[i];
    EXPECT_EQ(named[0].file, choices[i].file);
  }
}

TEST(References, EveryTestStartsAwayFromTheHub) {
  ASSERT_TRUE(hub_is_offline());
  EXPECT_TRUE(std::filesystem::is_empty(hub_cache_folder().parent_path()));
  EXPECT_THAT(REFUSAL(load_model("org/name")), HasSubstr("offline mode is on"));
}

TEST(References, AMistypedPathIsNoHubId) {
  const Scratch scratch;
  write_file("models/tiny/config.json", small_config);
  EXPECT_EQ(load_model("models/tiny").name, "tiny");
  EXPECT_THAT(REFUSAL(load_model("models/tniy")),
              AllOf(HasSubstr("no such file or folder"), HasSubstr("hf.co/models/tniy")));
  EXPECT_THAT(REFUSAL(load_model("models/tiny/m.gguf")), HasSubstr("no such file or folder"));
  EXPECT_THAT(REFUSAL(load_model("hf.co/models/tniy")), HasSubstr("offline mode is on"));
  for (const char* path :
       {"a/config.json", "a/m.gguf", "m.gguf", "a/m.safetensors", "a/b/c", "a/b/", "./a", "~/a"}) {
    EXPECT_THAT(REFUSAL(load_model(path)), AllOf(HasSubstr(path), HasSubstr("No such file"))) << path;
  }
}

TEST(References, AFolderNeedsAConfigOrOneGgufModel) {
  const Scratch scratch;
  write_file("bare/model.safetensors", "");
  for (const char* path : {"bare", "bare/model.safetensors"}) {
    EXPECT_THAT(REFUSAL(load_model(path)), HasSubstr("bare: the folder has no config.json"));
  }
  write_file("qwen3-8b/m-Q4_0.gguf", "GGUF");
  write_file("qwen3-8b/mmproj.gguf", "GGUF");
  EXPECT_THAT(REFUSAL(load_model("qwen3-8b")), HasSubstr("m-Q4_0.gguf"));  // read, and found to be cut off
  write_file("qwen3-8b/m-Q8_0.gguf", "GGUF");
  EXPECT_THAT(REFUSAL(load_model("qwen3-8b")), HasSubstr("give the path of m-Q4_0.gguf or m-Q8_0.gguf"));
}

TEST(References, AFileIsKnownByItsContents) {
  const Scratch scratch;
  write_file("sha256-1", small_config);
  EXPECT_EQ(load_model("sha256-1").hidden, 64);
  write_file("sha256-2", "GGUF");
  write_file("sha256-2.gguf", "GGUF");
  EXPECT_EQ(REFUSAL(load_model("sha256-2")), replaced(REFUSAL(load_model("sha256-2.gguf")), ".gguf", ""));
}

}  // namespace
}  // namespace tierline::test::references
