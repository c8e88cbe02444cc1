#include "tierline/io/lines.hpp"

#include <cstdlib>

#include "support/support.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/io/csv.hpp"
#include "tierline/io/log_prefix.hpp"

namespace tierline::test {
namespace {

using namespace std::string_literals;

std::vector<std::string> streamed_lines(const std::string& path) {
  LineReader reader(path);
  std::vector<std::string> lines;
  while (const auto line = reader.next()) lines.emplace_back(*line);
  return lines;
}

std::vector<CsvRow> streamed_records(const std::string& text) {
  write_file("big.csv", text);
  LineReader reader("big.csv");
  CsvScanner scanner(reader);
  std::vector<CsvRow> rows;
  for (std::vector<std::string> cells; scanner.next(cells);) rows.push_back({scanner.place(), cells});
  return rows;
}

TEST(TextDecoder, GivesTheSameTextWhereverTheBytesAreCut) {
  for (const std::string& bytes :
       {"\xEF\xBB\xBFone two\r\né\u00A0😀\r\r\nend"s, "one two\n\xE9 😀\n\nend"s,
        "\x1B[1;32mone\x1B[0m two\n\x1B[Ké 😀\n\nend\x1B[0m"s,
        "\xFF\xFEo\0n\0e\0 \0t\0w\0o\0\r\0\n\0\xE9\0\xA0\0\x3D\xD8\0\xDE\r\0\r\0\n\0e\0n\0d\0"s,
        "\0o\0n\0e\0 \0t\0w\0o\0\n\0\xE9\0 \xD8\x3D\xDE\0\0\n\0\n\0e\0n\0d"s}) {
    for (std::size_t size = 1; size <= bytes.size(); ++size) {
      TextDecoder decoder;
      std::string text;
      for (std::size_t at = 0; at < bytes.size(); at += size)
        text += decoder.decode(bytes.substr(at, size), false);
      EXPECT_EQ(text + decoder.decode("", true), "one two\né 😀\n\nend") << size;
    }
  }
}

TEST(Lines, AreNumberedAndCanBePutBack) {
  const Scratch scratch;
  write_file("log.txt", "one\r\n\rthree");
  LineReader reader("log.txt");
  EXPECT_EQ(reader.next(), "one");
  reader.put_back();
  EXPECT_EQ(reader.next(), "one");
  EXPECT_EQ(reader.next(), "");
  EXPECT_EQ(reader.next(), "three");
  EXPECT_EQ(reader.next(), std::nullopt);
  EXPECT_EQ(reader.place(), "log.txt:3");
}

TEST(Lines, SpanThePiecesThatAreRead) {
  const Scratch scratch;
  Random random(1);
  std::vector<std::string> lines;
  std::string text;
  while (text.size() < 1'000'000)
    text += lines.emplace_back(std::string(random.scale(18) - 1, 'x') + "é") + "\r\n";
  write_file("log.txt", text);
  EXPECT_TRUE(streamed_lines("log.txt") == lines);
}

TEST(Lines, AreUnpackedUnlessTheArchiveIsCutOff) {
  const Scratch scratch;
  write_file("log.txt", "one\ntwo\n");
  ASSERT_EQ(std::system("gzip log.txt"), 0);
  EXPECT_THAT(streamed_lines("log.txt.gz"), ElementsAre("one", "two"));
  std::filesystem::resize_file("log.txt.gz", std::filesystem::file_size("log.txt.gz") - 4);
  EXPECT_THAT(REFUSAL(streamed_lines("log.txt.gz")),
              HasSubstr("log.txt.gz: the compressed file is damaged or cut off"));
}

TEST(Lines, RefuseWhatIsNotText) {
  const Scratch scratch;
  EXPECT_THAT(REFUSAL(streamed_lines("absent")), HasSubstr("absent: cannot read it: No such file"));
  EXPECT_THAT(REFUSAL(streamed_lines(".")), HasSubstr("Is a directory"));
  write_file("weights", "GGUF\3\0\0\0"s);
  EXPECT_THAT(REFUSAL(streamed_lines("weights")), HasSubstr("weights: this is a binary file"));
  write_file("long", "short\n" + std::string(limits::line_bytes + 1, 'x') + "\n");
  EXPECT_THAT(REFUSAL(streamed_lines("long")), HasSubstr("long:2: the line is over the limit of 64 MiB"));
}

TEST(CsvStream, FollowsQuotesOverLinesAndKeepsRowsThatLookLikeComments) {
  const Scratch scratch;
  const auto rows = streamed_records("#a,b\na,b\n\"x\n\n# \"\"y\"\"\",2\n# c,d\n#note\n#N/A,4\n");
  ASSERT_EQ(rows.size(), 3U);
  EXPECT_THAT(rows[1].cells, ElementsAre("x\n\n# \"y\"", "2"));
  EXPECT_EQ(rows[1].place, "big.csv:3");
  EXPECT_THAT(rows[2].cells, ElementsAre("#N/A", "4"));
  EXPECT_EQ(rows[2].place, "big.csv:8");
  EXPECT_THAT(REFUSAL(streamed_records("a\n\"b\nc\n")), HasSubstr("big.csv:2: a quote is never closed"));
  EXPECT_THAT(REFUSAL(streamed_records(std::string(limits::columns, ','))),
              HasSubstr("limit of 65,536 cells"));
}

TEST(Lines, LoseTheirLogPrefixesOnRequest) {
  for (const std::string prefix :
       {" 3: ", "[1,0]<stdout>:", "[rank0]: ", "(Worker pid=7) INFO 01-02 03:04:05 [run.py:1] ", "api-1  | ",
        "2025-01-02T03:04:05.678Z ", "2025-01-02 03:04:05,678 - INFO - "})
    EXPECT_EQ(without_log_prefix(prefix + "  a, b"), "  a, b") << prefix;
  for (const char* line :
       {"2025-01-02 03:04:05, 7", "2025-01-02 03:04:05,7,8", "[{\"a\": 1}] ", "model | size", "10:30"})
    EXPECT_EQ(without_log_prefix(line), line);
  const Scratch scratch;
  std::string text = "0: " + std::string(3'000'000, 'x') + "\n";
  for (int line = 0; line < 200'000; ++line) text += "[rank10]: y\n";
  write_file("log", text);
  LineReader reader("log");
  reader.drop_log_prefixes();
  EXPECT_EQ(reader.next().value_or("").size(), 3'000'000);
  Count plain = 0;
  while (const auto line = reader.next()) plain += *line == "y" ? 1 : 0;
  EXPECT_EQ(plain, 200'000);
}

}  // namespace
}  // namespace tierline::test
