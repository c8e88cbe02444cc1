#include <array>

#include "support/support.hpp"
#include "support/training.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"
#include "tierline/train/assessment.hpp"
#include "tierline/train/layout_rules.hpp"
#include "tierline/train/layout_search.hpp"

namespace tierline::test {
namespace {

Training training_of(const char* model, const char* engine, Count global_batch) {
  return {.model = load_preset(model),
          .machine = load_device("h100-sxm"),
          .engine = find_profile(engine, Purpose::training),
          .sequence = 2048,
          .global_batch = global_batch};
}

TrainingLayout some_layout(Random& random, const Training& training) {
  const auto power = [&](Count most) { return Count{1} << random.between(0, most); };
  while (true) {
    TrainingLayout layout{.tensor = power(2),
                          .context = power(1),
                          .data = power(3),
                          .pipeline = random.between(1, 4),
                          .expert = power(2),
                          .virtual_stages = power(1),
                          .micro_batch = power(1),
                          .zero = random.between(0, 3),
                          .recompute = random.pick(every<Recompute>),
                          .sequence_parallel = random.coin()};
    if (is_possible(training, layout)) return layout;
  }
}

void expect_sound(const Assessment& run) {
  const Estimate& estimate = run.step.estimate;
  EXPECT_LE(run.trial.floor.time, estimate.low);
  EXPECT_LE(estimate.low, estimate.time);
  EXPECT_LT(estimate.time, estimate.high);
  EXPECT_EQ(run.trial.time, estimate.time);
  EXPECT_LE(run.model_work, run.hardware_work);
  EXPECT_LE(run.hardware_work / run.peak, run.trial.floor.time * (1 + 1e-9));
  for (const Moment& moment : run.memory.fullest.moments) EXPECT_LT(sum_of(moment.held), run.trial.peak);
}

TEST(TrainingLayouts, NoneChangesTheModelsWorkOrBeatsItsFloor) {
  Random random(9);
  for (const char* model : {"llama-3.2-1b", "qwen3-30b-a3b", "gemma-3-4b", "nemotron-3-nano-30b-a3b"}) {
    const Training training =
        training_of(model, random.pick(std::array{"fsdp", "torchtitan", "megatron"}), 192);
    const Assessment alone = assess(training, {});
    for (int round = 0; round < 8; ++round) {
      const TrainingLayout layout = some_layout(random, training);
      SCOPED_TRACE(model + (" " + flags_of(layout)));
      const Assessment run = assess(training, layout);
      expect_sound(run);
      EXPECT_EQ(run.trainable, alone.trainable);
      EXPECT_NEAR(run.model_work / alone.model_work, 1, 1e-9);
    }
  }
}

TEST(TrainingLayouts, RecomputingNeverSavesMoreOrLowersTheWork) {
  Random random(10);
  for (const char* engine : {"torchtitan", "megatron"}) {
    Training training = training_of("mixtral-8x7b", engine, 192);
    for (int round = 0; round < 4; ++round) {
      training.attention = random.pick(every<AttentionKernel>);
      training.fusion = random.pick(every<Fusion>);
      TrainingLayout layout = some_layout(random, training);
      layout.pipeline = layout.virtual_stages = 1;
      std::vector<Bytes> saved;
      std::vector<double> work;
      for (const Recompute recompute : every<Recompute>) {
        layout.recompute = recompute;
        const Assessment run = assess(training, layout);
        saved.push_back(run.memory.fullest.saved);
        work.push_back(run.hardware_work.value);
      }
      EXPECT_TRUE(saved[0] >= saved[1] && saved[1] > saved[2]) << flags_of(layout);
      EXPECT_TRUE(work[0] <= work[1] && work[1] < work[2]) << flags_of(layout);
    }
  }
}

TEST(LayoutSearch, IsNotBeatenByLayoutsDrawnAtRandom) {
  Random random(11);
  const Training training = training_of("llama-3.1-8b", "torchtitan", 32);
  const LayoutTrial best = search_layouts(training, {}, 8).best.front();
  ASSERT_TRUE(best.fits);
  EXPECT_EQ(device_count(best.layout), 8);
  for (int rivals = 0; rivals < 30;) {
    const TrainingLayout layout = some_layout(random, training);
    if (device_count(layout) != 8) continue;
    const LayoutTrial rival = try_layout(training, layout);
    EXPECT_TRUE(!rival.fits || rival.time >= best.time) << flags_of(layout);
    ++rivals;
  }
}

TEST(LayoutSearch, KeepsTheFlagsThatAreGivenAndPrintsTheRest) {
  const Json found = train_8b("--devices 16 --global-batch 64 --tp 2 --recompute full");
  ASSERT_GT(found["layouts"].size(), 1);
  for (const Json& layout : found["layouts"]) {
    EXPECT_THAT(layout["flags"].get<std::string>(),
                AllOf(HasSubstr("--tp 2"), HasSubstr("--recompute full")));
    const Json again = train_8b("--global-batch 64 " + layout["flags"].get<std::string>());
    EXPECT_EQ(again["inputs"]["devices"], 16);
    EXPECT_EQ(again["step"]["estimate_s"], layout["estimate_s"]);
  }
}

TEST(LayoutSearch, AnswersWhenNothingFits) {
  const Reply reply = ask("train llama-3.1-70b --device h100-sxm --devices 2");
  EXPECT_EQ(reply.code, 0);
  EXPECT_THAT(reply.out, AllOf(HasSubstr("Too large"), HasSubstr("What would make room")));
}

}  // namespace
}  // namespace tierline::test
