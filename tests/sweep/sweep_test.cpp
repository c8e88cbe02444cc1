#include <fmt/core.h>

#include "support/command_line.hpp"
#include "support/deployments.hpp"
#include "tierline/sweep/findings.hpp"

namespace tierline::test {
namespace {

Json swept_values(const std::string& flags, const char* key) {
  Json values = Json::array();
  const Json result = ask_json("sweep llama-3.2-1b --device h100-sxm " + flags);
  for (const Json& point : result["points"]) values.push_back(point[key]);
  return values;
}

TEST(Sweep, FloorsWithoutLedgersAreThoseWith) {
  Random random(9);
  for (int trial = 0; trial < 150; ++trial) {
    const Deployment deployment = random_placement(random);
    const Evaluation evaluation = evaluate(deployment);
    const Floors floors = floors_of(evaluation.setup, deployment, deployment.overlap);
    for (const PhaseKind kind : every<PhaseKind>) {
      if (!has_phase(deployment.workload, kind)) continue;
      EXPECT_NEAR(floors[kind].time / evaluation.phases[kind].floor.time, 1, 1e-10) << trial;
      EXPECT_EQ(limit_of(floors[kind]), limit_of(evaluation.phases[kind].floor)) << trial;
    }
  }
}

TEST(Sweep, EachPointIsWhatExplainSays) {
  const Json result = ask_json(
      "sweep qwen3-32b,qwen3-30b-a3b --device h100-sxm --tp 1,2 --batch 3,150 --input 9000 --engine sglang");
  ASSERT_EQ(result["points"].size(), 8);
  for (const Json& point : result["points"]) {
    const Json explained =
        ask_json(fmt::format("explain {} --device h100-sxm --tp {} --batch {} --input 9000 --engine sglang",
                             point["model"].get<std::string>(), point["tp"].dump(), point["batch"].dump()));
    ASSERT_EQ(point["feasible"], explained["capacity"]["fits"]);
    if (point["feasible"] == false) continue;
    EXPECT_EQ(point["limit"], explained["decode"]["limit"]);
    for (const auto& [key, path] :
         {std::pair("floor_s", "/decode/floor_s"), std::pair("prefill_estimate_s", "/prefill/estimate_s"),
          std::pair("decode_estimate_s", "/decode/estimate_s"),
          std::pair("request_high_s", "/request/high_s"),
          std::pair("tokens_per_s_per_user", "/request/estimate_tokens_per_s_per_user")})
      EXPECT_NEAR(point[key].get<double>() / explained[Json::json_pointer(path)].get<double>(), 1, 1e-12)
          << key;
  }
}

TEST(Sweep, ReadsListsAndRanges) {
  EXPECT_EQ(swept_values("--batch 1..3,8,10..20:5", "batch"), Json({1, 2, 3, 8, 10, 15, 20}));
  EXPECT_EQ(swept_values("--input 1k..5k:x2", "input"), Json({1024, 2048, 4096}));
  EXPECT_EQ(swept_values("--batch 1..4:x1.3", "batch"), Json({1, 2, 3, 4}));
  EXPECT_EQ(swept_values("--headroom 0..0.3:0.1", "headroom"), Json({"0", "0.1", "0.2", "0.3"}));
  EXPECT_EQ(swept_values("--offload-weights 0..20%:10%", "offload_weights"), Json({"0%", "10%", "20%"}));
  const Json floors = swept_values("--set memory.bandwidth=1TB/s..2TB/s:x2", "floor_s");
  EXPECT_DOUBLE_EQ(floors[0].get<double>(), 2 * floors[1].get<double>());
}

TEST(Sweep, RefusesWhatItCannotRead) {
  for (const auto& [flags, cause] : std::to_array<std::pair<std::string, const char*>>(
           {{"--device h100-sxm,h2000", "did you mean h200"},
            {"--input 4,096", "without commas"},
            {"--batch 8..1", "ends before it starts"},
            {"--batch 1..8:0", "never gets to its end"},
            {"--batch 0..8", "--batch"},
            {"--batch 1,,2", "empty item"},
            {"--headroom 0..0.5", "needs a step"},
            {"--host-memory 1GB..2TB:1GB", "mixes units"},
            {"--batch 1..4000 --input 1..4000", "limit of 10,000,000 points"},
            {"--device h200,b200 --price h200=3", "b200 has none"},
            {"--price 2,5", "names no device"}})) {
    const Reply reply = ask("sweep llama-3.2-1b --device h100-sxm " + flags);
    EXPECT_EQ(reply.code, 2) << flags;
    EXPECT_THAT(reply.err, HasSubstr(cause));
  }
}

TEST(Sweep, AnInfeasiblePointIsARowWithItsReason) {
  const Reply reply = ask("sweep llama-3.1-70b --device h100-sxm --tp 1,3,4 --format csv");
  EXPECT_EQ(reply.code, 0);
  EXPECT_THAT(split(reply.out, '\n'),
              ElementsAre(testing::StartsWith("tp,devices,feasible,reason,limit,"),
                          testing::StartsWith("1,1,false,does not fit: a device is"),
                          AllOf(testing::StartsWith("3,"), HasSubstr("do not divide")),
                          testing::StartsWith("4,4,true,,memory,"), ""));
}

TEST(Sweep, ShowsWhereTheLimitChanges) {
  // With short contexts, a 16-bit step passes the ridge of 295 FLOPs a byte at a batch a little above that.
  const Json result =
      ask_json("sweep llama-3.1-8b --device h100-sxm --input 8 --output 2 --batch 128..64k:x2");
  const Json& changes = result["limit_changes"];
  ASSERT_EQ(changes.size(), 2);
  EXPECT_EQ(changes[0]["batch"], 512);
  EXPECT_EQ(changes[0]["from"], "memory");
  EXPECT_EQ(changes[0]["to"], "compute");
  EXPECT_EQ(changes[1]["to"], "capacity");
}

TEST(Sweep, TheFrontIsWhatNothingBeats) {
  Random random(2);
  std::vector<SweepPoint> points(300);
  for (SweepPoint& point : points) {
    point.per_user = {static_cast<double>(random.between(1, 30))};
    point.per_device = {static_cast<double>(random.between(1, 60)) - point.per_user.value};
  }
  mark_fronts(points, {.flags = {{"--tp", std::vector<Count>(points.size())}}});
  for (const SweepPoint& point : points) {
    const bool is_beaten = std::ranges::any_of(points, [&](const SweepPoint& other) {
      const bool is_equal = other.per_user == point.per_user && other.per_device == point.per_device;
      return !is_equal && other.per_user >= point.per_user && other.per_device >= point.per_device;
    });
    EXPECT_EQ(point.is_on_front, !is_beaten);
  }
}

TEST(Sweep, TheBestIsTheCheapestThatItsOwnSimulationConfirms) {
  const std::string shared = " --input 256 --output 24 --slo-tpot 9ms";
  const Json result = ask_json(
      "sweep llama-3.1-8b --device h100-sxm,h200 --batch 2..32:x2 --price h100-sxm=2,h200=$3" + shared);
  std::map<std::string, double> least{{"h100-sxm", 1e9}, {"h200", 1e9}};
  for (const Json& point : result["points"]) {
    const double price = point["device"] == "h200" ? 3 : 2;
    const auto cost = [&](const Json& rate) { return price / (rate.get<double>() * 3600) * 1e6; };
    EXPECT_NEAR(point["cost_per_million_tokens"].get<double>(), cost(point["tokens_per_s_per_device"]), 1e-9);
    const Json run = ask_json(fmt::format(
        "simulate llama-3.1-8b --device {0} --concurrency {1} --warm-up {1} --length-spread 0.1{2}",
        point["device"].get<std::string>(), point["batch"].dump(), shared));
    double& own = least.at(point["device"]);
    if (run["slo"]["met"] == true) own = std::min(own, cost(run["output_tokens_per_s"]));
  }
  EXPECT_NEAR(number_at(result, "/best_by_device/0/cost_per_million_tokens"), least["h100-sxm"], 1e-9);
  EXPECT_NEAR(number_at(result, "/best_by_device/1/cost_per_million_tokens"), least["h200"], 1e-9);
  const Json& best = result["best"][0];
  EXPECT_NEAR(best["cost_per_million_tokens"].get<double>(), std::min(least["h100-sxm"], least["h200"]),
              1e-9);
  EXPECT_THAT(best["command_line"].get<std::string>(),
              testing::StartsWith("vllm serve meta-llama/Llama-3.1-8B"));
  const std::string line = best["simulate"];
  EXPECT_EQ(ask_json(line.substr(line.find(' ') + 1))["output_tokens_per_s_per_device"],
            best["tokens_per_s_per_device"]);
  EXPECT_EQ(ask_json("sweep llama-3.1-8b --device h200 --batch 1,2 --slo-tpot 1ms")["best"][0]["found"],
            false);
}

TEST(Sweep, SimulatesWhatItsLineSays) {
  const Json best = ask_json(
      "sweep --from 'vllm serve llama-3.1-8b --no-enable-prefix-caching --max-model-len 1032' --device h200 "
      "--prefix 900 --output 8 --batch 2,4 --slo-ttft 1s")["best"][0];
  EXPECT_EQ(best["attainment"], 1);
  EXPECT_THAT(best["command_line"].get<std::string>(), HasSubstr("--no-enable-prefix-caching"));
  const std::string line = best["simulate"];
  EXPECT_EQ(ask_json(line.substr(line.find(' ') + 1))["output_tokens_per_s_per_device"],
            best["tokens_per_s_per_device"]);
}

}  // namespace
}  // namespace tierline::test
