#include <fmt/core.h>

#include "support/command_line.hpp"
#include "support/support.hpp"

namespace tierline::test {
namespace {

const char* const on_my_gpu = " --device rtx-4090 --engine vllm@0.19";
const char* const runs_heading = "model,batch,input,output,metric,value\n";

double decode_estimate(const std::string& flags) {
  return ask_json("explain " + flags + on_my_gpu)["decode"]["estimate_s"].get<double>();
}

/// Runs on a machine whose steps take 1.4 times the built-in estimate, and `extra` seconds more.
std::string runs_with(int count, double extra = 0) {
  std::string text = runs_heading;
  for (int i = 0; i < count; ++i) {
    const char* model =
        std::array{"llama-3.2-1b", "llama-3.1-8b", "qwen3-0.6b", "qwen2.5-7b", "smollm2-135m"}[i % 5];
    const int batch = 1 << (2 * (i / 5));
    const double step = decode_estimate(fmt::format("{} --batch {} --input 512 --output 64", model, batch));
    text += fmt::format("{},{},512,64,decode_tok_s,{}\n", model, batch, batch / ((1.4 * step) + extra));
  }
  return text;
}

TEST(Calibrate, CarriesOverToAModelThatWasNotMeasured) {
  const Scratch scratch;
  write_file("runs.csv", runs_with(15, 3e-3));
  const Json result = ask_json(std::string("calibrate runs.csv --save mine.toml") + on_my_gpu);
  EXPECT_GT(result["errors"]["before"]["median"], 0.3);
  EXPECT_LT(result["errors"]["after"]["median"], 0.03);
  EXPECT_EQ(result["errors"]["after"]["runs"], 15);
  EXPECT_LE(result["factors"].size(), 5);

  const std::string other = "qwen2.5-1.5b --batch 4";
  const Json mine = ask_json("explain --calibration mine.toml " + other + on_my_gpu);
  EXPECT_NEAR(mine["decode"]["estimate_s"].get<double>() / ((1.4 * decode_estimate(other)) + 3e-3), 1, 0.05);
  EXPECT_EQ(mine["inputs"]["calibration"], "mine.toml");
  EXPECT_TRUE(mine["decode"]["doubts"].empty());
  EXPECT_EQ(mine["decode"]["floor_s"], ask_json("explain " + other + on_my_gpu)["decode"]["floor_s"]);
}

TEST(Calibrate, FitsOneConstantToFewRunsAndSaysSo) {
  const Scratch scratch;
  write_file("runs.csv", runs_with(3));
  const Json result = ask_json(std::string("calibrate runs.csv") + on_my_gpu);
  ASSERT_EQ(result["factors"].size(), 1);
  EXPECT_NEAR(result["factors"][0]["factor"].get<double>(), 1.4, 0.01);
  EXPECT_THAT(ask(std::string("calibrate runs.csv") + on_my_gpu).out,
              AllOf(HasSubstr("fits only 1 of"), HasSubstr("Nothing was saved")));

  // A repeat is no test of the first.
  const std::string one = runs_with(1);
  write_file("runs.csv", one + one.substr(one.find('\n') + 1));
  const Json untested = ask_json(std::string("calibrate runs.csv") + on_my_gpu);
  EXPECT_THAT(untested["verdict"].get<std::string>(), HasSubstr("untested"));
  EXPECT_TRUE(untested["errors"]["after"]["median"].is_null());
}

TEST(Calibrate, TurnsEachMetricIntoATime) {
  const Scratch scratch;
  write_file("runs.csv",
             "Model;Batch size;input_tokens;Output;Metric;Value;colour\n"
             "qwen3-8b;4;100;50;e2e_s;2,5;red\nqwen3-8b;4;100;50;output_tok_s;100\nqwen3-8b;4;100;0;prefill_"
             "tok_s;2000\n"
             "qwen3-8b;4;100;;ttft_ms;80\nqwen3-8b;4;0;50;decode_tok_s;160\nqwen3-8b;4;100;50;tpot_ms;30\n");
  const Json result = ask_json(std::string("calibrate runs.csv") + on_my_gpu);
  std::map<std::string, std::string> runs;
  for (const Json& run : result["runs"])
    runs[run["row"]] = fmt::format("{} {}", run["phase"].get<std::string>(), run["measured_s"].get<double>());
  std::vector<std::string> times;
  times.reserve(runs.size());
  for (const auto& each : runs) times.push_back(each.second);
  EXPECT_THAT(times, ElementsAre("request 2.5", "request 2", "prefill 0.2", "prefill 0.08", "decode 0.025",
                                 "decode 0.03"));
  EXPECT_THAT(result["warnings"].dump(), HasSubstr("colour"));
}

TEST(Calibrate, WarnsOfAFileThatDoesNotApplyOrIsStale) {
  const Scratch scratch;
  write_file("runs.csv", runs_with(3));
  ASSERT_EQ(ask(std::string("calibrate runs.csv --save mine.toml") + on_my_gpu).code, 0);
  const std::string question = "explain qwen3-8b --calibration mine.toml";
  EXPECT_THAT(ask(question + on_my_gpu).err, Not(HasSubstr("mine.toml")));
  EXPECT_THAT(
      ask(question + " --device l40s").err,
      HasSubstr("mine.toml changes nothing here. It is for whole models on rtx-4090 under vllm from 0.14."));
  write_file("mine.toml", replaced(read_file("mine.toml"), "base = \"", "base = \"older"));
  EXPECT_THAT(ask(question + on_my_gpu).err, HasSubstr("run `tierline calibrate` on its runs again"));
}

TEST(Calibrate, RefusesBadRunsAndKeepsWhatWasSaved) {
  const Scratch scratch;
  write_file("mine.toml", "kept");
  const auto with = [](const std::string& rows, const std::string& flags = "--save mine.toml") {
    write_file("runs.csv", runs_heading + rows);
    const Reply reply = ask("calibrate runs.csv " + flags + on_my_gpu);
    EXPECT_EQ(reply.code, 2);
    return reply.err;
  };
  EXPECT_THAT(with(""), HasSubstr("runs.csv has no runs"));
  EXPECT_THAT(with("qwen3-8b,1,8,8,e2e_s,-1\n"), HasSubstr("runs.csv:2: value"));
  EXPECT_THAT(with("qwen3-8b,1,8,8,e2e_s,nan\n"), HasSubstr("not a number above zero"));
  EXPECT_THAT(with("qwen3-8b,1,8,8,speed,1\n"), HasSubstr("decode_tok_s"));
  EXPECT_THAT(with("qwen3-8b,1,,8,e2e_s,1\n"), HasSubstr("it has no input"));
  EXPECT_THAT(with("qwen3-8b,1,8,1,tpot_s,1\n"), HasSubstr("its output is one token"));
  EXPECT_THAT(with("qwen3-8b,1,8,8,e2e_s,1\n", "--save ./runs.csv"), HasSubstr("which this command reads"));
  EXPECT_THAT(with("qwen3-8b,1,8,8,tpot_s,19\n"),
              AllOf(HasSubstr("runs.csv:2"), HasSubstr("check its unit")));
  EXPECT_THAT(with("qwen3-8b,1,8,8,tpot_ms,0.019\n"), HasSubstr("under the floor"));
  EXPECT_THAT(with("qwen3-8b,1,8,8,tpot_ms,19\n"), HasSubstr("which is no calibration"));
  EXPECT_THAT(with("qwen3-8b,1,8,8,tpot_ms,19\n", "--save a --out ./a"), HasSubstr("also writes"));
  EXPECT_EQ(read_file("mine.toml"), "kept");
}

TEST(Calibrate, WarnsOfRunsThatLookWrong) {
  const Scratch scratch;
  write_file("runs.csv",
             runs_heading + std::string("qwen3-8b,8,8,8,decode_tok_s,50\nqwen3-32b,1,8,8,tpot_ms,90\n"));
  const Reply reply = ask(std::string("calibrate runs.csv") + on_my_gpu);
  EXPECT_THAT(reply.out, HasSubstr("cast doubt on 2 runs"));
  EXPECT_THAT(reply.err, AllOf(HasSubstr("of the whole batch"), HasSubstr("runs.csv:3: it would not fit")));
}

TEST(Calibrate, NarrowsTheRangeOnlyForWorkLikeTheRuns) {
  const Scratch scratch;
  const auto width = [](const std::string& flags) {
    const Json step = ask_json("explain qwen2.5-1.5b --calibration mine.toml" + flags + on_my_gpu)["decode"];
    return step["high_s"].get<double>() / step["estimate_s"].get<double>();
  };
  write_file("runs.csv", runs_with(15));
  ASSERT_EQ(ask(std::string("calibrate runs.csv --save mine.toml") + on_my_gpu).code, 0);
  EXPECT_NEAR(width(""), 1.05, 1e-9);
  EXPECT_GT(width(" --weights int4"), 1.1);

  std::string repeats = runs_heading;
  for (int i = 0; i < 6; ++i) repeats += replaced(runs_with(3), runs_heading, "");
  write_file("runs.csv", repeats);
  ASSERT_EQ(ask(std::string("calibrate runs.csv --save mine.toml") + on_my_gpu).code, 0);
  EXPECT_GT(width(""), 1.1);
}

TEST(Calibrate, StaysWithTheDeviceAsItWasSet) {
  const Scratch scratch;
  write_file("runs.csv", runs_with(3));
  const std::string slower = std::string(" --set memory.bandwidth=900GB/s") + on_my_gpu;
  ASSERT_EQ(ask("calibrate runs.csv --save mine.toml" + slower).code, 0);
  const std::string question = "explain qwen3-8b --calibration mine.toml";
  EXPECT_EQ(ask_json(question + on_my_gpu)["inputs"]["calibration"], "built-in");
  EXPECT_EQ(ask_json(question + slower)["inputs"]["calibration"], "mine.toml");
}

TEST(Calibrate, DoesNotFlatterADeviceThatWasNotCalibrated) {
  const Scratch scratch;
  write_file("runs.csv", runs_with(3));
  ASSERT_EQ(ask(std::string("calibrate runs.csv --save mine.toml") + on_my_gpu).code, 0);
  const std::string question = std::string("explain qwen3-8b") + on_my_gpu;
  const Json mine = ask_json(question + " --calibration mine.toml");
  const auto gain_of_other_device = [](const Json& answer) {
    for (const Json& each : answer["advice"]) {
      if (each["change"].get<std::string>().starts_with("--device"))
        return each["estimated_gain"].get<double>();
    }
    return 0.0;
  };
  EXPECT_GT(gain_of_other_device(mine), 1);
  EXPECT_EQ(gain_of_other_device(mine), gain_of_other_device(ask_json(question)));
}

TEST(Estimates, AreInEveryAnswer) {
  const Json explained = ask_json("explain llama-3.1-8b --device h100-sxm --batch 8");
  const Json fitted = ask_json("fit llama-3.1-8b --device h100-sxm");
  const Json alone = ask_json("op all-reduce --ranks 8 --bytes 64KiB --device h100-sxm");
  for (const Json& phase :
       {explained["prefill"], explained["decode"], explained["request"], fitted["decode"], alone}) {
    EXPECT_LT(phase.at("low_s"), phase.at("estimate_s"));
    EXPECT_LT(phase.at("estimate_s"), phase.at("high_s"));
  }
  EXPECT_LT(ask_json("op all-reduce --ranks 8 --bytes 64KiB --device h100-sxm --engine vllm")["estimate_s"],
            alone["estimate_s"]);
  for (const Json& advice : explained["advice"]) {
    if (!advice["change"].get<std::string>().starts_with("--")) continue;
    const Json changed =
        ask_json("explain llama-3.1-8b --device h100-sxm --batch 8 " + advice["change"].get<std::string>());
    EXPECT_EQ(advice["estimate_s"], changed["decode"]["estimate_s"]) << advice["change"];
  }
}

}  // namespace
}  // namespace tierline::test
