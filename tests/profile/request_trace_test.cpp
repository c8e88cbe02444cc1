#include "tierline/profile/request_trace.hpp"

#include <fmt/core.h>

#include "support/support.hpp"

namespace tierline::test {
namespace {

using testing::Contains;
using testing::IsEmpty;

RequestTrace trace_from(const std::string& text, const TraceHints& hints = {}) {
  const Scratch scratch;
  write_file("trace", text);
  return read_request_trace("trace", hints);
}

/// "ARRIVAL:INPUT+OUTPUT" for each request, with every digit of the arrival.
std::string requests_in(const RequestTrace& trace) {
  std::string text;
  for (const Request& request : trace.requests.list)
    text += fmt::format("{}{}:{}+{}", text.empty() ? "" : " ", request.arrival.value, request.input,
                        request.output);
  return text;
}

std::string requests_from(const std::string& text, const TraceHints& hints = {}) {
  return requests_in(trace_from(text, hints));
}

double gap_between(const std::string& first, const std::string& second, const std::string& column = "time",
                   const TraceHints& hints = {}) {
  const std::string text = fmt::format("{},isl,osl\n{},1,1\n{},1,1\n", column, first, second);
  return trace_from(text, hints).requests.list.back().arrival.value;
}

std::string hashed_row(Count input, const std::string& ids, Count time = 0) {
  return fmt::format(R"({{"timestamp": {}, "input_length": {}, "output_length": 9, "hash_ids": {}}})"
                     "\n",
                     time, input, ids);
}

std::vector<std::vector<BlockId>> prefixes_in(const RequestTrace& trace) {
  std::vector<std::vector<BlockId>> all;
  for (const Request& request : trace.requests.list) {
    const auto blocks = blocks_of(trace.requests, request);
    all.emplace_back(blocks.begin(), blocks.end());
  }
  return all;
}

TEST(RequestTrace, ReadsAzuresDates) {
  const auto trace = trace_from(
      "TIMESTAMP,ContextTokens,GeneratedTokens\r\n2024-02-28 23:59:59.7500000,300,20\r\n"
      "2024-03-01 00:00:00.0000001,41,7\r\n");
  EXPECT_EQ(trace.format, "azure");
  EXPECT_EQ(requests_in(trace), "0:300+20 86400.2500001:41+7");  // over a leap day
  EXPECT_THAT(trace.warnings, IsEmpty());
  EXPECT_THAT(trace.assumptions, IsEmpty());
}

TEST(RequestTrace, HonoursTimeZones) {
  for (const char* later : {"2024-05-10T10:00:30Z", "2024-05-10 10:00:30.000+00:00",
                            "2024-05-10T15:30:30+0530", "2024-05-09 23:00:30-11", "2024/5/10 10:00:30 UTC"})
    EXPECT_EQ(gap_between("2024-05-10T10:00Z", later), 30) << later;
  EXPECT_THAT(trace_from("time,isl,osl\n2024-05-10 10:00Z,1,1\n2024-05-10 11:00,1,1\n").warnings,
              ElementsAre(HasSubstr("UTC is taken for the other 1")));
  for (const char* wrong : {"2023-02-29 10:00:00", "2024-05-10 24:00:00", "2024-05-10 13:00 PM"})
    EXPECT_THAT(REFUSAL(gap_between("2024-05-10 10:00", wrong)), HasSubstr("is not a time")) << wrong;
  EXPECT_EQ(gap_between("2024-05-10 10:00", "2024-05-10 10:00 PM"), 12 * 3600);
  EXPECT_THAT(REFUSAL(gap_between("2024-05-10 10:00", "05/10/2024 10:00")),
              HasSubstr("day or its month first"));
}

TEST(RequestTrace, LeavesOutBurstGptsFailures) {
  const auto trace = trace_from(
      "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
      "2,a,1,m,50,0,50,API log\n10,,3,m,70,8,78,API log\n13,b,0,m,0,4,4,API log\n16,c,2,m,9,1,10,API log\n");
  EXPECT_EQ(trace.format, "burstgpt");
  EXPECT_EQ(requests_in(trace), "0:70+8 6:9+1");
  EXPECT_EQ(trace.failed, 2);
  EXPECT_THAT(trace.warnings, ElementsAre(HasSubstr("2 rows")));
}

TEST(RequestTrace, KeepsMooncakesWholeBlocks) {
  const auto trace = trace_from(hashed_row(1100, "[7, 8, 9]", 250) + hashed_row(1024, "[7, 5]", 1750) +
                                hashed_row(511, "[7]", 1750));
  EXPECT_EQ(trace.format, "mooncake");
  EXPECT_EQ(requests_in(trace), "0:1100+9 1.5:1024+9 1.5:511+9");
  EXPECT_EQ(trace.requests.block_tokens, 512);
  EXPECT_THAT(prefixes_in(trace), ElementsAre(ElementsAre(0, 1), ElementsAre(0, 2), IsEmpty()));
}

TEST(RequestTrace, GivesEqualIdsOnlyToEqualPrefixes) {
  const auto trace =
      trace_from(hashed_row(8, "[18446744073709551615, 3]") + hashed_row(8, "[18446744073709551614, 3]") +
                     hashed_row(8, "[-1, 3]") + hashed_row(8, R"(["ab", "ab"])") +
                     hashed_row(8, "[18446744073709551615, 3]") + hashed_row(8, "null"),
                 {.block_tokens = 4});
  EXPECT_THAT(prefixes_in(trace), ElementsAre(ElementsAre(0, 1), ElementsAre(2, 3), ElementsAre(4, 5),
                                              ElementsAre(6, 7), ElementsAre(0, 1), IsEmpty()));
}

TEST(RequestTrace, ChecksTheSizeOfABlock) {
  EXPECT_THAT(
      REFUSAL(trace_from(hashed_row(32, "[1, 2]"))),
      AllOf(HasSubstr("trace:1: hash_ids has 2 ids for 32 input tokens"), HasSubstr("--trace-block N")));
  EXPECT_THAT(REFUSAL(trace_from(hashed_row(2048, "[1, 2]"))), HasSubstr("--trace-block N"));
  const auto start_only = trace_from(hashed_row(2048, "[1, 2]"), {.block_tokens = 512});
  EXPECT_THAT(prefixes_in(start_only), ElementsAre(ElementsAre(0, 1)));
  EXPECT_THAT(start_only.warnings, ElementsAre(HasSubstr("only the start")));
  EXPECT_THAT(REFUSAL(trace_from(hashed_row(32, "[1]"), {.block_tokens = 0})),
              HasSubstr("--trace-block: 0 is too small"));
  for (const char* ids : {"5", "[null]", "[[1]]", R"({"a": 1})"})
    EXPECT_THAT(REFUSAL(trace_from(hashed_row(32, ids))), HasSubstr("hash_ids is not a list")) << ids;
}

TEST(RequestTrace, SortsStablyAndTakesTheBlocksAlong) {
  const auto trace =
      trace_from(hashed_row(512, "[1]", 3000) + hashed_row(513, "[2, 3]", 1000) + hashed_row(5, "[]", 1000));
  EXPECT_EQ(requests_in(trace), "0:513+9 0:5+9 2:512+9");
  EXPECT_THAT(prefixes_in(trace), ElementsAre(ElementsAre(1), IsEmpty(), ElementsAre(0)));
  EXPECT_THAT(trace.warnings, ElementsAre(HasSubstr("sorted")));
}

TEST(RequestTrace, FindsColumnsByTheirUsualNames) {
  for (const std::string header : {"arrived_at,num_prefill_tokens,num_decode_tokens", "Time,ISL,OSL",
                                   "arrivalTime,Prompt Length,completion-tokens", "ts,input,output"})
    EXPECT_EQ(requests_from(header + "\n1,20,3\n"), "0:20+3") << header;
  const auto nested = trace_from(
      R"({"created": 4, "prompt": "hi", "loss": NaN, "input_tokens": "12", "usage": {"completion_tokens": 3e1}})");
  EXPECT_EQ(nested.format, "jsonl");
  EXPECT_EQ(requests_in(nested), "0:12+30");
  EXPECT_THAT(nested.assumptions, Contains(HasSubstr(R"(the output "usage.completion_tokens")")));
}

TEST(RequestTrace, AsksForColumnsThatItCannotTell) {
  const std::string odd = "My trace\nb,a,When\n5,6,1\n7,8,3\n";
  EXPECT_THAT(REFUSAL(trace_from(odd)), AllOf(HasSubstr("trace:2"), HasSubstr(R"(found "b", "a" and "When")"),
                                              HasSubstr("--trace-columns TIME,INPUT,OUTPUT")));
  EXPECT_EQ(requests_from(odd, {{"when", "a", "b"}}), "0:6+5 2:8+7");
  EXPECT_THAT(REFUSAL(trace_from(odd, {{"when", "a", "c"}})), HasSubstr(R"(no column is called "c")"));
  EXPECT_THAT(REFUSAL(trace_from(odd, {{"when", "a"}})), HasSubstr("needs three names"));
  EXPECT_THAT(REFUSAL(trace_from(odd, {{"when", "a", "A"}})), HasSubstr(R"("a" is named twice)"));
  EXPECT_THAT(REFUSAL(trace_from("time,isl,prompt_len,osl\n1,2,3,4\n")),
              HasSubstr(R"(the input length could be "isl" or "prompt_len")"));
}

TEST(RequestTrace, FindsTheUnitOfTimes) {
  EXPECT_EQ(gap_between("500", "2000", "time_ms"), 1.5);
  EXPECT_EQ(gap_between("500", "2000", "Arrival (µs)"), 0.0015);
  EXPECT_EQ(gap_between("500", "2000", "time_ms", {.time_unit = Seconds{1}}), 1500);
  EXPECT_EQ(gap_between("500", "2000", "status", {{"status", "isl", "osl"}}), 1500);
  EXPECT_EQ(gap_between("1700000000.25", "1.700000002e9"), 1.75);
  EXPECT_EQ(gap_between("1700000000000", "1700000000250"), 0.25);
  EXPECT_EQ(gap_between("1700000000000000", "1700000000000250"), 0.00025);
  EXPECT_DOUBLE_EQ(gap_between("1700000000000000001", "1700000000000000004"), 3e-9);
  EXPECT_EQ(gap_between("-2", "1700000000000"), 1700000000002);
}

TEST(RequestTrace, SaysWhereAUnitCameFrom) {
  EXPECT_THAT(trace_from("time,isl,osl\n5,1,1\n").assumptions,
              Contains(HasSubstr("seconds, since nothing names their unit")));
  EXPECT_THAT(trace_from("time,isl,osl\n1700000000000,1,1\n").assumptions,
              Contains(HasSubstr("milliseconds, since they have the size")));
  EXPECT_THAT(trace_from(hashed_row(1, "[]", 1'700'000'000)).warnings,
              ElementsAre(HasSubstr("read as milliseconds, but look like Unix times in seconds")));
}

TEST(RequestTrace, ReadsTheSameRequestsHoweverTheyWereSaved) {
  for (const char* text : {
           "time,isl,osl\n0.5,1024,7\n1.75,2000,30\n",
           "\xEF\xBB\xBF\"time\",\"isl\",\"osl\"\r\n\r\n\"0.5\",\"1,024\",7\r\n1.75,\"2,000\",30",
           ",time,isl,osl\n0,0.5,1024.0,7.0\n1,1.750,2000.000,3e1\n",
           "Requests, by time\n;;\ntime;isl;osl\n0,5;1.024;7\n1,750;2.000;30\n;;\n",
           "sep=|\nRequests\ntime|isl|osl\n0,5|1 024|7\n1,75|2'000|30\n",
           "time\tisl\tosl\n1.250\t1024\t7\n2.500\t2000\t30\n",
           "time;isl;osl\n1.250;1,024;7\n2.5;2,000;30\n",
           "// mine\n{\"t\": 0.5, \"isl\": 1024.0, \"osl\": 7}\n\n{\"osl\": 30, \"isl\": 2000, \"t\": 1.750}",
       })
    EXPECT_EQ(requests_from(text), "0:1024+7 1.25:2000+30") << text;
}

TEST(RequestTrace, NeverGuessesADecimalMarkInSilence) {
  EXPECT_THAT(trace_from("time;isl;osl\n1,250;5;5\n").assumptions,
              Contains(HasSubstr(R"("1,250" on line 2)")));
  EXPECT_THAT(REFUSAL(trace_from("time;isl;osl\n1.250;5;5\n")),
              HasSubstr(R"(trace:2: "1.250" could have a fraction or grouped digits)"));
  EXPECT_THAT(REFUSAL(trace_from("time,isl,osl\n\"1,250\",5,5\n\"1300,5\",5,5\n")),
              HasSubstr(R"(trace:3: time: "1300,5" needs a decimal comma, but "1,250" on line 2)"));
}

TEST(RequestTrace, NamesABadRowAndItsColumn) {
  for (const auto& [row, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"2,many,1", R"(isl: "many" is not a number of tokens; write a whole number)"},
           {"2,1,-1", R"(osl: "-1" is not a number of tokens)"},
           {"2,1.5,1", R"(isl: "1.5" is not a number of tokens)"},
           {"2,1", "osl: there is no value"},
           {"2,1,024,1", "4 cells under 3 columns"},
           {"#DIV/0!,1,1", R"(time: "#DIV/0!" is not a time)"},
           {"1e999,1,1", R"(time: "1e999" is not a time)"},
           {"2024-05-10 10:00,1,1", R"(time: "2024-05-10 10:00" is a date, unlike)"},
           {"2,4294967297,1", R"(isl: "4294967297" is over the limit of 1,073,741,824 tokens)"},
           {"2,1073741824,1", "input and output come to 1,073,741,825 tokens, over the limit"},
       })
    EXPECT_THAT(REFUSAL(trace_from("time,isl,osl\n1,1,1\n\n" + row)), HasSubstr("trace:4: " + message));
}

TEST(RequestTrace, NamesABadLineOfJson) {
  for (const auto& [line, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {R"({"t": 1, "isl": 1})", R"("osl" is missing)"},
           {R"({"t": 1, "isl": 1, "isl": 2, "osl": 1})", R"("isl" is repeated)"},
           {R"({"t": null, "isl": 1, "osl": 1})", "t: there is no value"},
           {R"({"t": 1, "isl": 1, "o)", "the JSON is cut off"},
           {R"({"t" 1})", "not valid JSON at byte 6 of the line"},
           {"done", R"("done" is not a JSON object)"},
           {R"({"a": )" + std::string(256, '['), "nesting is over the limit of 256 levels"},
       })
    EXPECT_THAT(REFUSAL(trace_from(R"({"t": 0, "isl": 1, "osl": 1})"
                                   "\n" +
                                   line)),
                HasSubstr("trace:2: " + message));
  EXPECT_THAT(REFUSAL(trace_from(R"([{"t": 0}])")), HasSubstr("one JSON list"));
}

TEST(RequestTrace, NeedsARequest) {
  EXPECT_THAT(REFUSAL(trace_from("")), HasSubstr("trace is empty"));
  EXPECT_THAT(REFUSAL(trace_from("time,isl,osl\n")), HasSubstr("trace has no requests"));
  EXPECT_THAT(REFUSAL(trace_from("time,isl,osl\n1,5,0\n")), HasSubstr("only failed requests: 1 row"));
}

}  // namespace
}  // namespace tierline::test
