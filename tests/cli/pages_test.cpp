// What a page or a plot says to someone who did not type the command.
#include "support/command_line.hpp"
#include "support/support.hpp"

namespace tierline::test {
namespace {

TEST(Pages, ASweepNamesTheFlagsThatHoldForEveryPoint) {
  const std::string text = ask("sweep qwen3-8b --device h200 --weights fp8 --tp 1,2").out;
  EXPECT_THAT(text.substr(0, text.find('\n')), testing::EndsWith("128 out, --weights fp8: 2 points"));
}

TEST(Pages, OfTooManyCurvesThoseOnTheFrontAreDrawn) {
  const Scratch scratch;
  ask("sweep qwen3-0.6b --device l4,a10,l40s,rtx-3090,rtx-4090,a100-sxm-80,h100-sxm,h200,b200 --batch 1,8 "
      "--plots .");
  EXPECT_THAT(read_file("per-user.svg"), HasSubstr(">b200<"));
}

TEST(Pages, ExpertsOnTheCpuAreNotDrawnFlowingToTheDevice) {
  const std::string line = "explain qwen3-30b-a3b --device rtx-4090 --weights q8_0 --format html";
  EXPECT_THAT(ask(line + " --cpu-moe 14").out, HasSubstr("own work"));
  EXPECT_THAT(ask(line).out, testing::Not(HasSubstr("own work")));
}

TEST(Pages, EachUnitHasItsOwnMeaning) {
  EXPECT_THAT(ask("explain qwen3-8b --device l40s --format html").out, HasSubstr(">GiB</dt><dd>2^30 bytes."));
}

TEST(Pages, AFileIsNotNamedForAFormatThatItLacks) {
  const Scratch scratch;
  EXPECT_THAT(ask("explain qwen3-8b --device l40s --out a.svg").err, HasSubstr("--plots"));
  EXPECT_FALSE(std::filesystem::exists("a.svg"));
}

TEST(Pages, PlotsOfAnEarlierAnswerArePointedOut) {
  const Scratch scratch;
  EXPECT_THAT(ask("explain qwen3-8b --device l40s --plots .").err, testing::Not(HasSubstr("plots")));
  EXPECT_THAT(ask("fit qwen3-8b --device l40s --plots .").err, HasSubstr("such as advice.svg"));
}

TEST(Completion, OffersTheLastItemOfAList) {
  EXPECT_EQ(ask("completion bash --line 'tierline sweep --device h200,l40s'").out, "h200,l40s\n");
}

}  // namespace
}  // namespace tierline::test
