#include <filesystem>

#include "support/profiles.hpp"

namespace tierline::test {
namespace {

double microseconds_at(const Json& answer, const std::string& path) { return number_at(answer, path) * 1e6; }
double stake_in(const Json& answer, const std::string& kind) {
  return microseconds_at(finding_of(answer, kind), "/time_at_stake_s");
}

std::string bf16_inputs(const std::string& sizes, const std::string& strides) {
  return fmt::format(R"("Input Dims":{},"Input Strides":{},"Input type":["c10::BFloat16","c10::BFloat16"])",
                     sizes, strides);
}

TEST(Trace, BusyTimeIsAUnionOfIntervals) {
  const Json two_streams = inspected(TraceText()
                                         .kernel("a", 0, 100, 1)
                                         .kernel("a", 200, 50, 1)
                                         .kernel("b", 50, 100, 2)
                                         .event("gpu_user_annotation", "step", 0, 250)
                                         .text());
  EXPECT_DOUBLE_EQ(microseconds_at(two_streams, "/summary/kernel_time_s"), 250);
  EXPECT_DOUBLE_EQ(microseconds_at(two_streams, "/summary/busy_s"), 200);
  EXPECT_NEAR(microseconds_at(two_streams, "/summary/idle_s"), 50, 1e-9);
  EXPECT_THAT(two_streams["warnings"], testing::IsEmpty());
  EXPECT_THAT(inspected(TraceText().kernel("a", 0, 100).kernel("b", 50, 100).text())["warnings"].dump(),
              HasSubstr("overlap for 50.0 us"));

  Random random(44);
  for (int trial = 0; trial < 20; ++trial) {
    TraceText trace;
    std::vector<bool> is_busy(300);
    for (Count kernel = random.between(1, 12); kernel > 0; --kernel) {
      const Count start = random.between(0, 250);
      const Count length = random.between(1, 40);
      trace.kernel(random.coin() ? "ncclKernel" : "f", static_cast<double>(start),
                   static_cast<double>(length), static_cast<int>(kernel));
      std::fill_n(is_busy.begin() + start, length, true);
    }
    const Json answer = inspected(trace.text());
    EXPECT_NEAR(microseconds_at(answer, "/summary/busy_s"),
                static_cast<double>(std::ranges::count(is_busy, true)), 1e-6);
    double shares = 0;
    for (const Json& part : answer["time"]) shares += part["share"].get<double>();
    EXPECT_NEAR(shares, 1, 1e-9);
  }
}

TEST(Trace, TimestampsKeepTheirNanoseconds) {
  for (const char* quote : {"", "\""}) {
    const Json answer = inspected(fmt::format(
        R"([{{"ph":"X","cat":"Kernel","name":"a","tid":"stream 7","ts":{0}1708722576381804.123{0},"dur":0}},
            {{"ph":"X","cat":"Kernel","name":"a","tid":"stream 7","ts":{0}1708722576381804.223{0},"dur":1e-3}}])",
        quote));
    EXPECT_NEAR(number_at(answer, "/summary/idle_s"), 100e-9, 1e-18);
  }
}

TEST(Trace, TellsWhyTheDeviceWaits) {
  const Json answer = inspected(TraceText()
                                    .launched("f", 1, 10, 100)
                                    .launched("f", 5, 130, 100)
                                    .launched("f", 260, 270, 100)
                                    .event("cpu_op", "aten::item", 300, 75)
                                    .event("cuda_runtime", "cudaStreamSynchronize", 301, 71)
                                    .launched("f", 440, 450, 100)
                                    .event("cpu_op", "DataLoader", 560, 900)
                                    .launched("f", 1500, 1550, 100)
                                    .text());
  EXPECT_THAT(kinds_found(answer), ElementsAre("host-bound", "synchronization", "launch-gaps"));
  EXPECT_NEAR(stake_in(answer, "host-bound"), 1000, 1e-6);
  EXPECT_NEAR(stake_in(answer, "synchronization"), 80, 1e-6);
  EXPECT_NEAR(stake_in(answer, "launch-gaps"), 20 + 40, 1e-6);
  EXPECT_THAT(answer["findings"].dump(), AllOf(HasSubstr("DataLoader"), HasSubstr("aten::item")));
  EXPECT_EQ(answer["limit"], "latency");
}

