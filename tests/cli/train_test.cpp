#include "support/support.hpp"
#include "support/training.hpp"

namespace tierline::test {
namespace {

TEST(TrainCommand, AnImpossibleLayoutGetsTheNearestThatWork) {
  for (const auto& [flags, offer] : {
           std::pair("--tp 3", "--tp 2 or 4"),
           std::pair("--dp 8 --global-batch 20", "--global-batch 16 or 24, or --dp 5 or 10"),
           std::pair("--pp 3 --virtual-stages 2 --global-batch 8", "--global-batch 6 or 9"),
           std::pair("--cp 3", "--seq 4095 or 4098, or --cp 2 or 4"),
           std::pair("--pp 40", "--pp 34"),
           std::pair("--devices 7 --global-batch 8 --pp 1", "--devices 4 or 8"),
           std::pair("--devices 8 --dp 3", "--devices 8 is no multiple"),
           std::pair("--devices 8 --dp 8 --global-batch 63", "--global-batch 56 or 64, or --dp 1\n"),
           std::pair("--pp 20 --virtual-stages 2 --global-batch 40", "--pp 10, or --virtual-stages 1\n"),
           std::pair("--pp 40 --virtual-stages 40", "lower several"),
           std::pair("--cp 2 --attention naive", "needs flash attention"),
           std::pair("--lora-rank 8 --weights fp32", "change --precision"),
           std::pair("--lora-rank 8 --precision fp8", "add --weights fp8"),
           std::pair("--precision fp32 --gradients 16-bit", "they are fp32"),
           std::pair("--stage-layers 10,10", "32 layers in all"),
           std::pair("--virtual-stages 2", "add --pp 2"),
           std::pair("--ep 2", "no routed experts"),
           std::pair("--weights nf4", "add --lora-rank"),
           std::pair("--offload parameters --zero 1", "--zero 3"),
           std::pair("--engine vllm", "fsdp, torchtitan or megatron"),
           std::pair("--precision fp8 --device a100-sxm-80", "has no fp8 arithmetic"),
       }) {
    const Reply reply = ask(std::string("train llama-3.1-8b --device h100-sxm ") + flags);
    EXPECT_EQ(reply.code, 2) << flags;
    EXPECT_THAT(reply.err, HasSubstr(offer));
  }
  EXPECT_THAT(ask("train mixtral-8x7b --device h100-sxm --dp 8 --ep 3").err, HasSubstr("--ep 2 or 4"));
}

TEST(TrainCommand, AdviceCanBePastedAtTheEnd) {
  for (const std::string flags :
       {"--global-batch 8", "--tp 2 --dp 8 --pp 2 --global-batch 64 --fusion none"}) {
    const Json answer = train_8b(flags);
    ASSERT_GT(answer["advice"].size(), 3);
    for (const Json& advice : answer["advice"]) {
      const Json changed = train_8b(flags + " " + advice["change"].get<std::string>());
      EXPECT_EQ(changed["step"]["estimate_s"], advice["estimate_s"]) << advice;
      EXPECT_EQ(changed["capacity"]["peak_bytes"], advice["peak_bytes"]) << advice;
    }
  }
}

TEST(TrainCommand, AdviceMakesRoomWhereItIsShort) {
  const Json answer = train_8b("--offload optimizer --host-memory 64GB");
  EXPECT_THAT(answer["advice"].dump(), AllOf(HasSubstr("adamw-8bit"), Not(HasSubstr("--recompute"))));
}

TEST(TrainCommand, SaysWhenALayoutLeavesDevicesIdle) {
  EXPECT_THAT(train_8b("--dp 6 --pp 4 --zero 1")["warnings"].dump(), HasSubstr("take 4 hosts of 8"));
  EXPECT_THAT(train_8b("--dp 8 --pp 3 --zero 1")["warnings"].dump(), Not(HasSubstr("hosts")));
}

TEST(TrainCommand, PartsAddUpToTheirWholes) {
  const Json answer = train_8b("--tp 2 --dp 2 --pp 2 --zero 1 --global-batch 16");
  const auto over_phases = [&](const std::string& field) {
    return number_at(answer, "/forward" + field) + number_at(answer, "/backward" + field) +
           number_at(answer, "/optimizer" + field);
  };
  for (const std::string field : {"/flops", "/bytes/memory", "/bytes/link"})
    EXPECT_DOUBLE_EQ(over_phases(field), number_at(answer, "/step" + field)) << field;
  EXPECT_NEAR(over_phases("/estimate_s") + number_at(answer, "/bubble_s"),
              number_at(answer, "/step/estimate_s"), 1e-9);
  double held = 0;
  for (const Json& bytes : answer["capacity"]["at_peak"]) held += bytes.get<double>();
  EXPECT_EQ(held, number_at(answer, "/capacity/peak_bytes"));
}

TEST(TrainCommand, ATechniqueThatWasNeverMeasuredWidensTheRange) {
  const Json lora = train_8b("--dp 8 --engine fsdp --lora-rank 8");
  const Json full = train_8b("--dp 8 --engine fsdp");
  const auto width = [](const Json& run) {
    return number_at(run, "/step/high_s") / number_at(run, "/step/estimate_s");
  };
  EXPECT_GT(width(lora), width(full));
  EXPECT_THAT(lora["step"]["doubts"].dump(), HasSubstr("adapters"));
  EXPECT_THAT(full["step"]["doubts"].dump(), Not(HasSubstr("technique")));
}

}  // namespace
}  // namespace tierline::test
