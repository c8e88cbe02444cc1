#include "support/gguf_file.hpp"
#include "support/model_traces.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline::test {
namespace {

Reply reconciling(const std::string& file, const std::string& flags) {
  const Scratch scratch;
  write_file("model.json", traced_config);
  write_file("run", file);
  return ask("reconcile " + flags + " run --format json");
}

Json reconciled(const std::string& file, const std::string& flags = "model.json --device h100-sxm") {
  const Reply reply = reconciling(file, flags);
  if (reply.code > 1) throw std::runtime_error(reply.err);
  return Json::parse(reply.out);
}

std::map<std::string, Count> launches_by_operators(const Json& comparison) {
  std::map<std::string, Count> launches;
  for (const Json& row : comparison.at("operators")) launches[row.at("operators")] = row.at("launches");
  return launches;
}

void expect_gap_adds_up(const Json& comparison) {
  double sum = 0;
  for (const Json& part : comparison.at("gap")) sum += part.get<double>();
  EXPECT_EQ(comparison.at("gap").size(), 6);
  EXPECT_NEAR(sum, number_at(comparison, "/measured_s") - number_at(comparison, "/floor_s"), 1e-9);
}

TEST(Reconcile, TakesTheWorkloadFromShapesAndSplitsTheGap) {
  const Json answer =
      reconciled(ModelTrace().step(4, 512, 0).pause(500).step(4, 1, 512).pause(500).step(4, 1, 513).text());
  const Json& prefill = answer["comparisons"][0];
  const Json& decode = answer["comparisons"][1];
  EXPECT_EQ(prefill["workload"], "batch 4, 512 in");
  EXPECT_EQ(decode["workload"], "batch 4, 512 in, 3 out");
  EXPECT_EQ(answer["mapped_share"], 1);
  // A step has 3 x 12 + 2 kernels, with 37 gaps between them. One of decode also has the pause before it.
  EXPECT_NEAR(number_at(prefill, "/device_s"), 3800e-6, 1e-12);
  EXPECT_NEAR(number_at(prefill, "/wall_s"), 3874e-6, 1e-12);
  EXPECT_NEAR(number_at(decode, "/wall_s"), 4376e-6, 1e-12);
  EXPECT_NEAR(number_at(decode, "/gap/launch_gaps_s"), 74e-6, 1e-12);
  EXPECT_NEAR(number_at(decode, "/gap/host_work_s"), 502e-6, 1e-12);
  EXPECT_EQ(decode["launches"]["measured"], 38);
  for (const Json& each : answer["comparisons"]) expect_gap_adds_up(each);
  const Scratch scratch;
  write_file("model.json", traced_config);
  const Json explained =
      ask_json("explain model.json --device h100-sxm --batch 4 --input 512 --output 3 --engine transformers");
  EXPECT_DOUBLE_EQ(number_at(prefill, "/floor_s"), number_at(explained, "/prefill/floor_s"));
  EXPECT_DOUBLE_EQ(number_at(decode, "/floor_s"), number_at(explained, "/decode/floor_s"));
}

TEST(Reconcile, NameAndOrderGiveTheMapThatShapesDoWhereverTheTraceStarts) {
  Random random(11);
  for (int trial = 0; trial < 12; ++trial) {
    TraceStyle style{.joins = random.coin(), .has_ends = random.coin()};
    const auto partial = static_cast<int>(random.between(0, 2));
    const auto map_of = [&](bool has_shapes) {
      style.has_shapes = has_shapes;
      ModelTrace trace(style);
      if (partial > 0) trace.step(2, 1, 100, partial);
      const Json answer =
          reconciled(trace.step(2, 1, 100).step(2, 1, 101).text(),
                     "model.json --device h100-sxm --batch 2 --input 100 --output 3 --phase decode");
      EXPECT_EQ(answer["comparisons"][0]["repeats"], 2);
      EXPECT_EQ(mentions(answer["assumptions"].dump(), "no output head"), !style.has_ends);
      return launches_by_operators(answer["comparisons"][0]);
    };
    auto by_order = map_of(false);
    EXPECT_EQ(by_order, map_of(true));
    EXPECT_EQ(by_order[style.joins ? "q_proj + k_proj + v_proj" : "k_proj"], 3);
    EXPECT_EQ(by_order["down_proj"], 3);
    EXPECT_EQ(by_order["lm_head"], style.has_ends ? 1 : 0);
  }
}

TEST(Reconcile, AttentionIsKnownByItsShapesInEveryLayout) {
  const std::string flash = ModelTrace().step(2, 1, 99).text();
  const auto everywhere = [](std::string text, const std::string& from, const std::string& to) {
    EXPECT_THAT(text, HasSubstr(from));
    while (mentions(text, from)) text = replaced(text, from, to);
    return text;
  };
  // The four heads that share their keys are laid out as tokens.
  for (const std::string& trace : {flash, everywhere(flash, "[2,1,8,128]", "[2,4,2,128]"),
                                   ModelTrace({.is_naive = true}).step(2, 1, 99).text()}) {
    const Json answer = reconciled(trace);
    EXPECT_EQ(answer["comparisons"][0]["workload"], "batch 2, 99 in, 2 out");
    EXPECT_EQ(answer["mapped_share"], 1);
  }
}

TEST(Reconcile, AFormatThatTheSizeContradictsIsCorrected) {
  const Json answer = reconciled(
      "|model|size|params|backend|test|t/s|\n|-|-|-|-|-|-|\n|gpt-oss 20B F16|12.83 GiB|20.91 "
      "B|CUDA|tg128|190|\n",
      "gpt-oss-20b --device rtx-4090");
  EXPECT_THAT(answer["warnings"].dump(), HasSubstr("taken for mxfp4_moe"));
}

TEST(Reconcile, AForeignKernelIsReportedAndUnexplained) {
  const Json answer = reconciled(ModelTrace({.extra = "spin"}).step(1, 64, 0).text());
  EXPECT_EQ(answer["unmapped"][0]["kernel"], "spin");
  EXPECT_DOUBLE_EQ(number_at(answer, "/mapped_share"), 38.0 / 41);
  EXPECT_NEAR(number_at(answer, "/comparisons/0/gap/unexplained_s"), 300e-6, 1e-12);
  expect_gap_adds_up(answer["comparisons"][0]);
}

TEST(Reconcile, AGraphsWorkloadComesFromVllmOrElseFromFlags) {
  const TraceStyle graph{.has_shapes = false, .joins = true};
  const std::string stated = ModelTrace(graph)
                                 .annotation("execute_8_context_0(sq0sk0)_generation_8(sq8sk808sqsq8)")
                                 .step(8, 1, 100)
                                 .text();
  EXPECT_EQ(reconciled(stated)["comparisons"][0]["workload"], "batch 8, 100 in, 2 out");
  EXPECT_THAT(reconciling(ModelTrace(graph).step(8, 1, 100).text(), "model.json --device h100-sxm").err,
              HasSubstr("add --batch, --input and --phase"));
}

TEST(Reconcile, CountersGiveBytesAndTooFewRefuteTheLedger) {
  const auto counted = [](const char* bytes) {
    std::string text = "ID,Kernel Name,gpu__time_duration.sum,dram__bytes.sum\n,,ns,byte\n";
    ModelTrace trace;
    for (const std::string& kernel : trace.step(1, 1, 100).kernels())
      text += fmt::format("0,{},10000,{}\n", kernel, bytes);
    return reconciled(text, "model.json --device h100-sxm --batch 1 --input 100 --phase decode");
  };
  const Json answer = counted("5000000");
  EXPECT_EQ(answer["comparisons"][0]["dram_bytes"]["measured"], 38 * 5'000'000);
  EXPECT_TRUE(answer["comparisons"][0]["wall_s"].is_null());
  EXPECT_NE(answer["verdict"], "below_floor");
  EXPECT_EQ(counted("500000")["verdict"], "below_floor");
}

TEST(Reconcile, EachVerdictHasItsPlaceAndOnlyTheLastFails) {
  const std::string flags = "llama-3.1-8b --device rtx-4090";
  const Json predicted =
      ask_json("explain " + flags + " --weights q4_k_m --engine llama.cpp --input 1 --output 129")["decode"];
  const double floor = predicted["floor_s"];
  for (const auto& [time, verdict] :
       {std::pair(predicted["estimate_s"].get<double>(), "consistent"),
        std::pair(predicted["high_s"].get<double>() * 1.01, "slower"), std::pair(floor * 1.01, "faster"),
        std::pair(floor * 0.99, "below_floor")}) {
    const Reply reply = reconciling(bench_table(fmt::format("{:.2f}", 1 / time)), flags);
    const Json answer = Json::parse(reply.out);
    EXPECT_EQ(answer["verdict"], verdict);
    EXPECT_EQ(reply.code, time < floor ? 1 : 0);
    expect_gap_adds_up(answer["comparisons"][0]);
  }
}

TEST(Reconcile, ATensorThatNoOperatorReadsCountsOnce) {
  const Scratch scratch;
  gguf::File file = gguf::dense_file("llama");
  const auto weights = [&] {
    gguf::write_sparse("model.gguf", file);
    write_file("run", "|model|backend|test|t/s|\n|-|-|-|-|\n|llama F16|CUDA|tg128|900|\n");
    return number_at(ask_json("reconcile model.gguf --device rtx-4090 run"),
                     "/comparisons/0/weight_bytes/predicted");
  };
  const double without = weights();
  file.tensors["rope_freqs.weight"] = {{32}};
  EXPECT_EQ(weights() - without, 32 * 4);
}

TEST(Reconcile, AnotherModelOrDeviceIsRefusedWithBothNamed) {
  const std::string trace = ModelTrace().step(1, 64, 0).text(
      R"("deviceProperties": [{"id": 0, "name": "NVIDIA GeForce RTX 3070"}],)");
  const auto error = [](const std::string& file, const std::string& flags) {
    return reconciling(file, flags).err;
  };
  EXPECT_THAT(error(trace, "model.json --device rtx-4090"),
              AllOf(HasSubstr("RTX 3070"), HasSubstr("RTX 4090")));
  EXPECT_THAT(error(replaced(trace, "RTX 3070", "RTX 4090 Laptop GPU"), "model.json --device rtx-4090"),
              HasSubstr("Laptop"));
  EXPECT_THAT(error(trace, "model.json --device rtx-4090 --out model.json"), HasSubstr("would replace"));
  EXPECT_THAT(error(ModelTrace().step(1, 64, 0).text(), "qwen3-8b --device h200"),
              AllOf(HasSubstr("256 x 1024"), HasSubstr("qwen3-8b")));
  EXPECT_THAT(error(ModelTrace().step(1, 64, 0, 6).text(), "model.json --device h200"),
              AllOf(HasSubstr("6 layers"), HasSubstr("3 layers")));
  EXPECT_THAT(error(bench_table("90"), "qwen3-8b --device rtx-4090"),
              AllOf(HasSubstr("llama 8B"), HasSubstr("qwen3-8b")));
  EXPECT_THAT(error(replaced(bench_table("9"), "CUDA", "CPU"), "llama-3.1-8b --device rtx-4090"),
              HasSubstr("made on a CPU"));
  EXPECT_THAT(error(R"({"avg_latency": 1, "model_id": "acme/Tuned-70B"})", "qwen3-8b --device h200"),
              HasSubstr("acme/Tuned-70B"));
}

TEST(Reconcile, AServersRunIsHeldAgainstTheSimulation) {
  const std::string flags = "llama-3.1-8b --device h100-sxm";
  const Json simulated =
      ask_json("simulate " + flags + " --concurrency 8 --requests 40 --input 500 --output 50");
  const Json answer = reconciled(
      R"({"completed": 40, "max_concurrency": 8, "total_input_tokens": 20000, "total_output_tokens": 2000,
                                     "output_throughput": 1, "mean_ttft_ms": 60, "mean_tpot_ms": 80})",
      flags);
  EXPECT_DOUBLE_EQ(number_at(answer, "/comparisons/1/estimate_s"), number_at(simulated, "/tpot_s/mean"));
  EXPECT_EQ(answer["verdict"], "slower");
}

