#include <fmt/core.h>

#include "support/support.hpp"
#include "support/training.hpp"

namespace tierline::test {
namespace {

double state_per_weight(const std::string& flags) {
  return number_at(train_8b(flags), "/capacity/state_bytes") / llama_8b::all_weights;
}

TEST(TrainingState, ZeroShardsTheOptimizerThenGradientsThenWeights) {
  EXPECT_EQ(state_per_weight("--dp 8 --zero 0"), 2 + 2 + 12);
  EXPECT_EQ(state_per_weight("--dp 8 --zero 1"), 2 + 2 + (12.0 / 8));
  EXPECT_EQ(state_per_weight("--dp 8 --zero 2"), 2 + (14.0 / 8));
  EXPECT_EQ(state_per_weight("--dp 8 --zero 3"), 16.0 / 8);
  EXPECT_EQ(state_per_weight("--dp 4 --cp 2 --zero 3"), 16.0 / 8);
}

TEST(TrainingState, FollowsThePrecisionAndTheOptimizer) {
  EXPECT_EQ(state_per_weight("--precision fp32"), 4 + 4 + 8);
  EXPECT_EQ(state_per_weight("--precision pure-bf16"), 2 + 2 + 4);
  EXPECT_EQ(state_per_weight("--precision fp8"), 2 + 2 + 12);
  EXPECT_EQ(state_per_weight("--gradients fp32"), 2 + 4 + 12);
  EXPECT_EQ(state_per_weight("--optimizer sgd"), 2 + 2 + 4 + 4);
  EXPECT_EQ(state_per_weight("--optimizer adamw-8bit"), 2 + 2 + 4 + (2 * 260.0 / 256));
}

TEST(TrainingState, AdaptersAloneHaveGradientsAndMoments) {
  using namespace llama_8b;
  const double adapters =
      16 * layers * ((4 * hidden) + (2 * (hidden + keys)) + (3 * (hidden + intermediate)));
  const Json lora = train_8b("--lora-rank 16");
  EXPECT_EQ(number_at(lora, "/trainable_parameters"), adapters);
  EXPECT_EQ(number_at(lora, "/capacity/state_bytes"), (2 * all_weights) + (16 * adapters));
  // Four bits, a byte for 64 weights, and four bytes for 256 of those.
  const double matrices = layers * layer_matrices;
  const double frozen = (matrices * (0.5 + (1.0 / 64) + (4.0 / 64 / 256))) + (2 * (all_weights - matrices));
  EXPECT_NEAR(number_at(train_8b("--lora-rank 16 --weights nf4"), "/capacity/state_bytes"),
              frozen + (16 * adapters), 1e6);
}

TEST(TrainingState, OffloadMovesItToTheHostWhichMustHaveRoom) {
  EXPECT_EQ(state_per_weight("--offload optimizer"), 2 + 2);
  EXPECT_EQ(state_per_weight("--offload parameters"), 0);
  const Json answer = train_8b("--dp 8 --offload parameters --host-memory 100GB");
  EXPECT_EQ(number_at(answer, "/capacity/host_bytes"), 16 * llama_8b::all_weights);
  EXPECT_EQ(answer["capacity"]["fits"], false);
  EXPECT_EQ(train_8b("--dp 8 --offload parameters --host-memory 200GB")["capacity"]["fits"], true);
}

TEST(TrainingState, ExpertsAreShardedOverFewerReplicas) {
  const double experts = 32.0 * 8 * 3 * 4096 * 14336;
  const double rest = 46'702'792'704 - experts;
  const Json answer = ask_json("train mixtral-8x7b --device h100-sxm --dp 16 --ep 8 --zero 1");
  EXPECT_EQ(number_at(answer, "/capacity/state_bytes"),
            (rest * (4 + (12.0 / 16))) + (experts / 8 * (4 + (12.0 / 2))));
}

constexpr double gpt_width = 2048;
constexpr double gpt_heads = 16;
constexpr double gpt_tokens = 1024;

/// In bytes for each element of the stream.
double saved_by_a_gpt_layer(const std::string& flags) {
  const Scratch scratch;
  const auto saved = [&](int layers) {
    write_file("gpt.json", fmt::format(R"({{"model_type": "gpt2", "n_embd": {}, "n_head": {}, "n_layer": {},
        "n_positions": {}, "vocab_size": 4096}})",
                                       gpt_width, gpt_heads, layers, gpt_tokens));
    return number_at(ask_json("train gpt.json --device a100-sxm-80 --engine megatron " + flags),
                     "/capacity/saved_bytes_per_micro_batch");
  };
  return (saved(3) - saved(2)) / (gpt_tokens * gpt_width);
}

// Table 2 of Korthikanti et al., 2022, less what dropout keeps: 2 of the 34, and 3 of the 5 for each score.
TEST(SavedActivations, MatchMegatronsFormulas) {
  const double scores = 2 * gpt_heads * gpt_tokens / gpt_width;
  EXPECT_EQ(saved_by_a_gpt_layer("--attention naive"), 32 + scores);
  EXPECT_EQ(saved_by_a_gpt_layer("--attention naive --tp 4"), 8 + ((24 + scores) / 4));
  EXPECT_EQ(saved_by_a_gpt_layer("--attention naive --tp 4 --sequence-parallel"), (32 + scores) / 4);
  EXPECT_EQ(saved_by_a_gpt_layer("--attention naive --tp 4 --sequence-parallel --recompute selective"), 8);
  EXPECT_EQ(saved_by_a_gpt_layer("--recompute full"), 2);
  EXPECT_EQ(saved_by_a_gpt_layer(""), 32);
  EXPECT_EQ(saved_by_a_gpt_layer("--cp 2"), 16);
}

TEST(SavedActivations, TheLogitsOfALongSequenceOutweighItsModel) {
  const double in_fp32 = 32768.0 * 151936 * 4;
  const auto copies = [&](const std::string& flags) {
    const Json answer = ask_json("train qwen3-0.6b --device h100-sxm --seq 32k --recompute full " + flags);
    double most = 0;
    for (const Json& moment : answer["memory_over_step"]) {
      if (moment["point"] == "loss-backward") most = moment["working_bytes"].get<double>();
    }
    return most / in_fp32;
  };
  // Log-probabilities, their gradient and that of the logits, and the caller's 16-bit logits.
  EXPECT_NEAR(copies("--loss-fusion none"), 3.5, 0.01);
  EXPECT_NEAR(copies(""), 1.5, 0.01);
  EXPECT_NEAR(copies("--loss-chunks 8"), 1.5 / 8, 0.01);
}

}  // namespace
}  // namespace tierline::test