TEST(Trace, OnlyTransfersThatNothingHidesAreAtStake) {
  const Json answer =
      inspected(TraceText()
                    .kernel("gemm", 0, 100)
                    .kernel("ncclDevKernel_AllReduce", 60, 100, 8)
                    .event("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 140, 50, R"("bytes":1000000)", 9)
                    .event("gpu_memcpy", "Memcpy DtoD (Device -> Device)", 190, 10, "", 9)
                    .text());
  EXPECT_NEAR(stake_in(answer, "exposed-collectives"), 60, 1e-6);
  EXPECT_NEAR(stake_in(answer, "host-transfers"), 30, 1e-6);
  EXPECT_THAT(finding_of(answer, "host-transfers")["evidence"].get<std::string>(), HasSubstr("20.0 GB/s"));
  // A device that is always busy is not thereby limited by anything in particular.
  EXPECT_EQ(inspected(TraceText().kernel("gemm", 0, 100).text())["limit"], "unknown");
}

TEST(Trace, PricesOperatorsAndFindsChainsAndLayoutCopies) {
  const std::string square = "[[4096,4096],[4096,4096]]";
  const std::string alike = bf16_inputs(square, "[[4096,1],[4096,1]]");
  const std::string turned = bf16_inputs(square, "[[4096,1],[1,4096]]");
  const Json answer = inspected(TraceText()
                                    .launched("gemm", 10, 100, 200, "aten::mm", turned)
                                    .launched("elementwise_kernel<Add>", 20, 300, 40, "aten::add", alike)
                                    .launched("elementwise_kernel<Mul>", 30, 340, 160, "aten::mul", turned)
                                    .launched("gemm", 40, 500, 200, "aten::mm", turned)
                                    .launched("elementwise_kernel<Copy>", 50, 700, 90, "aten::copy_", turned)
                                    .launched("elementwise_kernel<Copy>", 60, 790, 25, "aten::copy_", alike)
                                    .text(),
                                "--device h100-sxm");
  const Json& product = answer["operators"][0];
  EXPECT_EQ(product["calls"], 2);
  EXPECT_EQ(product["flops"], 2.0 * 4096 * 4096 * 4096);
  EXPECT_DOUBLE_EQ(product["floor_s"].get<double>(), 2.0 * 4096 * 4096 * 4096 / 989.4e12);
  EXPECT_EQ(answer["operators"][1]["bytes"], 3 * 2 * 4096 * 4096);
  EXPECT_THAT(kinds_found(answer), ElementsAre("uncoalesced-access", "layout-copies", "unfused-chains"));
  EXPECT_NEAR(stake_in(answer, "layout-copies"), 90, 1e-6);
  EXPECT_NEAR(stake_in(answer, "unfused-chains"), 40, 1e-6);
  EXPECT_EQ(answer["limit"], "compute");

  // Heads and tokens may change places: each row stays whole.
  const std::string permuted = bf16_inputs("[[8,512,128],[8,512,128]]", "[[128,1024,1],[65536,128,1]]");
  EXPECT_THAT(kinds_found(inspected(
                  TraceText().launched("elementwise_kernel", 1, 5, 9, "aten::add", permuted).text())),
              ElementsAre());
}

TEST(Trace, OnACpuTheOperatorsThatWorkStandForKernels) {
  const Json answer = inspected(TraceText()
                                    .event("cpu_op", "aten::linear", 0, 110)
                                    .event("cpu_op", "aten::t", 1, 4)
                                    .event("cpu_op", "aten::addmm", 10, 100)
                                    .event("cpu_op", "aten::copy_", 12, 5)
                                    .event("cpu_op", "aten::contiguous", 110, 50)
                                    .event("cpu_op", "aten::clone", 110, 50)
                                    .event("cpu_op", "aten::copy_", 110, 50)
                                    .text());
  EXPECT_EQ(answer["summary"]["on_cpu"], true);
  EXPECT_EQ(answer["summary"]["kernel_launches"], 2);
  EXPECT_NEAR(stake_in(answer, "layout-copies"), 50, 1e-6);
}

TEST(Trace, AFolderOfRanksShowsItsStragglerAndNoHost) {
  const Scratch scratch;
  std::filesystem::create_directory("run");
  for (const int rank : {0, 1, 2}) {
    const double work = rank == 1 ? 300 : 100;
    write_file(
        fmt::format("run/lovelace_{}.pt.trace.json", 9 - rank),
        TraceText()
            .kernel("gemm", 0, work)
            .kernel("ncclKernel_AllReduce", work, 320 - work)
            .text(fmt::format(
                R"("host_name":"lovelace","env":{{"TOKEN":["secret"]}},"distributedInfo":{{"rank":{}}},)",
                rank)));
  }
  const Json answer = ask_json("inspect run");
  EXPECT_EQ(answer["summary"]["kernel_launches"], 6);
  EXPECT_EQ(answer["findings"][0]["summary"], "The others wait for rank 1");
  EXPECT_NEAR(stake_in(answer, "straggler"), 200, 1e-6);
  EXPECT_NEAR(stake_in(answer, "exposed-collectives"), 20, 1e-6);
  for (const std::string format : {"text", "json", "csv", "markdown"})
    EXPECT_THAT(ask("inspect run --format " + format).out,
                AllOf(Not(HasSubstr("lovelace")), Not(HasSubstr("secret"))));
}

TEST(Trace, CutOffAnywhereItGivesWhatItHolds) {
  const std::string whole =
      TraceText().kernel("a", 0, 1.5).kernel("b\\u00e9", 10, 2).kernel("c", 20, 4).text();
  const std::size_t first_end = whole.find("}},") + 2;
  for (std::size_t size = first_end; size < whole.size(); ++size) {
    const std::string part = whole.substr(0, size);
    const Json answer = inspected(part);
    int events = 0;
    for (std::size_t at = part.find("{}}"); at != std::string::npos; at = part.find("{}}", at + 1)) ++events;
    ASSERT_EQ(answer["summary"]["kernel_launches"], events) << part;
    ASSERT_THAT(answer["warnings"].dump(), HasSubstr("cut off")) << part;
  }
  EXPECT_THAT(inspect_error(whole.substr(0, first_end - 1)),
              AllOf(HasSubstr("cut off"), HasSubstr("no kernels")));
  EXPECT_THAT(inspect_error(replaced(whole, "Events\":", "Events\"")), HasSubstr("not valid JSON"));
  EXPECT_THAT(inspect_error("{\"traceEvents\":" + std::string(300, '[')), HasSubstr("256 levels"));
}

// Values lie across the pieces in which the file is read.
TEST(Trace, ALongOneIsReadWholeOnOneLineOrCompressedAndCut) {
  const Scratch scratch;
  TraceText trace;
  for (int i = 0; i < 6000; ++i) trace.kernel(i == 3000 ? std::string(600'000, 'k') : "k", 10 * i, 2);
  std::string text = trace.text();
  std::erase(text, '\n');
  write_file("trace.json", text);
  EXPECT_EQ(ask_json("inspect trace.json")["summary"]["kernel_launches"], 6000);
  ASSERT_EQ(std::system("gzip trace.json"), 0);
  std::filesystem::resize_file("trace.json.gz", std::filesystem::file_size("trace.json.gz") * 3 / 4);
  const Json answer = ask_json("inspect trace.json.gz");
  EXPECT_THAT(number_at(answer, "/summary/kernel_launches"), AllOf(testing::Gt(3000), testing::Lt(6000)));
  EXPECT_THAT(answer["warnings"].dump(), HasSubstr("cut off"));
}

TEST(Trace, ACompiledKernelIsNotWhatItsNameLists) {
  for (const char* name :
       {"triton_poi_fused_add_transpose_3", "triton_red_fused_all_reduce_mean_0", "cast_and_transpose"})
    EXPECT_THAT(kinds_found(inspected(TraceText().kernel(name, 0, 100).text())), ElementsAre()) << name;
}

TEST(Trace, AProductIsHeldToTheRoofOfItsArithmeticAndNeverBeatsIt) {
  const auto run = [](const char* kernel, double length) {
    return inspected(TraceText()
                         .launched(kernel, 10, 20, length, "aten::mm",
                                   R"("Input Dims":[[8192,8192],[8192,8192]],"Input type":["float","float"])")
                         .text(),
                     "--device h100-sxm");
  };
  EXPECT_EQ(run("sm80_gemm_ffma", 21'500)["limit"], "compute");
  EXPECT_THAT(kinds_found(run("sm80_gemm_ffma", 21'500)), ElementsAre("idle-tensor-cores"));
  EXPECT_THAT(kinds_found(run("sm90_gemm_tf32", 21'500)), ElementsAre("slow-operator"));
  EXPECT_THAT(run("sm90_gemm_tf32", 100)["warnings"].dump(), HasSubstr("under its floor"));
  EXPECT_EQ(run("sm90_gemm_tf32", 100)["limit"], "unknown");
}

TEST(Trace, AnEventThatIsNoJsonIsLeftOutWithAWarning) {
  const Json answer = inspected(TraceText()
                                    .kernel("a", 0, 1)
                                    .event("python_function", R"(C:\Users\ada\run.py)", 0, 1)
                                    .event("cpu_op", "x", 0, 1, R"("Group": ,"n":{})")
                                    .kernel("b", 1, 1)
                                    .text());
  EXPECT_EQ(answer["summary"]["kernel_launches"], 2);
  EXPECT_THAT(answer["warnings"].dump(), HasSubstr("no valid JSON: 2 events"));
}

}  // namespace
}  // namespace tierline::test