TEST(Reconcile, ItsTimesFeedCalibrateOnceEach) {
  const Scratch scratch;
  write_file("bench.md", bench_table("100"));
  write_file("latency.json", R"({"avg_latency": 2.5})");
  const std::string line = "reconcile llama-3.1-8b --device rtx-4090 --save runs.csv ";
  EXPECT_THAT(ask(line + "latency.json").err, HasSubstr("add --batch, --input and --output"));
  for (const char* rest : {"bench.md", "bench.md", "latency.json --batch 1 --input 100 --output 100"})
    ASSERT_EQ(ask(line + rest).code, 0);
  const Json runs = ask_json("calibrate runs.csv")["runs"];
  ASSERT_EQ(runs.size(), 2);
  EXPECT_THAT((std::array{runs[0]["measured_s"], runs[1]["measured_s"]}),
              testing::UnorderedElementsAre(0.01, 2.5));
  EXPECT_THAT(ask("reconcile llama-3.1-8b --device rtx-4090 bench.md --save bench.md").err,
              HasSubstr("would replace"));
}

TEST(MeasurementPlan, ExpectsWhatExplainSaysAndItsLastCommandsRun) {
  const std::string flags = "llama-3.1-8b --device h100-sxm --engine vllm --batch 8 --input 512 --output 64";
  const Json plan = ask_json("explain " + flags + " --measurement-plan");
  const Json& fixed = plan["measurements"]["fixed-batch"];
  EXPECT_EQ(fixed["expected"][0]["estimate"], ask_json("explain " + flags)["request"]["estimate_s"]);
  EXPECT_THAT(fixed["commands"][0].get<std::string>(),
              AllOf(HasSubstr("vllm bench latency"), HasSubstr("--batch-size 8 --input-len 512")));
  for (const char* id : {"server", "torch-profiler", "nsys", "ncu"})
    EXPECT_TRUE(plan["measurements"].contains(id)) << id;
  EXPECT_EQ(plan["matrix"].size(), 11);
  const Scratch scratch;
  write_file("times.json", Json{{"avg_latency", fixed["expected"][0]["estimate"]}}.dump());
  EXPECT_EQ(ask_json(replaced(fixed["commands"].back(), "tierline ", ""))["verdict"], "consistent");
  for (const char* engine : {"sglang", "tensorrt-llm", "llama.cpp", "transformers", "torch-compile"})
    EXPECT_GE(ask_json(fmt::format("explain qwen3-8b --device h200 --engine {} --measurement-plan",
                                   engine))["matrix"]
                  .size(),
              5)
        << engine;
  EXPECT_THAT(ask("explain " + flags + " --measurement-script").out, HasSubstr("torch.profiler.profile("));
}

}  // namespace
}  // namespace tierline::test
