#include <algorithm>

#include "support/support.hpp"
#include "tierline/program/attention_geometry.hpp"
#include "tierline/program/operators.hpp"

namespace tierline::test {
namespace {

TEST(Extents, SumOverAMixedBatch) {
  // Three sequences decoding, a prompt chunk that needs no logits, and two verifying five drafted tokens.
  const Step step{{{3, 1, 100}, {1, 40, 10, 0}, {2, 5, 20, 5}}};
  EXPECT_EQ(evaluate(per_token, step), 53);
  EXPECT_EQ(evaluate(per_output, step), 13);
  EXPECT_EQ(evaluate(fixed(7), step), 7);
  EXPECT_EQ(evaluate({Axis::context}, step), 303 + 50 + 50);
  EXPECT_EQ(evaluate({Axis::scores, 2}, step), 2 * (303 + 2000 + 250));
  EXPECT_EQ(evaluate({Axis::context, 1, 16}, step), 48 + 50 + 40);
  EXPECT_EQ(evaluate({Axis::retained, 1, 16}, step), 6 * 16);
}

TEST(AttentionGeometry, ClosedFormsEqualLoops) {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const Attention attention{.window = random.coin() ? random.scale(7) : no_window};
    const SequenceGroup group{1, random.scale(7), random.scale(7) - 1};
    const Count tile = random.scale(5);
    const Count end = group.cached_tokens + group.new_tokens;
    const auto first_seen = [&](Count query) { return std::max<Count>(query - (attention.window - 1), 0); };
    Count pairs = 0;
    for (Count query = group.cached_tokens; query < end; ++query) pairs += query + 1 - first_seen(query);
    Count keys = 0;
    for (Count query = group.cached_tokens; query < end; query += tile)
      keys += std::min(query + tile, end) - first_seen(query);
    ASSERT_EQ(attended_pairs(attention, group), pairs) << trial;
    ASSERT_EQ(keys_loaded(attention, group, tile), keys) << trial;
  }
}

TEST(AttentionGeometry, AChunkSeesOnlyItself) {
  Random random(12);
  for (int trial = 0; trial < 1000; ++trial) {
    const Attention attention{.window = random.scale(6), .reach = Reach::chunked};
    const SequenceGroup group{1, random.scale(8), random.scale(8) - 1};
    Count pairs = 0;
    for (Count i = 0; i < group.new_tokens; ++i) pairs += ((group.cached_tokens + i) % attention.window) + 1;
    ASSERT_EQ(attended_pairs(attention, group), pairs) << trial;
  }
}

TEST(AttentionGeometry, T30TopKCapsThePairs) {
  EXPECT_EQ(attended_pairs({.window = 2048, .reach = Reach::chosen}, {1, 32'768, 0}), 65'012'736);
}

TEST(Routing, ExpertsTouched) {
  const auto touched = [](const char* routing, double tokens) {
    return experts_touched({128, 8, parse_routing(routing)}, tokens);
  };
  EXPECT_NEAR(touched("uniform", 16), 82.42, 0.005);
  EXPECT_NEAR(touched("uniform", 64), 125.94, 0.005);
  EXPECT_EQ(touched("balanced", 10), 80);
  EXPECT_EQ(touched("balanced", 17), 128);
  EXPECT_NEAR(touched("power-law:1.2", 32), 104, 1);
  EXPECT_EQ(experts_touched({256, 8, parse_routing("power-law:0.6")}, 4), 32);  // no load rounds to one
  for (const char* routing :
       {"uniform", "balanced", "power-law:0.5", "power-law:1", "power-law:1.2", "power-law:2"}) {
    EXPECT_EQ(touched(routing, 1), 8);
    for (int tokens = 1; tokens < 600; ++tokens)
      ASSERT_LE(touched(routing, tokens), touched(routing, tokens + 1)) << routing << " " << tokens;
  }
  for (const char* routing : {"power-law", "power-law:x", "power-law:-1", "uniform:2"})
    EXPECT_THAT(REFUSAL(parse_routing(routing)), HasSubstr("is not a routing"));
}

TEST(AttentionGeometry, OnlyFlashSharesAKvHeadAmongItsQueryHeads) {
  Attention attention{.heads = 32, .kv_heads = 8};
  EXPECT_EQ(keys_loaded(attention, {1, 1, 999}, 128), 1000);
  attention.stage = Attention::Stage::scores;
  EXPECT_EQ(keys_loaded(attention, {1, 1, 999}, 128), 4000);
}

/// a = f(x) and b = g(a, x) may share a kernel; h(b) does not.
Program small_program(Fusion fusion) {
  ProgramBuilder builder(fusion);
  const TensorId x = builder.add(Tensor{.name = "x", .format = formats::bf16, .lifetime = Lifetime::step});
  const TensorId a = add_streaming(builder, "a", {x}, 1);
  const TensorId b = add_streaming(builder, "b", {a, x}, 1);
  builder.start_kernel();
  builder[add_streaming(builder, "c", {b}, 1)].lifetime = Lifetime::step;
  return std::move(builder).finish();
}

std::vector<Route> routes(const Operator& op) {
  std::vector<Route> all(op.operands.size());
  std::ranges::transform(op.operands, all.begin(), &Operand::route);
  return all;
}

TEST(Builder, FusionKeepsInTheKernelWhatNoOtherNeeds) {
  using enum Route;
  const Program fused = small_program(Fusion::full);
  EXPECT_EQ(kernel_count(fused), 2);
  EXPECT_THAT(routes(fused.operators[0]), ElementsAre(through_memory, in_kernel));
  EXPECT_THAT(routes(fused.operators[1]), ElementsAre(in_kernel, shared, through_memory));
  EXPECT_THAT(fused.tensors[0].consumers, ElementsAre(0, 1));
  EXPECT_EQ(fused.tensors[2].producer, 1U);

  const Program unfused = small_program(Fusion::none);
  EXPECT_EQ(kernel_count(unfused), 3);
  EXPECT_THAT(routes(unfused.operators[1]), testing::Each(through_memory));
}

}  // namespace
}  // namespace tierline::test
