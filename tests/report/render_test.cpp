#include "tierline/report/render.hpp"

#include "support/support.hpp"

namespace tierline::test {
namespace {

Table list_of_parts(const std::string& name) {
  return {.path = "parts",
          .title = "Parts",
          .columns = {{"name", "part"},
                      {"bytes", "traffic"},
                      {"", "bar", Audience::people},
                      {"time_s", "", Audience::programs}},
          .rows = {{"", {name, Traffic{2.5e9}, Bar{0.5}, Seconds{0.25}}},
                   {"", {Label{"memory", "HBM3"}, Unknown{}, Bar{}, Blank{}}}}};
}

Report sample() {
  const Table tiers{.path = "step",
                    .nesting = Nesting::by_column,
                    .columns = {{"bytes", ""}},
                    .rows = {{"l2", {Bytes{7}}}},
                    .audience = Audience::programs};
  return {.command = "demo",
          .sections = {Prose{"verdict", "", Prose::Style::verdict, {"Yes.", "Because."}}, list_of_parts("é"),
                       tiers},
          .warnings = {"Careful."}};
}

TEST(Render, Text) {
  EXPECT_EQ(render_text(sample()),
            "Yes.\n  Because.\n\n"
            "Parts\n"
            "  part  traffic  bar\n"
            "  é     2.50 GB  #####\n"
            "  HBM3        -\n");
  EXPECT_THAT(render_text(sample(), true), testing::StartsWith("\x1B[1mYes.\x1B[0m\n"));
}

TEST(Render, Markdown) {
  EXPECT_EQ(render_markdown(sample()),
            "**Yes.**\n\n- Because.\n\n"
            "## Parts\n\n| part | traffic | bar |\n| --- | ---: | --- |\n| é | 2.50 GB | ##### |\n| HBM3 | - "
            "|  |\n\n"
            "## Warnings\n\n- Careful.\n");
}

TEST(Render, Json) {
  std::string json = render_json(sample());
  std::erase_if(json, [](char letter) { return letter == ' ' || letter == '\n'; });
  EXPECT_EQ(json, R"({"schema_version":1,"command":"demo","verdict":"Yes.",)"
                  R"("parts":[{"name":"é","bytes":2500000000,"time_s":0.25},{"name":"memory","bytes":null}],)"
                  R"("step":{"bytes":{"l2":7}},"warnings":["Careful."]})");
}

TEST(Render, Csv) {
  EXPECT_EQ(render_csv(sample()),
            "field,value,unit\nschema_version,1,\ncommand,demo,\nverdict,Yes.,\nparts.0.name,é,\nparts.0."
            "bytes,2500000000,B\n"
            "parts.0.time_s,0.25,s\nparts.1.name,memory,\nparts.1.bytes,,\nstep.bytes.l2,7,B\nwarnings.0,"
            "Careful.,\n");
  EXPECT_EQ(render_csv({.sections = {list_of_parts("a")}}),
            "name,bytes,time_s\na,2500000000,0.25\nmemory,,\n");
}

TEST(Render, UsersTextStaysText) {
  const Report report{.sections = {list_of_parts("=cmd|<b>\"x\",\x1B[2J\n")}};
  EXPECT_THAT(render_text(report), HasSubstr("=cmd|<b>\"x\",?[2J?"));
  EXPECT_THAT(render_markdown(report), HasSubstr("=cmd\\|\\<b\\>\"x\",?\\[2J?"));
  EXPECT_THAT(render_csv(report), HasSubstr("\n\"'=cmd|<b>\"\"x\"\",?[2J?\","));
  EXPECT_THAT(render_json(report), HasSubstr(R"("=cmd|<b>\"x\",\u001b[2J\n")"));
}

TEST(Render, APlotHasLogarithmicAxesAndIsForPeopleOnly) {
  const Plot plot{
      "Rates",
      {{"a\x1B",
        {{Bytes{1024}, ByteRate{16e9}}, {Bytes{4096}, ByteRate{4e9}}, {Bytes{16384}, ByteRate{1e9}}}}}};
  const Report report{.command = "probe", .sections = {plot}};
  EXPECT_THAT(render_text(report),
              AllOf(HasSubstr("16.0 GB/s |*.."), HasSubstr("4.00 GB/s |" + std::string(33, ' ') + "...*.."),
                    HasSubstr("..*\n              ++---"), HasSubstr("1.00 KiB          2.00 KiB"),
                    HasSubstr("* a?")));
  EXPECT_THAT(render_markdown(report), testing::StartsWith("## Rates\n\n      16.0 GB/s |*"));
  EXPECT_THAT(render_json(report), Not(HasSubstr("Rates")));
}

}  // namespace
}  // namespace tierline::test
