#include "tierline/study/fit.hpp"

#include "support/deployments.hpp"
#include "tierline/machine/device_file.hpp"

namespace tierline::test::fitting {
namespace {

/// As `explain` judges it.
bool has_room(const Deployment& deployment) {
  validate(deployment);
  return fits(capacity_for(set_up(deployment), deployment, deployment.workload));
}

/// Every deployment that is one step better than `found`.
std::vector<Deployment> steps_beyond(const Deployment& given, Goal goal, const Fit& found) {
  Deployment next = found.deployment;
  switch (goal) {
    case Goal::context: ++next.workload.input; return {next};
    case Goal::batch: ++next.workload.batch; return {next};
    case Goal::gpu_layers: next.flags.gpu_layers = found.value + 1; return {next};
    case Goal::cpu_moe: --next.flags.cpu_moe; return {next};
    case Goal::devices: break;
  }
  std::vector<Deployment> fewer;
  const Count devices = next.parallel.tensor * next.parallel.pipeline;
  for (Count stages = 1; stages < devices && stages <= layer_count(next.model); ++stages) {
    for (const Parallelism& split : tensor_splits(given, stages)) {
      next.parallel = split;
      if (split.tensor * stages == devices - 1) fewer.push_back(next);
    }
  }
  return fewer;
}

TEST(Fit, WhatItReturnsFitsAndOneStepMoreDoesNot) {
  Random random(15);
  EnumMap<Goal, int> edges;
  for (int trial = 0; trial < 150 && !HasFailure(); ++trial) {
    Deployment deployment = random_placement(random);
    if (trial % 10 == 0) {  // random models seldom have experts that are large enough to matter
      deployment = deploy("qwen3-30b-a3b", "rtx-4090", deployment.workload);
      deployment.engine = find_profile("llama.cpp");
    }
    // A device of about the size that it needs makes every goal a real question.
    const Capacity capacity = capacity_for(set_up(deployment), deployment, deployment.workload);
    const Bytes size = required(capacity) - capacity.reserves.unused +
                       scaled(sum_of(capacity.held), static_cast<double>(random.between(0, 20)) / 20) -
                       scaled(sum_of(capacity.held), 0.5);
    override_figure(deployment.machine, "memory.capacity=" + std::to_string(size.value) + "B", "test");
    for (const auto& [goal, found, ideal] : fit_all(deployment, goals_for(deployment))) {
      SCOPED_TRACE(testing::Message() << trial << " " << name_of(goal));
      if (!found) continue;
      EXPECT_TRUE(has_room(found->deployment));
      EXPECT_TRUE(ideal.has_value());
      if (found->bound != Bound::memory) continue;
      for (const Deployment& beyond : steps_beyond(deployment, goal, *found)) EXPECT_FALSE(has_room(beyond));
      ++edges[goal];
    }
  }
  EXPECT_THAT(edges.values, testing::Each(testing::Gt(2)));
}

TEST(Fit, ContextByHand) {
  // 24,564 MiB less the weights and 8,192 tokens' activations, in tokens of 128 KiB. The last token is not
  // cached.
  constexpr Count cached = ((24'564LL << 20) - 16'060'522'496 - 369'098'752) / 131'072;
  EXPECT_EQ(fit(deploy("llama-3.1-8b", "rtx-4090"), Goal::context)->value, cached + 1);
  const auto whole = fit(deploy("llama-3.1-8b", "h100-sxm"), Goal::context);
  EXPECT_EQ(whole->value, 131'072);
  EXPECT_EQ(whole->bound, Bound::model);
  EXPECT_FALSE(fit(deploy("llama-3.1-70b", "rtx-4090"), Goal::context).has_value());
}

TEST(Fit, DevicesPreferRanksInAHostAndThenStages) {
  const auto split = [](const char* preset, const char* device_id) {
    const Parallelism found = fit(deploy(preset, device_id), Goal::devices)->deployment.parallel;
    return std::pair(found.tensor, found.pipeline);
  };
  EXPECT_THAT(split("llama-3.1-70b", "h100-sxm"), testing::Pair(2, 1));
  EXPECT_THAT(split("llama-3.1-405b", "h200"), testing::Pair(2, 3));  // 756 GiB, on devices of 140
  EXPECT_THAT(split("qwen3-8b", "h200"), testing::Pair(1, 1));
}

}  // namespace
}  // namespace tierline::test::fitting
