// Every kind of text input, saved in each way that people save it, gives the clean file's answer.
#include <fmt/core.h>

#include "support/command_line.hpp"
#include "support/support.hpp"
#include "tierline/core/text.hpp"

namespace tierline::test {
namespace {

std::string with_each_line(const std::string& text, std::string_view before, std::string_view after) {
  std::string result;
  for (const std::string_view line :
       split(std::string_view(text).substr(0, text.find_last_not_of('\n') + 1), '\n'))
    result.append(before).append(line).append(after);
  return result;
}

/// Of ASCII.
std::string as_powershell_saves(const std::string& text) {
  std::string bytes = "\xFF\xFE";
  for (const char letter : with_each_line(text, "", "\r\n")) bytes += {letter, '\0'};
  return bytes;
}

std::string gzipped(const std::string& text) {
  write_file("packed", text);
  EXPECT_EQ(std::system("gzip -f packed"), 0);
  return read_file("packed.gz");
}

/// Of a table without quotes, in which a point between two digits is a decimal one.
std::string with_decimal_commas(std::string text) {
  std::ranges::replace(text, ',', ';');
  for (std::size_t at = 0; (at = text.find('.', at + 1)) != std::string::npos;) {
    const std::size_t start = text.find_last_not_of("0123456789", at - 1);
    if (text[start] == ';' || text[start] == '\n') text[at] = ',';
  }
  return text;
}

using Savings = std::map<std::string, std::string>;

Savings as_any_file_is_saved(const std::string& text) {
  return {{"byte-order mark", "\xEF\xBB\xBF" + text},
          {"CRLF", with_each_line(text, "", "\r\n")},
          {"UTF-16", as_powershell_saves(text)},
          {"colours", with_each_line(text, "\x1B[1;32m", "\x1B[0m\n")},
          {"Compose", with_each_line(text, "api-1  | ", "\n")},
          {"torchrun with times", with_each_line(text, "2026-05-10T08:30:15.25Z [rank0]: ", "\n")},
          {"empty lines", "\n\n" + text + "\n\n"},
          {"gzip", gzipped(text)}};
}

Savings as_spreadsheets_save(const std::string& text) {
  std::string shouted = text;
  for (std::size_t i = 0; shouted[i] != '\n'; ++i) shouted[i] = capitalized({shouted[i]})[0];
  return {{"title", "Runs of May, by the night shift\n,,\n" + text},
          {"empty rows", with_each_line(text, "", "\n,,\n")},
          {"capitals", shouted},
          {"semicolons", with_decimal_commas(text)},
          {"title and semicolons", "Runs, in May\n" + with_decimal_commas(text)}};
}

/// Its numbers alone: sentences name the file, and lines in it.
std::map<std::string, Json> figures_of(const std::string& command, const std::string& file) {
  const Reply reply = ask(replaced(command, "FILE", shell_word(file)) + " --format json");
  if (reply.code > 1) return {{"error", reply.err}};
  auto figures = Json::parse(reply.out).flatten().get<std::map<std::string, Json>>();
  std::erase_if(figures, [](const auto& each) { return !each.second.is_number(); });
  return figures;
}

class SavedFiles : public testing::Test {
 protected:
  SavedFiles() { std::filesystem::copy(TIERLINE_SOURCE_DIR "/examples", "."); }

  static void expect_same(const std::string& command, const std::string& clean, const Savings& savings) {
    write_file("clean", clean);
    const auto expected = figures_of(command, "./clean");
    ASSERT_GT(expected.size(), 3) << testing::PrintToString(expected);
    for (const auto& [way, bytes] : savings) {
      write_file("mes résultats (1)", bytes);
      EXPECT_EQ(figures_of(command, "mes résultats (1)"), expected) << command << ", " << way;
    }
  }

