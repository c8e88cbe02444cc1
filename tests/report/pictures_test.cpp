#include "support/support.hpp"
#include "tierline/report/render.hpp"
#include "tierline/report/svg.hpp"
#include "tierline/train/played_schedule.hpp"

namespace tierline::test {
namespace {

using testing::Pair;

TEST(Pictures, ScalesPutRoundTicksWhereTheyBelong) {
  svg::Scale linear({"", Bytes{}}, 1, 4.0 * (1 << 30));
  linear.spread_over(0, 400);
  EXPECT_DOUBLE_EQ(linear(1 << 29), linear(1 << 30) / 2);
  EXPECT_THAT(linear.ticks(80), testing::Contains(Pair(linear(1 << 30), "1 GiB")));
  svg::Scale logarithmic({"", Seconds{}, true}, 1e-6, 1);
  logarithmic.spread_over(0, 600);
  EXPECT_NEAR(logarithmic(1e-3) - logarithmic(1e-4), logarithmic(1) - logarithmic(0.1), 1e-9);
  EXPECT_THAT(logarithmic.ticks(60),
              testing::Contains(Pair(testing::DoubleNear(logarithmic(1e-3), 1e-9), "1 ms")));
}

TEST(Pictures, AnyValuesGiveFinitePositions) {
  Random random(12);
  const std::array values{0.0, -1.0, 1e-300, 1e-9, 1.0, 1.0, 3e18, 1e300, std::nan(""), HUGE_VAL};
  const auto any = [&] { return values[random.between(0, values.size() - 1)]; };
  for (int trial = 0; trial < 300; ++trial) {
    CurveChart curves{{"", Bytes{}, random.coin()}, {"", Seconds{}, random.coin()}, {{"a"}}};
    for (Count i = random.between(0, 3); i > 0; --i) curves.series[0].points.push_back({any(), any(), "b"});
    const std::string picture = svg_element({.picture = curves}, 400, "");
    EXPECT_THAT(picture, AllOf(testing::Not(HasSubstr("nan")), testing::Not(HasSubstr("inf"))));
  }
}

TEST(Pictures, NamesStayTextAndAreCutBetweenLetters) {
  const std::string name = "</svg><script>&\"";
  const Report report{
      .sections = {Prose{"", name, Prose::Style::verdict, {name}}},
      .warnings = {name},
      .charts = {{"bars", name, BarChart{{name}, {name}, {{name, {{0, 1, 0, name}}, name}}}, name}}};
  for (const std::string& text : {html_body(report), svg_files(report).at("bars")})
    EXPECT_THAT(
        text, AllOf(HasSubstr("&lt;/svg&gt;&lt;script&gt;&amp;&quot;"), testing::Not(HasSubstr("<script"))));
  for (int width = 0; width < 120; ++width) {
    std::string rest = svg::fitted("éééééééééééééééééééééééééééééééééééééééé", width);
    for (std::size_t at = rest.find("é"); at != std::string::npos; at = rest.find("é")) rest.erase(at, 2);
    EXPECT_EQ(rest, "…");
  }
}

TEST(Pictures, APlayedPipelineEndsAfterItsTextbookBubble) {
  using enum TrainingPhase;
  for (const Count chunks : {1, 2}) {
    // Eight micro-batches over four stages, each 1 s forwards and 2 s backwards.
    Assessment run{.micro_batches = 8, .stages = std::vector(4, StageSummary{.busy = Seconds{24}})};
    run.trial.layout.pipeline = 4;
    run.trial.layout.virtual_stages = chunks;
    run.phases[forward].estimate.time = Seconds{8};
    run.phases[backward].estimate.time = Seconds{16};
    const auto played = play_schedule(run);
    EXPECT_EQ(played[3].size(), (16 * chunks) + 1);
    EXPECT_DOUBLE_EQ(played[0].back().start.value, 24 + (3 * 3.0 / static_cast<double>(chunks)));
  }
}

}  // namespace
}  // namespace tierline::test
