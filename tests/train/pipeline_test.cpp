#include "tierline/train/pipeline.hpp"

#include "support/support.hpp"
#include "support/training.hpp"

namespace tierline::test {
namespace {

/// Forward passes of the chunks are a, b, ... and backward passes A, B, ...
std::string schedule_of(const TrainingLayout& layout, Count stage, Count micro_batches) {
  std::string letters;
  for (const Slot& slot : slots_of(layout, stage, micro_batches))
    letters += static_cast<char>((slot.is_backward ? 'A' : 'a') + slot.chunk);
  return letters;
}

TEST(TrainingPipeline, EarlierStagesRunFurtherAhead) {
  EXPECT_EQ(schedule_of({.pipeline = 4}, 0, 6), "aaaaAaAaAAAA");
  EXPECT_EQ(schedule_of({.pipeline = 4}, 3, 6), "aAaAaAaAaAaA");
  EXPECT_EQ(schedule_of({.pipeline = 4}, 0, 2), "aaAA");
  EXPECT_EQ(schedule_of({.pipeline = 2, .virtual_stages = 2}, 0, 4), "aabbaBaBbAbABBAA");
  EXPECT_EQ(schedule_of({.pipeline = 2, .virtual_stages = 2}, 1, 4), "aabBbBaAaAbBbBAA");
}

TEST(TrainingPipeline, TheFirstStageHoldsAsManyMicroBatchesAsThereAreStages) {
  using namespace llama_8b;
  const Json answer = train_8b("--pp 4 --global-batch 32");
  std::vector<int> in_flight;
  for (const Json& stage : answer["stages"]) in_flight.push_back(stage["in_flight"]);
  EXPECT_THAT(in_flight, ElementsAre(4, 3, 2, 1));
  // Two streams and their norms; queries, keys, values and attention's result; gate, up and their product.
  const double layer = 2 * 4096 * ((4 * hidden) + (2 * hidden) + (2 * keys) + (3 * intermediate));
  EXPECT_EQ(number_at(answer, "/capacity/at_peak/saved_activations_bytes"), 4 * 8 * layer);
}

TEST(TrainingPipeline, InterleavingDividesTheBubble) {
  const Scratch scratch;
  // With so few words, the ends cost next to nothing.
  write_file("even.json", R"({"model_type": "llama", "hidden_size": 8192, "intermediate_size": 28672,
      "num_hidden_layers": 32, "num_attention_heads": 64, "vocab_size": 16})");
  for (const int chunks : {1, 2, 4}) {
    const Json answer = ask_json(
        "train even.json --device h100-sxm --engine megatron --pp 4 --global-batch 8 "
        "--virtual-stages " +
        std::to_string(chunks));
    const double bubble = 3.0 / (8 * chunks);
    EXPECT_NEAR(number_at(answer, "/step/floor_s") / number_at(answer, "/step/resource_floor_s/compute"),
                1 + bubble, 1e-3);
    const double passes =
        number_at(answer, "/forward/estimate_s") + number_at(answer, "/backward/estimate_s");
    EXPECT_NEAR(number_at(answer, "/bubble_s") / passes, bubble, 0.05 * bubble);
  }
}

TEST(TrainingPipeline, TheLastStageIsRelievedOfWhatItsHeadWeighs) {
  EXPECT_THAT(layers_beside_head(32, {.pipeline = 4}, 4), ElementsAre(9, 9, 9, 5));
  EXPECT_THAT(layers_beside_head(8, {.pipeline = 2, .virtual_stages = 2}, 4), ElementsAre(3, 2, 3, 0));
  EXPECT_THAT(layers_beside_head(6, {.pipeline = 3}, 50), ElementsAre(3, 3, 0));
  EXPECT_THAT(layers_beside_head(32, {.pipeline = 4}, 0.9), ElementsAre());
  EXPECT_THAT(train_8b("--pp 4 --global-batch 32 --recompute full")["advice"].dump(),
              HasSubstr("--stage-layers"));
}

TEST(TrainingPipeline, StagesMayBeUnevenAndTheBusiestSetsThePace) {
  EXPECT_EQ(train_8b("--pp 3")["inputs"]["stage_layers"], "11,11,10");
  const Json even = train_8b("--pp 2 --global-batch 64");
  const Json balanced = train_8b("--stage-layers 17,15 --global-batch 64");
  EXPECT_EQ(even["busiest_stage"], 1);
  EXPECT_LT(balanced["step"]["floor_s"], even["step"]["floor_s"]);
  EXPECT_EQ(balanced["model_flops"], even["model_flops"]);
}

}  // namespace
}  // namespace tierline::test
