#include "support/model_traces.hpp"

namespace tierline::test {
namespace {

constexpr const char* bench_scenario = R"(baseline = "baseline.json"
[[deployment]]
name = "desk <&\">"
model = "llama-3.1-8b"
device = "rtx-4090"
files = ["bench.md"]
)";

std::vector<std::string> breaches_of(const std::string& line) {
  const Reply reply = ask("check " + line + " --format json");
  if (reply.code > 1) return {reply.err};
  std::vector<std::string> names;
  const Json answer = Json::parse(reply.out);
  for (const Json& deployment : answer.at("deployments")) {
    for (const Json& check : deployment.at("checks")) {
      if (check.at("passes") == false) names.push_back(check.at("name"));
    }
  }
  EXPECT_EQ(reply.code, names.empty() ? 0 : 1);
  return names;
}

void save_bench_baseline(const std::string& rate, const std::string& flags = "") {
  write_file("gate.toml", bench_scenario);
  write_file("bench.md", bench_table(rate));
  ASSERT_EQ(ask("check gate.toml --save-baseline " + flags).code, 0);
}

TEST(Gate, AllowsItsToleranceOrThreeStandardErrors) {
  const Scratch scratch;
  const auto at = [](const char* rate, const std::string& flags = "") {
    write_file("bench.md", bench_table(rate));
    return breaches_of("gate.toml " + flags);
  };
  save_bench_baseline("100.00 ± 0.10");
  EXPECT_THAT(at("96.00 ± 0.10"), ElementsAre());
  EXPECT_THAT(at("94.00 ± 0.10"), ElementsAre("decode", "bandwidth"));
  EXPECT_THAT(at("94.00 ± 0.10", "--tolerance 10%"), ElementsAre());
  // Five repeats with this deviation have a standard error of 4.8%.
  EXPECT_THAT(at("94.00 ± 10.00"), ElementsAre());
  EXPECT_THAT(at("1000.00"), ElementsAre("below_floor"));
  write_file("bench.md", bench_table("100", "tg64"));
  EXPECT_THAT(ask("check gate.toml").out, HasSubstr("no file measures it now"));
}

TEST(Gate, ABaselineIsBoundToItsRunAndStaleAfterADrift) {
  const Scratch scratch;
  save_bench_baseline("100", "--software driver=1");
  EXPECT_EQ(ask_json("check gate.toml --software driver=1")["deployments"][0]["stale"], false);
  EXPECT_THAT(ask_json("check gate.toml --software driver=2")["deployments"][0]["drifts"],
              ElementsAre("driver is 2, and was 1"));
  write_file("gate.toml", replaced(bench_scenario, "rtx-4090", "rtx-5090"));
  EXPECT_THAT(breaches_of("gate.toml"), ElementsAre("other_device"));
  const std::string saved = read_file("baseline.json");
  write_file("baseline.json", replaced(saved, "rtx-4090", "rtx-5090"));
  EXPECT_THAT(ask("check gate.toml").err, HasSubstr("does not match its digest"));
  const std::string newer = replaced(saved, "\"format_version\": 1", "\"format_version\": 2");
  write_file("baseline.json", newer);
  for (const char* flag : {"", " --save-baseline"})
    EXPECT_THAT(ask(std::string("check gate.toml") + flag).err, HasSubstr("upgrade tierline"));
  EXPECT_EQ(read_file("baseline.json"), newer);
  EXPECT_THAT(ask("check gate.toml --save-baseline --baseline bench.md").err, HasSubstr("no baseline"));
  write_file("gate.toml", std::string("format_version = 2\n") + bench_scenario);
  EXPECT_THAT(ask("check gate.toml").err, HasSubstr("format_version"));
}

TEST(Gate, WritesJunitAndPrometheusWithNamesAsText) {
  const Scratch scratch;
  save_bench_baseline("100");
  write_file("bench.md", bench_table("50"));
  EXPECT_EQ(ask("check gate.toml --junit out.xml --prometheus out.prom --out out.md").code, 1);
  EXPECT_THAT(read_file("out.xml"),
              AllOf(HasSubstr(R"(name="desk &lt;&amp;&quot;&gt;" tests="2" failures="2")"),
                    HasSubstr("<failure message=\"It is 20.0 ms")));
  EXPECT_THAT(read_file("out.prom"),
              HasSubstr("# TYPE tierline_decode_seconds gauge\ntierline_decode_seconds{deployment=\"desk "
                        "<&\\\">\",source=\"llama-bench, batch 1, 1 in, 129 out\"} 0.02\n"));
  EXPECT_THAT(read_file("out.md"), HasSubstr("**Failed: 2 of 2 checks.**"));
  EXPECT_THAT(ask("check gate.toml --junit baseline.json").err, HasSubstr("would replace"));
}

TEST(Gate, AMatrixIsHeldToBudgetsAndNoneGoesUnchecked) {
  const Scratch scratch;
  const std::string head = "[[deployment]]\nname = \"a\"\nmodel = \"llama-3.1-70b\"\ndevice = \"h100-sxm\"\n";
  const auto with = [&](const std::string& rest) {
    write_file("gate.toml", head + rest);
    return breaches_of("gate.toml");
  };
  EXPECT_THAT(with("tp = [1, 4]\nbatch = [1, 2]\nbudget.fits = true"), ElementsAre("fits", "fits"));
  EXPECT_THAT(with("tp = 4\nbudget = { decode = \"1ms\", prefill = \"9s\", spills = 0 }"),
              ElementsAre("decode", "spills"));
  EXPECT_THAT(with(""), ElementsAre(HasSubstr("nothing to check")));
  EXPECT_THAT(with("budget.decod = \"1ms\""), ElementsAre(HasSubstr("decode")));
  EXPECT_THAT(with("files = \"b{batch}.md\""), ElementsAre(HasSubstr("names no key")));
  EXPECT_THAT(with("batch = 3\nfiles = \"b{batch}.md\""), ElementsAre(HasSubstr("b3.md")));
}

TEST(Gate, EachKindOfFileHasItsIndicators) {
  const Scratch scratch;
  write_file("trace.json", TraceText()
                               .kernel("ncclKernel_AllReduce", 0, 30)
                               .event("gpu_memcpy", "Memcpy HtoD", 40, 20)
                               .event("Kernel", "k", 70, 5)
                               .text());
  write_file("smi.csv",
             "index, utilization.gpu [%], clocks_event_reasons.active\n0, 100 %, 0x4\n0, 100 %, 0x0\n");
  write_file("ptxas.txt",
             "ptxas info : Function properties for k\n 8 bytes stack frame, 8 bytes spill stores, 4 bytes "
             "spill loads\n");
  write_file("gate.toml", R"([[deployment]]
name = "kernels"
files = ["trace.json", "smi.csv", "ptxas.txt"]
budget = { collectives = "1ms", host_transfer = "1ms", throttling = "60%", spills = 12 })");
  std::vector<double> values;
  const Json answer = ask_json("check gate.toml");
  for (const Json& check : answer["deployments"][0]["checks"]) values.push_back(check["value"]);
  EXPECT_THAT(values, ElementsAre(30e-6, 20e-6, 0.5, 12));
}

TEST(Gate, NamesAPlantedLayoutAndAPlantedChain) {
  const Scratch scratch;
  const std::string turned =
      R"("Input Dims":[[8,8],[8,8]],"Input Strides":[[8,1],[1,8]],"Input type":["float","float"])";
  const auto run = [](TraceText planted) {
    return planted.launched("gemm", 10, 100, 9000, "aten::mm", R"("Input Dims":[[8,8],[8,8]])").text();
  };
  write_file("before.json", run({}));
  write_file("layout.json", run(TraceText().launched("elementwise_kernel", 2, 50, 9, "aten::copy_", turned)));
  write_file("chain.json", run(TraceText()
                                   .launched("elementwise_kernel<ExpFunctor>", 2, 50, 9, "aten::exp")
                                   .launched("elementwise_kernel<DivFunctor>", 6, 60, 9, "aten::div")));
  EXPECT_THAT(breaches_of("before.json before.json"), ElementsAre());
  EXPECT_THAT(breaches_of("before.json layout.json"), ElementsAre("layout_copies"));
  EXPECT_THAT(breaches_of("before.json chain.json"), ElementsAre("unfused_kernels"));
  EXPECT_THAT(ask_json("check before.json before.json")["deployments"][0]["kernels"], testing::IsEmpty());
  EXPECT_THAT(ask("check before.json chain.json --format json").out, HasSubstr("New: aten::exp, aten::div."));
}

TEST(Gate, RecognizesChangesThatBackfired) {
  const Scratch scratch;
  const auto between = [](const std::string& before, const std::string& after) {
    const std::string header =
        "ID,Kernel "
        "Name,gpu__time_duration.sum,dram__bytes.sum,sm__maximum_warps_per_active_cycle_pct,derived__local_"
        "spilling_requests\n,,us,Mbyte,%,\n";
    write_file("before.csv", header + before);
    write_file("after.csv", header + after);
    return ask("check before.csv after.csv --format json").out;
  };
  const std::string apart = "0,norm,50,100,100,0\n1,scale,50,100,100,0\n";
  EXPECT_THAT(between(apart, "0,fused,120,100,100,900\n"),
              HasSubstr("Fusing saved 100 MB of DRAM traffic, but fused spills"));
  EXPECT_THAT(between(apart, "0,fused,120,100,25,0\n"), HasSubstr("has an occupancy of 25%, not 100%"));
  EXPECT_THAT(between(apart, "0,fused,60,100,25,900\n"), Not(HasSubstr("backfired")));
  EXPECT_THAT(between("0,gemm_bf16,100,9,25,0\n", "0,quantize,40,9,25,0\n1,gemm_fp8,55,9,25,0\n"),
              HasSubstr("Products gained 45.0 us, and converting numbers costs 40.0 us more"));
  EXPECT_THAT(between("0,gemm_bf16,100,9,25,0\n", "0,quantize,5,9,25,0\n1,gemm_fp8,55,9,25,0\n"),
              Not(HasSubstr("backfired")));
  EXPECT_THAT(between("0,k,10,10,50,0\n", "0,k,20,20,50,0\n"),
              HasSubstr("DRAM traffic 20.0 MB, not 10.0 MB"));
}

}  // namespace
}  // namespace tierline::test
