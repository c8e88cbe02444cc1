#include "support/support.hpp"
#include "support/training.hpp"

namespace tierline::test {
namespace {

namespace forward_8b {
using namespace llama_8b;
constexpr double tokens = 4096;
constexpr double in_layers = 2 * tokens * layers * layer_matrices;
constexpr double in_head = 2 * tokens * head;
constexpr double in_attention = layers * 4 * hidden * tokens * (tokens + 1) / 2;
constexpr double in_all = in_layers + in_head + in_attention;
}  // namespace forward_8b

double backward_flops(const std::string& flags) { return number_at(train_8b(flags), "/backward/flops"); }

TEST(TrainingWork, BackwardIsTwiceForwardAndFlashMakesItsScoresAgain) {
  using namespace forward_8b;
  const Json flash = train_8b("");
  EXPECT_EQ(number_at(flash, "/forward/flops"), in_all);
  EXPECT_EQ(backward_flops("--attention naive"), 2 * in_all);
  EXPECT_EQ(number_at(flash, "/backward/flops"), (2 * in_all) + (in_attention / 2));
  EXPECT_EQ(number_at(flash, "/optimizer/flops"), 0);
  EXPECT_EQ(number_at(flash, "/model_flops"), 3 * in_all);
}

TEST(TrainingWork, RecomputationAddsToTheHardwaresWorkAlone) {
  using namespace forward_8b;
  const double plain = backward_flops("");
  EXPECT_EQ(backward_flops("--recompute full --engine megatron") - plain, in_layers + in_attention);
  // Nothing needs the result of a layer's last product.
  const double last_products = 2 * tokens * layers * hidden * intermediate;
  for (const std::string fusion : {"full", "none"})
    EXPECT_EQ(backward_flops("--recompute full --fusion " + fusion) - plain,
              in_layers + in_attention - last_products);
  EXPECT_EQ(backward_flops("--recompute selective --engine megatron --attention naive"),
            (2 * in_all) + (in_attention / 2));
  EXPECT_EQ(number_at(train_8b("--recompute full"), "/model_flops"), 3 * in_all);
}

TEST(TrainingWork, FrozenWeightsGetNoGradient) {
  using namespace forward_8b;
  const double in_adapters = 2 * tokens * 41'943'040;
  // The first layer's queries, keys and values, and their three adapters, pass nothing back.
  const double spared = 2 * tokens * hidden * (hidden + (2 * keys) + (3 * 16));
  EXPECT_EQ(backward_flops("--lora-rank 16 --attention naive"),
            in_layers + in_head + (2 * in_attention) + (2 * in_adapters) - spared);
}

TEST(TrainingWork, EagerPyTorchRerunsAllThatComesBeforeTheLastAdapter) {
  using namespace forward_8b;
  const std::string flags = "--lora-rank 16 --recompute full --fusion ";
  EXPECT_EQ(backward_flops(flags + "none") - backward_flops(flags + "full"),
            2 * tokens * layers * hidden * intermediate);
}

TEST(TrainingWork, AnUpdateMovesTwentyEightBytesAWeightAndClippingTwoMore) {
  // It reads the gradient, reads and writes three fp32 numbers, and writes the weight.
  EXPECT_EQ(number_at(train_8b(""), "/optimizer/scheduled_bytes/memory"), 30 * llama_8b::all_weights);
}

TEST(TrainingTransfers, ReplicasExchangeWhatTheirStageOfZeroNeeds) {
  using namespace llama_8b;
  const auto sent = [](const std::string& flags) {
    return number_at(train_8b("--dp 8 " + flags), "/step/bytes/link");
  };
  const double once = 2 * all_weights * 7 / 8;
  const double layers_once = 2 * layers * (layer_matrices + (2 * hidden)) * 7 / 8;
  for (const std::string zero : {"0", "1", "2"}) EXPECT_EQ(sent("--zero " + zero), 2 * once);
  EXPECT_EQ(sent("--zero 3"), (2 * once) + layers_once);
  // Whole gradients add up at home, while sharded ones leave after every micro-batch.
  EXPECT_EQ(sent("--zero 1 --global-batch 32"), 2 * once);
  EXPECT_EQ(sent("--zero 2 --global-batch 32"), 5 * once);
  EXPECT_EQ(sent("--zero 3 --global-batch 32"), 4 * sent("--zero 3"));
  EXPECT_EQ(sent("--gradients fp32"), 4 * once);
}

TEST(TrainingTransfers, TensorParallelRanksSumTheStreamFourTimesALayer) {
  using namespace llama_8b;
  const double all_reduce = 2 * (4096 * hidden * 2) * 3 / 4;
  // One more follows the embedding, and one comes before the head on the way back.
  EXPECT_EQ(number_at(train_8b("--tp 4"), "/step/bytes/link"), ((4 * layers) + 2) * all_reduce);
}

const Json& transfer_between(const Json& answer, const std::string& degree) {
  const Json& transfers = answer.at("transfers");
  const auto found =
      std::ranges::find_if(transfers, [&](const Json& row) { return row["between"] == degree; });
  return transfers.at(found - transfers.begin());
}

TEST(TrainingTransfers, EachDegreeCrossesItsOwnLinkAndOnlySomeAreHidden) {
  const std::string flags = "--tp 8 --dp 2 --pp 2 --zero 1 --global-batch 16";
  const Json answer = train_8b(flags);
  EXPECT_EQ(transfer_between(answer, "tensor")["link"], "link");
  EXPECT_EQ(transfer_between(answer, "data")["link"], "network");
  EXPECT_EQ(transfer_between(answer, "pipeline")["link"], "network");
  EXPECT_EQ(transfer_between(answer, "tensor")["hidden_s"], 0);
  EXPECT_GT(transfer_between(answer, "data")["hidden_s"], 0);
  EXPECT_GT(transfer_between(train_8b(flags + " --tp-overlap on"), "tensor")["hidden_s"], 0);
  EXPECT_EQ(transfer_between(train_8b("--tp 2 --dp 4"), "data")["link"], "link");
}

TEST(TrainingTransfers, AnOffloadedOptimizerTakesGradientsAndReturnsWeights) {
  // Each way has a PCIe lane of its own, and the token ids come in too.
  EXPECT_NEAR(number_at(train_8b("--offload optimizer"), "/optimizer/bytes/host_link"),
              4 * llama_8b::all_weights, 1e6);
}

TEST(TrainingTransfers, ATiedTableLeavesItsHostOnlyIfThePipelineDoes) {
  const auto sent = [](const std::string& flags) {
    return number_at(ask_json("train llama-3.2-1b --device h100-sxm " + flags), "/optimizer/bytes/network");
  };
  EXPECT_EQ(sent("--pp 8"), 0);
  EXPECT_EQ(sent("--pp 4 --tp 2"), 0);
  EXPECT_EQ(sent("--pp 9"), 128256 * 2048 * 2);
}

TEST(TrainingPace, NoUtilizationIsAboveOneOrGrowsWithSkew) {
  for (const std::string flags :
       {"--precision fp32", "--lora-rank 8 --weights nf4 --precision fp32",
        "--precision fp16 --device rtx-4090", "--lora-rank 8 --weights nvfp4 --device b200",
        "--lora-rank 8 --weights fp8 --precision fp8"})
    EXPECT_LE(number_at(train_8b(flags), "/pace/floor/hfu"), 1 + 1e-9) << flags;
  const std::string mixture = "train qwen3-30b-a3b --device h100-sxm --dp 16 --ep 16 --routing ";
  EXPECT_EQ(ask_json(mixture + "power-law:1.2")["hardware_flops"],
            ask_json(mixture + "uniform")["hardware_flops"]);
}

TEST(TrainingPace, FollowsFromTheStep) {
  const Json answer = train_8b("--dp 8 --zero 3 --global-batch 16 --tokens 10B --price 2");
  const double step = number_at(answer, "/step/estimate_s");
  const double run = 152'588 * step;  // 10^10 / 65,536, in whole steps
  const Json& pace = answer["pace"]["estimate"];
  EXPECT_DOUBLE_EQ(pace["tokens_per_s"].get<double>(), 16 * 4096 / step);
  EXPECT_DOUBLE_EQ(pace["mfu"].get<double>(), 16 * 3 * forward_8b::in_all / (8 * 989.4e12 * step));
  EXPECT_DOUBLE_EQ(pace["days"].get<double>(), run / 86400);
  EXPECT_DOUBLE_EQ(pace["cost"].get<double>(), run / 3600 * 8 * 2);
  EXPECT_GT(pace["hfu"], pace["mfu"]);
}

}  // namespace
}  // namespace tierline::test
