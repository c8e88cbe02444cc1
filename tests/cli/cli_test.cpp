#include "support/command_line.hpp"
#include "support/support.hpp"
#include "tierline/cli/run.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/json.hpp"

namespace tierline::test {
namespace {

/// In a scratch folder that has the project's examples.
class Cli : public testing::Test {
 protected:
  Cli() { std::filesystem::copy(std::filesystem::path(TIERLINE_SOURCE_DIR) / "examples", "examples"); }

 private:
  Scratch m_scratch;
};

const char* const explain_llama = "explain llama-3.1-8b --device h100-sxm ";

TEST_F(Cli, ExplainPutsTheAnswerFirst) {
  const Reply reply = ask(explain_llama + std::string("--batch 32 --input 8191 --output 2"));
  EXPECT_EQ(reply.code, 0);
  EXPECT_EQ(reply.err, "");
  EXPECT_THAT(reply.out, testing::StartsWith(
                             "llama-3.1-8b (bf16, bf16 cache) on 1 x H100 SXM, batch 32, 8,191 in, 2 out\n\n"
                             "Decode is limited by HBM3: 70% of its traffic is KV-cache reads.\n"
                             "  Floor 14.7 ms a step: at most 67.8 tokens/s a user, 2,171 in all.\n"));
}

TEST_F(Cli, ExplainHasThePromisedJsonFields) {
  const Json result = ask_json(explain_llama + std::string("--batch 2 --input 1k --output 11"));
  EXPECT_EQ(result["schema_version"], 1);
  EXPECT_EQ(result["inputs"]["input"], 1024);
  EXPECT_EQ(result["decode"]["limit"], "memory");
  EXPECT_EQ(result["decode"]["bytes"]["link"], 0);
  // Weights, two embedding rows, two caches of 1,029.5 tokens on average, and two rows of logits.
  EXPECT_EQ(result["decode"]["bytes"]["memory"], 15'009'849'344 + 16'384 + 269'877'248 + 1'026'048);
  for (const char* field : {"/floor_s", "/flops", "/bytes/memory", "/scheduled_bytes/l2"}) {
    const auto of = [&](const char* phase) { return result[phase][Json::json_pointer(field)].get<double>(); };
    EXPECT_DOUBLE_EQ(of("request"), of("prefill") + (10 * of("decode"))) << field;
  }
  EXPECT_EQ(result["capacity"]["fits"], true);
  EXPECT_EQ(result["capacity"]["weight_bytes"], 16'060'522'496);
  EXPECT_EQ(result["capacity"]["kv_bytes_per_token"], 131'072);
  EXPECT_GT(result["decode"]["estimate_s"], result["decode"]["floor_s"]);
  EXPECT_TRUE(ask_json(explain_llama + std::string("--output 1")).at("decode").is_null());
}

TEST_F(Cli, PastingALineOfAdviceGivesWhatItPromised) {
  const std::string line =
      "explain qwen3-32b --device a100-sxm-80 --batch 8 --tp 1 --attention naive --fusion none ";
  const Json result = ask_json(line);
  ASSERT_GE(result["advice"].size(), 8U);
  for (const Json& advice : result["advice"]) {
    const std::string change = advice["change"];
    if (!change.starts_with("--")) continue;
    const Json after = ask_json(line + change);
    EXPECT_EQ(after["decode"]["floor_s"], advice["floor_s"]) << change;
    EXPECT_EQ(after["capacity"]["fits"], advice["fits"]) << change;
  }
}

TEST_F(Cli, NotFittingIsAnAnswer) {
  const Reply reply = ask("explain llama-3.1-70b --device h100-sxm");
  EXPECT_EQ(reply.code, 0);
  EXPECT_THAT(reply.out, HasSubstr("It does not fit"));
  EXPECT_THAT(reply.err, testing::StartsWith("warning: "));
}

TEST_F(Cli, AgainstShowsWhatChanged) {
  ASSERT_EQ(ask(explain_llama + std::string("--out saved.json")).out, "");
  EXPECT_EQ(ask_json(explain_llama + std::string("--against saved.json"))["against"], Json::array());
  std::map<std::string, Json> rows;
  const Json result = ask_json(explain_llama + std::string("--kv fp8 --against saved.json"));
  for (const Json& row : result["against"]) rows[row["field"]] = row;
  EXPECT_EQ(rows["inputs.kv"]["before"], "bf16");
  EXPECT_EQ(rows["capacity.kv_bytes"]["ratio"], 0.5);
  EXPECT_FALSE(rows.contains("capacity.weight_bytes"));

  write_file("later.json",
             replaced(read_file("saved.json"), "\"schema_version\": 1", "\"schema_version\": 2"));
  EXPECT_THAT(ask(explain_llama + std::string("--against later.json")).err, HasSubstr("upgrade tierline"));
  write_file("other.json", "{\"inputs\": 3}");
  EXPECT_THAT(ask(explain_llama + std::string("--against other.json")).err,
              HasSubstr("not a result of explain"));
}

TEST_F(Cli, ACopiedDeviceFileGivesTheSameAnswerAndCanBeOverridden) {
  ASSERT_EQ(ask("devices h100-sxm --toml --out copy.toml").code, 0);
  const std::string gemv = "op gemm --m 1 --n 4096 --k 4096 --device ";
  EXPECT_EQ(ask_json(gemv + "copy.toml")["floor_s"], ask_json(gemv + "h100-sxm")["floor_s"]);
  const Json slower = ask_json(gemv + "copy.toml --set memory.bandwidth=1TB/s --set peak.bf16=500TFLOPS");
  EXPECT_EQ(slower["floor_s"], 33'570'816 / 1e12);
  EXPECT_EQ(slower["inputs"]["device_figures"]["peak"]["bf16"], 500e12);
}

TEST_F(Cli, DevicesShowsRidgesAndDoubts) {
  const Json h100 = ask_json("devices H100_SXM");
  EXPECT_DOUBLE_EQ(h100["precisions"]["fp8"]["ridge"]["memory"], 1978.9 / 3.35);
  EXPECT_DOUBLE_EQ(h100["precisions"]["bf16"]["measured_ridge"]["l2"], 989.4 / 5.5);
  EXPECT_TRUE(h100["tiers"]["l2"].at("peak_bytes_per_s").is_null());
  EXPECT_THAT(ask("devices h800").out, testing::ContainsRegex("L2 .* capacity unverified"));
  const Json all = ask_json("devices");
  for (const Json& device : all["devices"])
    EXPECT_EQ(ask("devices " + device["id"].get<std::string>()).code, 0);
}

TEST_F(Cli, ModelSizesTheCacheForOneSequence) {
  const Json qwen = ask_json("model qwen3-0.6b --context 40k --kv fp16");
  EXPECT_EQ(qwen["parameters"], 596'049'920);
  EXPECT_EQ(qwen["active_parameters"], 596'049'920);
  EXPECT_EQ(qwen["weight_bytes"], 1'192'099'840);
  EXPECT_EQ(qwen["kv_bytes"], 4'697'620'480);
}

TEST_F(Cli, AuditIsAGate) {
  const std::string both = "audit examples/contract.toml examples/prefill.toml examples/decode.toml ";
  EXPECT_THAT(ask(both).out, HasSubstr("The limit moves from compute in prefill to hbm in decode."));
  EXPECT_EQ(ask(both).code, 0);
  EXPECT_EQ(ask(both).err, "");
  EXPECT_EQ(ask(both + "--latency-budget 274ms").code, 1);

  write_file("unpinned.toml", replaced(read_file("examples/decode.toml"), "contract_id", "# contract_id"));
  const std::string one = "audit examples/contract.toml unpinned.toml";
  const Json result = ask_json(one);
  EXPECT_EQ(result["decision"], "WITHIN_DECLARED_BOUND");
  EXPECT_EQ(result["limiting_resource"], "hbm");
  EXPECT_EQ(result["optimistic_token_floor_us"], 19'467);  // 29.2 GB at 1.5 TB/s
  EXPECT_EQ(result["optimistic_tokens_per_second_ceiling"], 51);
  EXPECT_EQ(result["example"], "made_up_figures");
  EXPECT_EQ(result["claim"], "LOCAL_OPTIMISTIC_TRAFFIC_BOUND_NOT_DEVICE_BENCHMARK");
  EXPECT_THAT(ask(one).err, HasSubstr(result["contract_id"].get<std::string>()));
}

TEST_F(Cli, BadInputExitsWithTheCauseAndTheRemedy) {
  write_file("cut.json", R"({"model_type": "llama", "hidden_si)");
  write_file("kept.json", "earlier");
  const std::string base = explain_llama;
  for (const auto& [line, message] : std::vector<std::pair<std::string, std::string>>{
           {base + "--batch 0 --out kept.json", "--batch: 0 is too small; use 1 or more"},
           {base + "--batch 1.5", "--batch: \"1.5\" is not a whole number"},
           {base + "--batch -1", "--batch: -1 is too small"},
           {base + "--input 1024m --output 2", "over the limit"},
           {base + "--batch 1m --input 1000m", "overflow"},
           {base + "--tp 3",
            "32 query heads of llama-3.1-8b do not divide among 3 devices; use --tp 1, 2, 4, 8, 16 or 32"},
           {base + "--device h100-sxn", "unknown device \"h100-sxn\"; did you mean h100-sxm?"},
           {base + "--weights int3", "--weights: unknown weight format \"int3\"; use fp32"},
           {base + "--format xml", "use text, json, csv, markdown or html"},
           {base + "--bacth 2", "did you mean --batch?"},
           {base + "--phase decode --output 1", "use --output 2 or more"},
           {base + "--tier link", "no bytes cross it"},
           {base + "--set memory.bandwidth=unknown", "memory.bandwidth is missing"},
           {base + "extra", "unexpected argument \"extra\""},
           {"explain cut.json --device h200",
            "cut.json: the JSON is cut off at line 1; the file is truncated"},
           {"explain llama-3.1-8b", "--device is required"},
           {"--format json devices", "stands before the command"},
           {"explian", "did you mean explain?"},
           {"op", "use gemm, attention"},
           {"op attention --queries 9 --context 8 --heads 1 --head-dim 8 --device t4", "--mask none"},
           {"op attention --queries 1 --heads 6 --kv-heads 4 --head-dim 8 --device t4", "not a multiple"},
           {"op norm --rows 1 --cols 8 --weights int4 --device t4", "use fp32, bf16 or fp16"},
           {"audit examples/contract.toml examples/decode.toml examples/decode.toml", "used twice"}}) {
    const Reply reply = ask(line);
    EXPECT_EQ(reply.code, 2) << line;
    EXPECT_EQ(reply.out, "") << line;
    EXPECT_THAT(reply.err, HasSubstr(message)) << line;
  }
  EXPECT_EQ(read_file("kept.json"), "earlier");
}

}  // namespace
}  // namespace tierline::test