 private:
  Scratch m_scratch;
};

TEST_F(SavedFiles, OfEveryKindGiveTheCleanAnswer) {
  write_file("mine.toml", read_file(TIERLINE_SOURCE_DIR "/tests/fuzz/seeds/stored/calibration.toml"));
  write_file("config.json", read_file(TIERLINE_SOURCE_DIR "/tests/fuzz/seeds/config/quantized.json"));
  for (const auto& [command, file] : std::map<std::string, std::string>{
           {"model FILE", "config.json"},
           {"devices FILE", "epyc.toml"},
           {"op gemm --m 8 --n 64 --k 64 --device rtx-4090 --calibration FILE", "mine.toml"},
           {"audit FILE decode.toml", "contract.toml"},
           {"audit contract.toml FILE", "decode.toml"},
           {"check FILE", "scenario.toml"},
           {"simulate qwen3-0.6b --device l4 --requests 4 --trace FILE", "requests.csv"}})
    expect_same(command, read_file(file), as_any_file_is_saved(read_file(file)));
}

TEST_F(SavedFiles, OfEveryProfilerGiveTheCleanAnswer) {
  for (const char* kind : {"csv", "json", "logs"}) {
    for (const auto& file :
         std::filesystem::directory_iterator(TIERLINE_SOURCE_DIR "/tests/fuzz/seeds/" + std::string(kind))) {
      SCOPED_TRACE(file.path().filename());
      expect_same("inspect FILE", read_file(file), as_any_file_is_saved(read_file(file)));
    }
  }
}

TEST_F(SavedFiles, IndentedJsonInALogGivesTheCleanAnswer) {
  for (const std::string name : {"kineto", "llama-bench", "vllm-serve"}) {
    const std::string text = read_file(TIERLINE_SOURCE_DIR "/tests/fuzz/seeds/json/" + name + ".json");
    expect_same("inspect FILE", text, as_any_file_is_saved(Json::parse(text).dump(2)));
  }
}

TEST_F(SavedFiles, TestsOfLlamaBenchMayBeInCapitals) {
  const std::string text = read_file("llama-bench.md");
  expect_same("inspect FILE", text,
              {{"capitals", replaced(replaced(text, "pp512", "PP512"), "tg128", "TG128")}});
}

TEST_F(SavedFiles, FromASpreadsheetGiveTheCleanAnswer) {
  const std::string requests = "arrival_s,input_tokens,output_tokens\n0,1024,8\n0.25,2048,16\n";
  Savings savings = as_spreadsheets_save(requests);
  savings["thousands"] = replaced(replaced(requests, "1024", "\"1,024\""), "2048", "2 048");
  expect_same("inspect FILE", requests, savings);

  const std::string runs =
      "model,device,engine,input,memory-fraction,metric,value\nqwen3-8b,l40s,vllm,4096,0.9,ttft_ms,1250.5\n";
  savings = as_spreadsheets_save(runs);
  savings.merge(as_any_file_is_saved(runs));
  savings["thousands"] = replaced(replaced(with_decimal_commas(runs), "4096", "4.096"), "1250", "1.250");
  expect_same("calibrate FILE", runs, savings);
}

TEST_F(SavedFiles, DatesAreReadInEverySpellingThatHasOneReading) {
  const auto trace = [](const std::string& first, const std::string& second) {
    return fmt::format("timestamp,input_tokens,output_tokens\n\"{}\",10,10\n\"{}\",10,10\n", first, second);
  };
  expect_same("inspect FILE", trace("2026-05-31 00:30:00", "2026-06-01 13:05:10"),
              {{"points", trace("31.05.2026 00:30", "1.6.2026 13:05:10")},
               {"names", trace("May 31, 2026, 12:30 AM", "June 1, 2026 1:05:10 PM")},
               {"hyphens", trace("31-May-2026 0:30", "01-JUN-2026 13:05:10")},
               {"HTTP", trace("Sun, 31 May 2026 00:30:00 GMT", "Mon, 01 Jun 2026 13:05:10 GMT")}});
  write_file("trace.csv", trace("5/6/2026 0:30", "6/6/2026 0:30"));
  EXPECT_THAT(ask("inspect trace.csv").err, HasSubstr("could have its day or its month first"));
}

TEST_F(SavedFiles, AnEmptyLineDoesNotEndATable) {
  for (const auto& file : std::filesystem::directory_iterator(TIERLINE_SOURCE_DIR "/tests/fuzz/seeds/csv"))
    expect_same("inspect FILE", read_file(file),
                {{file.path().filename(), with_each_line(read_file(file), "", "\n \n")}});
}

TEST_F(SavedFiles, ANumberWithTwoReadingsIsNotTakenInSilence) {
  write_file("days.csv", "timestamp,input_tokens,output_tokens\n46152.25,10,10\n46152.5,10,10\n");
  EXPECT_THAT(ask("inspect days.csv").err, HasSubstr("look like a spreadsheet's dates"));
  write_file("days.csv",
             "timestamp,input_tokens,output_tokens\n20260510083050,10,10\n20260510083100,10,10\n");
  EXPECT_THAT(ask("inspect days.csv").err, HasSubstr("look like dates without separators"));
  write_file("trace.csv", replaced(read_file(TIERLINE_SOURCE_DIR "/tests/fuzz/seeds/csv/nsys-trace.csv"),
                                   "100,400", "n/a,400"));
  EXPECT_THAT(ask("inspect trace.csv").err, HasSubstr("leave out 1 row without a start"));
  write_file("runs.csv", "model;device;engine;input;metric;value\nqwen3-8b;l40s;vllm;4096;ttft_ms;1.250\n");
  EXPECT_THAT(ask("calibrate runs.csv").err,
              HasSubstr("runs.csv:2: \"1.250\" could have a fraction or grouped digits"));
}

}  // namespace
}  // namespace tierline::test
