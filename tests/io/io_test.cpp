#include <cmath>

#include "support/support.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/io/encoding.hpp"
#include "tierline/io/file.hpp"
#include "tierline/io/json.hpp"
#include "tierline/io/sha256.hpp"
#include "tierline/io/toml.hpp"

namespace tierline::test {
namespace {

using namespace std::string_literals;

TEST(Encoding, EveryUsualFormGivesTheSameText) {
  const std::string clean = "aé\n😀";
  EXPECT_EQ(decode_text(clean), clean);
  EXPECT_EQ(decode_text("\xEF\xBB\xBF"
                        "aé\r\n😀"),
            clean);
  EXPECT_EQ(decode_text("aé\r😀"), clean);
  EXPECT_EQ(decode_text("\xFF\xFE"
                        "a\0\xE9\0\r\0\n\0\x3D\xD8\0\xDE"s),
            clean);
  EXPECT_EQ(decode_text("\xFE\xFF\0a\0\xE9\0\n\xD8\x3D\xDE\0"s), clean);
  EXPECT_EQ(decode_text("a\0\xE9\0\n\0\x3D\xD8\0\xDE"s), clean);
  EXPECT_EQ(decode_text("a\xE9\n"), "aé\n");
  EXPECT_EQ(decode_text("a\u00A0=\r\r\n"), "a =\n\n");
  EXPECT_THAT(REFUSAL(decode_text("GGUF\3\0\0\0"s)), HasSubstr("binary"));
  EXPECT_THAT(REFUSAL(decode_text("\x1F\x8B\x08\0"s)), HasSubstr("gunzip"));
}

TEST(Files, ReadingNamesTheFileAndEnforcesTheLimit) {
  const Scratch scratch;
  EXPECT_THAT(REFUSAL(read_document("absent.json")), HasSubstr("absent.json: cannot read it: No such file"));
  EXPECT_THAT(REFUSAL(read_document(".")), HasSubstr("Is a directory"));
  write_file("huge.json", "");
  std::filesystem::resize_file("huge.json", limits::file_bytes + 1);
  EXPECT_THAT(REFUSAL(read_document("huge.json")), HasSubstr("limit of 16 MiB"));
}

TEST(Files, WritingFollowsLinksAndLeavesNoDraft) {
  const Scratch scratch;
  write_file("real.txt", "old");
  std::filesystem::create_symlink("real.txt", "link.txt");
  write_atomically("link.txt", "new");
  EXPECT_EQ(read_file("real.txt"), "new");
  EXPECT_TRUE(std::filesystem::is_symlink("link.txt"));
  EXPECT_THAT(REFUSAL(write_atomically("absent/file.txt", "x")), HasSubstr("cannot write it"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator("."), {}), 2);
}

Json json(const std::string& text) { return parse_json_object({"f.json", text}); }

TEST(JsonReader, TakesWhatRealConfigsHold) {
  const Json root =
      json(R"({"limit": [0.0, Infinity], /* note */ "n": 9007199254740993, "n": 9007199254740993,})");
  EXPECT_TRUE(std::isinf(root["limit"][1].get<double>()));
  EXPECT_EQ(root["n"].get<Count>(), 9'007'199'254'740'993);
}

TEST(JsonReader, EveryTruncationIsCalledOne) {
  const std::string whole = "{\n \"a\": [1, true],\n \"b\": {\"c\": \"text\"}\n}";
  for (std::size_t length = 1; length < whole.size(); ++length) {
    EXPECT_THAT(REFUSAL(json(whole.substr(0, length))), AllOf(HasSubstr("f.json"), HasSubstr("truncated")))
        << length;
  }
}

TEST(JsonReader, RefusesTheRestByName) {
  EXPECT_THAT(REFUSAL(json(" \n")), HasSubstr("empty"));
  EXPECT_THAT(REFUSAL(json("[1]")), HasSubstr("a list, not a JSON object"));
  EXPECT_THAT(REFUSAL(json("{\n\"a\": True\n}")), HasSubstr("line 2, near \"True\""));
  EXPECT_THAT(REFUSAL(json(R"({"a": 1, "a": 2})")), HasSubstr("\"a\" is given twice, as 1 and as 2"));
  const auto nested = [](std::size_t lists) {
    return "{\"a\":" + std::string(lists, '[') + std::string(lists, ']') + "}";
  };
  EXPECT_EQ(REFUSAL(json(nested(255))), "accepted");
  EXPECT_THAT(REFUSAL(json(nested(256))), HasSubstr("limit of 256 levels"));
}

TEST(TomlReader, NamesFileLineAndKey) {
  const toml::table table =
      parse_toml({"f.toml", "format_version = 2\n[a]\nreal = 1.0\nflag = true\ncolour = 3\n"});
  const TomlField root(table);
  EXPECT_THAT(REFUSAL(root.at("a").at("real").integer()), HasSubstr("f.toml:3: a.real: found the float 1.0"));
  EXPECT_THAT(REFUSAL(root.at("a").at("flag").integer()),
              HasSubstr("f.toml:4: a.flag: found the boolean true"));
  EXPECT_THAT(REFUSAL(root.at("b")), HasSubstr("f.toml: b is missing"));
  EXPECT_THAT(REFUSAL(root.require_version(1)), HasSubstr("upgrade tierline"));
  EXPECT_THAT(REFUSAL(root.at("a").allow_only(std::array<std::string_view, 3>{"real", "flag", "color"})),
              HasSubstr("a.colour: unknown key; did you mean color?"));
}

TEST(TomlReader, RefusesDeepNesting) {
  std::string key = "a";
  for (int level = 0; level < 100'000; ++level) key += ".a";
  EXPECT_THAT(REFUSAL(parse_toml({"f.toml", key + " = 1"})), HasSubstr("256"));
  EXPECT_THAT(REFUSAL(parse_toml({"f.toml", "a = " + std::string(100'000, '[')})), HasSubstr("256"));
}

TEST(Sha256, MatchesTheStandardsExample) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

}  // namespace
}  // namespace tierline::test
