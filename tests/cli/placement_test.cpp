#include "support/command_line.hpp"
#include "support/support.hpp"
#include "tierline/core/text.hpp"

namespace tierline::test::placing {
namespace {

using testing::Contains;
using testing::EndsWith;

std::vector<std::string> texts(const Json& list) { return list.get<std::vector<std::string>>(); }

TEST(FitCommand, EndsWithTheCommandLineAndExplainAgrees) {
  const std::string flags = " qwen3-32b --device h100-sxm --batch 4 ";
  const Json answer = ask_json("fit" + flags)["answers"]["context"];
  const Count context = answer["value"];
  EXPECT_GT(answer["ideal"], context);
  EXPECT_THAT(ask("fit" + flags).out,
              HasSubstr("\n  vllm serve Qwen/Qwen3-32B --max-model-len " + std::to_string(context)));
  EXPECT_THAT(ask("fit" + flags + "--engine vllm@0.19").out, EndsWith("--gpu-memory-utilization 0.9\n"));
  const std::string confirm = "explain" + flags + answer["flags"].get<std::string>();
  EXPECT_EQ(ask_json(confirm)["capacity"]["fits"], true);
  EXPECT_EQ(ask_json(confirm + " --output 129")["capacity"]["fits"], false);
}

TEST(FitCommand, ItsCommandLineReadsBackAsTheSameMemory) {
  for (const auto& [model, question] :
       {std::pair("qwen3-32b --device h100-sxm", "--batch 4 --kv fp8 --weights fp8 --engine vllm@0.19"),
        std::pair("llama-3.1-405b --device h200", "--input 8k --batch 64 --find devices"),
        std::pair("llama-3.1-8b --device l40s",
                  "--input 512 --engine sglang --draft llama-3.2-1b --chunk-tokens 1024"),
        std::pair("deepseek-v3 --device h200",
                  "--tp 16 --ep 16 --attention-dp 16 --input 4k --engine sglang --draft head"),
        std::pair("qwen3-235b-a22b --device h200", "--tp 8 --ep 8 --attention-dp 4 --input 512 --find batch"),
        std::pair("qwen3-30b-a3b --device rtx-4080 --weights q4_k_m", "--input 16k --batch 2"),
        std::pair("gemma-3-27b --device rtx-4080 --weights q4_k_m", "--input 4k --kv q8_0")}) {
    SCOPED_TRACE(question);
    const Json fitted = ask_json(std::string("fit ") + model + " " + question);
    const Json& deployment = fitted["deployment"];
    const Json read =
        ask_json(std::string("explain ") + model + " --engine " + deployment["engine"].get<std::string>() +
                 " --batch " + deployment["batch"].dump() + " --input " + deployment["input"].dump() +
                 " --from " + shell_word(fitted["command_line"].get<std::string>()));
    EXPECT_THAT(texts(read["ignored_flags"]), testing::IsEmpty());
    EXPECT_EQ(read["capacity"]["fits"], true);
    EXPECT_EQ(read["capacity"]["required_bytes"], fitted["capacity"]["required_bytes"]);
  }
}

TEST(FitCommand, QuotesTheModelsPath) {
  const Scratch scratch;
  std::filesystem::create_directory("Bob's model");
  write_file("Bob's model/config.json", read_file(TIERLINE_SOURCE_DIR "/data/models/qwen3-8b.json"));
  EXPECT_THAT(ask_json(R"(fit "Bob's model/config.json" --device h200)")["command_line"].get<std::string>(),
              HasSubstr(R"(vllm serve 'Bob'\''s model' )"));
}

TEST(FitCommand, AnswersWhatWasLeftOpen) {
  const auto goal = [](const std::string& flags) { return ask_json("fit " + flags)["find"]; };
  EXPECT_EQ(goal("qwen3-8b --device l4"), "context");
  EXPECT_EQ(goal("qwen3-8b --device l4 --input 2k"), "batch");
  EXPECT_EQ(goal("qwen3-32b --device l4"), "devices");
  EXPECT_EQ(goal("qwen3-32b --device l4 --weights q8_0"), "gpu-layers");
  EXPECT_EQ(goal("qwen3-30b-a3b --device l4 --weights q8_0"), "cpu-moe");

  const Json none = ask_json("fit qwen3-32b --device l4 --find batch");
  EXPECT_EQ(none["fits"], false);
  EXPECT_TRUE(none["command_line"].is_null());
}

TEST(From, TakesTheDeploymentAndListsWhatItIgnored) {
  const Json result =
      ask_json(R"(explain --device h200 --kv bf16 --from "vllm serve Qwen/Qwen3-30B-A3B -tp 2 -dp 2 )"
               R"(--kv-cache-dtype fp8 --port 80 --max-num-seqs 8")");
  const Json& inputs = result["inputs"];
  EXPECT_EQ(inputs["tp"], 4);
  EXPECT_EQ(inputs["attention_dp"], 2);
  EXPECT_EQ(inputs["max_sequences"], 16);
  EXPECT_EQ(inputs["max_context"], 40'960);
  EXPECT_EQ(inputs["kv"], "bf16");
  EXPECT_THAT(texts(result["ignored_flags"]), ElementsAre("--port 80"));
  EXPECT_THAT(texts(result["warnings"]), Contains(HasSubstr("the preset qwen3-30b-a3b stands in")));
}

TEST(From, AnImagesTagChoosesTheProfile) {
  const auto engine = [](const std::string& image) {
    return ask_json("explain qwen3-8b --device h200 --from 'docker run " + image +
                    " --model x'")["inputs"]["engine"];
  };
  EXPECT_EQ(engine("vllm/vllm-openai:v0.8.5"), "vllm@0.8");
  EXPECT_EQ(engine("vllm/vllm-openai:latest"), "vllm@0.34");
}

TEST(From, LlamaServersFourSlotsShareOneCache) {
  const auto capacity = [](const std::string& batch) {
    return ask_json("explain qwen3-8b --device l40s --from 'llama-server -m x.gguf -c 32768' --batch " +
                    batch)["capacity"];
  };
  EXPECT_EQ(capacity("4")["fits"], true);
  EXPECT_EQ(capacity("4")["kv_pool_tokens"], 32'768);
  EXPECT_EQ(capacity("5")["fits"], false);
}

TEST(FitCommand, KeepsWithinWhatTheEngineCanStart) {
  const auto line = [](const std::string& flags) {
    return ask_json("fit " + flags)["command_line"].get<std::string>();
  };
  const Json slots =
      ask_json("fit llama-3.2-1b --device rtx-4090 --weights q4_k_m --input 1k")["answers"]["batch"];
  EXPECT_EQ(slots["value"], 256);
  EXPECT_EQ(slots["bound"], "engine");
  EXPECT_EQ(ask_json("fit deepseek-v3 --device rtx-4090 --weights q4_k_m --find devices")["fits"], false);
  EXPECT_THAT(line("deepseek-v3 --device h100-sxm --engine sglang --draft head --find devices"),
              AllOf(HasSubstr("--tp-size 16"), HasSubstr("--max-running-requests"),
                    HasSubstr("--context-length 1153")));
  EXPECT_THAT(line("qwen3.5-27b --device h100-sxm --input 4k"), HasSubstr("--max-num-seqs"));
  EXPECT_THAT(line("qwen3-30b-a3b --device h100-sxm --dp 4"), Not(HasSubstr("--data-parallel-size")));
  EXPECT_THAT(line("llama-3.1-405b --device h100-sxm --tp 2 --pp 7"),
              AllOf(HasSubstr(" ray"), Not(HasSubstr("--nnodes"))));
  EXPECT_THAT(line("llama-3.1-405b --device h100-sxm --tp 8 --pp 2"), HasSubstr("--nnodes 2"));
  EXPECT_THAT(ask("fit qwen3-8b --device h200 --engine vllm@0.19 --memory-fraction 1").out,
              HasSubstr("takes more than the driver"));
}

TEST(From, DtypeLeavesAQuantizedCheckpointAlone) {
  EXPECT_EQ(
      ask_json(
          "explain deepseek-v3 --device h200 --from 'vllm serve x -tp 8 --dtype half'")["inputs"]["weights"],
      "fp8");
  EXPECT_EQ(
      ask_json("explain qwen3-8b --device h200 --from 'vllm serve x --dtype float32'")["inputs"]["weights"],
      "fp32");
}

TEST(PlacementAdvice, OffersEachTechniqueAndKeepsItsPromise) {
  for (const auto& [flags, expected] :
       {std::pair("llama-3.1-70b --device h100-sxm", "--offload-weights"),
        std::pair("llama-3.1-8b --device l4 --batch 16 --input 8k", "--offload-kv"),
        std::pair("llama-3.1-8b --device l4 --batch 12 --input 8k", "--prefix"),
        std::pair("llama-3.1-8b --device l4 --offload-weights 20% --prefetch off --pinned off",
                  "--prefetch on"),
        std::pair("llama-3.1-8b --device l4 --batch 4 --page-tokens 32k", "--page-tokens"),
        std::pair("llama-3.1-8b --device l4 --engine vllm --max-context 128k", "--max-context"),
        std::pair("llama-3.1-8b --device l4 --input 8k --attention naive", "--chunk-tokens"),
        std::pair("llama-3.1-70b --device l40s --tp 8 --batch 512", "--tp 4 --pp 2"),
        std::pair("deepseek-v3 --device h200 --tp 8 --batch 64 --input 16k", "--ep 8 --attention-dp 8"),
        std::pair("llama-3.1-405b --device h100-sxm --tp 16 --batch 512 --network 50Gb/s --phase request",
                  "--tp 8 --pp 2"),
        std::pair("llama-3.1-70b --device a100-sxm-80 --tp 4 --topology pcie --overlap none", "--device"),
        std::pair("deepseek-v3 --device h200 --tp 8 --batch 64", "--draft head"),
        std::pair("qwen3-30b-a3b --device rtx-4080 --weights q4_k_m --gpu-layers 20",
                  "--gpu-layers 49 --cpu-moe"),
        std::pair("qwen3-32b --device rtx-4080 --weights q4_k_m --engine llama.cpp", "--gpu-layers")}) {
    const std::string line = std::string("explain ") + flags + " ";
    const Json advice = ask_json(line)["advice"];
    const auto found = std::ranges::find_if(
        advice, [&](const Json& item) { return item["change"].get<std::string>().starts_with(expected); });
    ASSERT_NE(found, advice.end()) << flags;
    const Json after = ask_json(line + (*found)["change"].get<std::string>());
    EXPECT_EQ(after[after["inputs"]["phase"].get<std::string>()]["floor_s"], (*found)["floor_s"]) << flags;
    EXPECT_EQ(after["capacity"]["fits"], (*found)["fits"]) << flags;
  }
}

TEST(PlacementFlags, WithNoLayerOnTheDeviceTheHostDoesAllOfDecode) {
  const Json decode =
      ask_json("explain qwen3-8b --device rtx-4090 --weights q4_k_m --gpu-layers 0")["decode"];
  EXPECT_EQ(decode["limit"], "host");
  EXPECT_EQ(decode["bytes"]["memory"], 0);
}

TEST(PlacementFlags, HeadroomItemsAddUpToTheTotal) {
  const Json result = ask_json(
      "explain gemma-3-27b --device h100-sxm --tp 2 --pp 4 --dp 3 --batch 50 --engine vllm --burst 20% "
      "--failed-hosts 1 --headroom 5% --offload-weights 1GiB");
  Count sum = 0;
  for (const auto& [key, size] : result["headroom"].items()) {
    EXPECT_NE(size, 0) << key;
    if (key != "total_bytes") sum += size.get<Count>();
  }
  EXPECT_EQ(sum,
            result["capacity"]["total_bytes"].get<Count>() - result["capacity"]["spare_bytes"].get<Count>());
}

TEST(PlacementFlags, ThoseThatDoNotGoTogetherAreRefused) {
  for (const auto& [flags, message] :
       {std::pair("--tp 3", "use --tp 1, 2, 4, 8, 16 or 32; --tp 1 --pp 3"),
        std::pair("--ep 2", "no routed experts"), std::pair("--memory-fraction 0.9", "--engine"),
        std::pair("--engine vllm --memory-fraction 90", "0.9 or 90%"),
        std::pair("--engine vllm --gpu-layers 3", "llama.cpp's"),
        std::pair("--engine llama.cpp --tp 2", "use --pp 2"),
        std::pair("--engine sglang --pp 9", "use --pp 10"),
        std::pair("--engine vllm --offload-kv 20%", "on the device"),
        std::pair("--cpu-moe 3", "use --gpu-layers"), std::pair("--acceptance 0.5", "need a draft"),
        std::pair("--prefix 1024", "leaves nothing"), std::pair("--topology ring", "no scale-up link"),
        std::pair("--stage-layers 10,10", "32 layers in all"), std::pair("--from 'ls -l'", "--from")}) {
    const Reply reply = ask(std::string("explain llama-3.1-8b --device l4 ") + flags);
    EXPECT_EQ(reply.code, 2) << flags;
    EXPECT_THAT(reply.err, HasSubstr(message));
  }
}

TEST(OpCommand, CollectivesTakePlainBytesAndExpertsSpread) {
  const Json gather = ask_json("op all-gather --ranks 8 --bytes 1048576 --device h100-sxm");
  EXPECT_EQ(gather["bytes"]["link"], 917'504);
  EXPECT_EQ(gather["limit"], "link");
  EXPECT_EQ(
      ask_json("op all-reduce --ranks 2 --bytes 1MB --device h100-sxm --topology pcie")["bytes"]["host_link"],
      1'000'000);
  const Json moe = ask_json(
      "op moe --tokens 64 --hidden 100 --intermediate 60 --experts 16 --top-k 2 --tp 2 --ep 4 --routing "
      "balanced --device l4");
  EXPECT_EQ(moe["flops"], 2 * 3 * 100 * 30 * (64 * 2 / 4));
}

}  // namespace
}  // namespace tierline::test::placing
