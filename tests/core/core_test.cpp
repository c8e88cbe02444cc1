#include "support/support.hpp"
#include "tierline/core/display.hpp"
#include "tierline/core/format.hpp"
#include "tierline/core/names.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"

namespace tierline::test {
namespace {

template <class A, class B>
concept Addable = requires(A a, B b) { a + b; };
static_assert(Addable<Seconds, Seconds> && !Addable<Seconds, Flops> && !Addable<Bytes, Traffic> &&
              !Addable<Traffic, double>);

TEST(Units, StoredSizesRefuseToOverflow) {
  EXPECT_EQ((Bytes{max_count - 1} + Bytes{1}).value, max_count);
  EXPECT_THAT(REFUSAL(Bytes{max_count} + Bytes{1}), HasSubstr("overflow"));
  EXPECT_THAT(REFUSAL(Bytes{Count{1} << 32} * (Count{1} << 31)), HasSubstr("overflow"));
  EXPECT_THAT(REFUSAL(exact_count(1e16)), HasSubstr("overflow"));
}

TEST(Formats, CountScalesAndPadding) {
  // Packed weights 4096 x 512 x 4 B, scales 32 x 4096 x 2 B, zero points 32 x 512 x 4 B.
  EXPECT_EQ(stored_size(formats::int4, 4096, 4096).value, 8'716'288);
  EXPECT_EQ(stored_size(formats::int4, 2, 129).value, 266);  // two groups a row
  EXPECT_EQ(stored_size(formats::mxfp4, 10, 64).value, 340);
  EXPECT_EQ(stored_size(formats::nvfp4, 10, 64).value, 364);
  EXPECT_EQ(stored_size(formats::scaled_int8, 10, 64).value, 660);
  EXPECT_EQ(stored_size(formats::scaled_fp8, 10, 64).value, 644);
}

TEST(Parse, Counts) {
  const auto count = [](const char* text) { return parse_count(text, 1, 1 << 30); };
  EXPECT_EQ(count("32k"), 32'768);
  EXPECT_EQ(count("1.5K"), 1536);
  EXPECT_EQ(count("1m"), 1'048'576);
  EXPECT_EQ(count("4,096"), 4096);
  EXPECT_EQ(count("1_000"), 1000);
  EXPECT_EQ(count("010"), 10);
  for (const char* text : {"1.5", "1.1k", "1,5", "1.000", "", "k", "1e3", "0x10", "12 34", "1.2.3"}) {
    EXPECT_THAT(REFUSAL(count(text)), HasSubstr("is not a whole number")) << text;
  }
  EXPECT_THAT(REFUSAL(count("0")), HasSubstr("use 1 or more"));
  EXPECT_THAT(REFUSAL(count("-4")), HasSubstr("-4 is too small"));
  EXPECT_THAT(REFUSAL(count("2048m")), HasSubstr("limit of 1,073,741,824"));
  EXPECT_THAT(REFUSAL(count("99999999999999999999999")), HasSubstr("overflow"));
}

TEST(Parse, SizesRatesTimesAndShares) {
  EXPECT_EQ(parse_size("24GiB").value, 25'769'803'776);
  EXPECT_EQ(parse_size("24 GB").value, 24'000'000'000);
  EXPECT_EQ(parse_size("81,559 MiB").value, 85'520'809'984);
  EXPECT_EQ(parse_byte_rate("3.35TB/s").value, 3.35e12);
  EXPECT_EQ(parse_byte_rate("400 Gb/s").value, 50e9);
  EXPECT_EQ(parse_byte_rate("400Gbps").value, 50e9);
  EXPECT_EQ(parse_flop_rate("989.4 TFLOP/s").value, 989.4e12);
  EXPECT_EQ(parse_flop_rate("2 POPS").value, 2e15);
  EXPECT_EQ(parse_picoseconds("1.5 ms"), 1'500'000'000);
  EXPECT_EQ(parse_share("0.1"), 0.1);
  EXPECT_EQ(parse_share("12.5%"), 0.125);

  EXPECT_THAT(REFUSAL(parse_byte_rate("400gb/s")), HasSubstr("bits or bytes"));
  EXPECT_THAT(REFUSAL(parse_byte_rate("3350")), HasSubstr("3.35TB/s"));
  EXPECT_THAT(REFUSAL(parse_byte_rate("3,35TB/s")), HasSubstr("is not a rate"));
  EXPECT_THAT(REFUSAL(parse_flop_rate("989")), HasSubstr("TFLOP/s"));
  EXPECT_THAT(REFUSAL(parse_size("24G")), HasSubstr("24GiB or 24GB"));
  EXPECT_THAT(REFUSAL(parse_share("20")), HasSubstr("0.1 or 10%"));
}

TEST(Display, KeepsThreeDigitsAndSaysWhichKilo) {
  EXPECT_EQ(display(Bytes{85'520'809'984}), "79.6 GiB");
  EXPECT_EQ(display(Traffic{85'520'809'984}), "85.5 GB");
  EXPECT_EQ(display(Traffic{999'600}), "1.00 MB");
  EXPECT_EQ(display(Bytes{512}), "512 B");
  EXPECT_EQ(display(Seconds{0.009996}), "10.0 ms");
  EXPECT_EQ(display(Seconds{4321}), "4,321 s");
  EXPECT_EQ(display(Count{-1'234'567}), "-1,234,567");
  EXPECT_EQ(display(Intensity{1.0 / 6}), "0.167");
  EXPECT_EQ(display(Share{0.0001}), "<0.1%");
  EXPECT_EQ(display(Share{0.996}), "99.6%");
}

TEST(Names, IgnoreCaseAndSeparatorsButKeepNumbersApart) {
  const auto names = make_names("h100-sxm", "h100-pcie", "h200", "qwen3-1.7b");
  EXPECT_EQ(find_name("H100_SXM", names), 0U);
  EXPECT_EQ(find_name("h100pcie", names), 1U);
  EXPECT_EQ(find_name("Qwen3 1_7B", names), 3U);
  EXPECT_EQ(find_name("qwen3-17b", names), std::nullopt);
  EXPECT_EQ(suggest("h100-sxn", names), "did you mean h100-sxm?");
  EXPECT_EQ(suggest("H100", names), "did you mean h100-sxm or h100-pcie?");
  EXPECT_EQ(suggest("toaster", names), std::nullopt);
}

TEST(Text, PrintableDisarmsControlsAndKeepsLetters) {
  EXPECT_EQ(printable("modèle 模型 😀"), "modèle 模型 😀");
  EXPECT_EQ(printable("\xC0\xAF \xED\xA0\x80 \xE6\xA8"), "?? ??? ??");  // overlong, a surrogate, cut short
  EXPECT_EQ(printable("a\x1B[2Jb\n\xC2\x9B\xFF"), "a?[2Jb???");
  const std::string reverses_text{'\xE2', '\x80', '\xAE'};
  EXPECT_EQ(printable("a" + reverses_text + "b \u2026"), "a?b \u2026");
}

}  // namespace
}  // namespace tierline::test
