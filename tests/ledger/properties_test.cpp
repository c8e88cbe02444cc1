// What must hold for any model, device and plan. Each trial is named by its number under a fixed seed.
#include "support/deployments.hpp"

namespace tierline::test {
namespace {

constexpr double rounding = 1e-12;

void for_random_deployments(unsigned seed, int trials,
                            const std::function<void(Deployment&, Random&)>& check) {
  Random random(seed);
  for (int trial = 0; trial < trials && !testing::Test::HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    Deployment deployment = random_deployment(random);
    check(deployment, random);
  }
}

Step random_step(Random& random) {
  Step step;
  for (Count groups = random.between(1, 3); groups > 0; --groups) {
    step.groups.push_back({random.scale(7), random.scale(13), random.scale(15) - 1, random.between(0, 1)});
  }
  return step;
}

Totals totals_for(const Deployment& deployment, const Step& step) {
  return totals_of(price(program_of(deployment), step, deployment.machine));
}

bool has_chunked_attention(const Model& model) {
  return std::ranges::any_of(model.groups, [](const LayerGroup& group) {
    const auto* attention = std::get_if<AttentionMixer>(&group.layer.mixer);
    return attention != nullptr && attention->chunked;
  });
}

TEST(Properties, FusionNeverRaisesCompulsoryBytesOrChangesTheWork) {
  for_random_deployments(3, 300, [](Deployment& deployment, Random& random) {
    const Step step = random_step(random);
    deployment.fusion = Fusion::none;
    deployment.attention = AttentionKernel::naive;
    const Totals naive = totals_for(deployment, step);
    deployment.attention = AttentionKernel::flash;
    const Totals unfused = totals_for(deployment, step);
    deployment.fusion = Fusion::full;
    const Totals fused = totals_for(deployment, step);
    for (const Resource resource : every<Resource>) {
      EXPECT_LE(fused.compulsory[resource].value, unfused.compulsory[resource].value) << name_of(resource);
      EXPECT_LE(unfused.compulsory[resource].value, naive.compulsory[resource].value) << name_of(resource);
    }
    EXPECT_LT(fused.scheduled[Resource::memory].value, unfused.scheduled[Resource::memory].value);
    EXPECT_NEAR(fused.matrix / naive.matrix, 1, rounding);
  });
}

TEST(Properties, ScheduledIsNeverUnderCompulsoryInAnyRow) {
  for_random_deployments(4, 300, [](const Deployment& deployment, Random& random) {
    const Program program = program_of(deployment);
    const Ledger ledger = price(program, random_step(random), deployment.machine);
    for (const TrafficRow& row : ledger.traffic) {
      ASSERT_GE(row.compulsory.value, 0);
      ASSERT_GE(row.scheduled.value, row.compulsory.value)
          << program.operators[row.op].name << " " << program.tensors[row.tensor].name;
    }
    for (const WorkRow& row : ledger.work)
      ASSERT_GE(row.scheduled_matrix.value, row.matrix.value) << program.operators[row.op].name;
  });
}

TEST(Properties, NoMoreCrossesAnOuterBoundaryThanAnInnerOne) {
  for_random_deployments(5, 300, [](const Deployment& deployment, Random& random) {
    const Totals totals = totals_for(deployment, random_step(random));
    Resource inner = Resource::registers;
    for (const Resource outer : {Resource::sram, Resource::l2, Resource::llc, Resource::memory}) {
      if (!deployment.machine.tiers[outer]) continue;
      EXPECT_LE(totals.compulsory[outer].value, totals.compulsory[inner].value) << name_of(outer);
      EXPECT_LE(totals.scheduled[outer].value, totals.scheduled[inner].value) << name_of(outer);
      inner = outer;
    }
  });
}

TEST(Properties, TheFloorNeverFallsAsBatchOrContextGrows) {
  for_random_deployments(6, 150, [](Deployment& deployment, Random& random) {
    if (has_chunked_attention(deployment.model)) return;  // each new chunk starts cheap again
    deployment.workload.output += 1;
    const Evaluation before = evaluate(deployment);
    for (const auto grown : {&Workload::batch, &Workload::input, &Workload::output}) {
      Deployment larger = deployment;
      larger.workload.*grown += random.scale(10);
      const Evaluation after = evaluate(larger);
      for (const PhaseKind phase : every<PhaseKind>) {
        EXPECT_GE(after.phases[phase].floor.time / before.phases[phase].floor.time, 1 - rounding)
            << name_of(phase);
      }
    }
  });
}

// Otherwise an engine would beat the floor just by running the batch in parts.
TEST(Properties, AFusedFloorIsNoMoreThanThatOfItsParts) {
  for_random_deployments(11, 300, [](Deployment& deployment, Random& random) {
    deployment.fusion = Fusion::full;
    deployment.attention = AttentionKernel::flash;
    const Program program = program_of(deployment);
    const auto floor = [&](const SequenceGroup& group) {
      return price_phase(program, {{group}}, deployment.machine, deployment.overlap).floor.time;
    };
    const Count batch = random.scale(8);
    const Count parts = random.scale(6);
    const Count first = random.scale(14);
    const Count rest = random.scale(14);
    const Seconds whole = floor({batch * parts, first + rest, 0});
    const Seconds in_parts =
        (floor({batch, first, 0, 0}) + floor({batch, rest, first})) * static_cast<double>(parts);
    EXPECT_LE(whole / in_parts, 1 + rounding);
  });
}

TEST(Properties, EveryGroupingHasTheSameTotal) {
  for_random_deployments(7, 100, [](const Deployment& deployment, Random& random) {
    const Evaluation evaluation = evaluate(deployment);
    const Phase& phase = evaluation.phases[random.coin() ? PhaseKind::prefill : PhaseKind::request];
    for (const Grouping by : every<Grouping>) {
      const std::vector<Group> groups = group_by(by, phase.ledger, evaluation.setup.stages[0]);
      const auto expect_same = [&](const auto& measure) {
        double sum = 0;
        for (const Group& group : groups) sum += measure(group.totals).value;
        EXPECT_NEAR(sum, measure(phase.totals).value, rounding * sum) << name_of(by);
      };
      for (const Resource resource : every<Resource>) {
        expect_same([&](const Totals& totals) { return totals.compulsory[resource]; });
        expect_same([&](const Totals& totals) { return totals.scheduled[resource]; });
      }
      if (by == Grouping::op) expect_same([](const Totals& totals) { return totals.matrix; });
    }
  });
}

void expect_run_equals_its_steps(const Deployment& deployment, const Run& run) {
  const Program program = program_of(deployment);
  const Phase whole = price_run(program, run, deployment.machine, deployment.overlap);
  Seconds time;
  Traffic compulsory;
  Traffic scheduled;
  Flops work;
  for (Count i = 0; i < run.steps; ++i) {
    SequenceGroup group = run.first;
    group.cached_tokens += i * run.stride;
    const Phase step = price_phase(program, {{group}}, deployment.machine, deployment.overlap);
    time += step.floor.time;
    compulsory += step.totals.compulsory[Resource::memory];
    scheduled += step.totals.scheduled[Resource::memory];
    work += step.totals.matrix;
  }
  EXPECT_NEAR(whole.floor.time / time, 1, rounding);
  EXPECT_NEAR(whole.totals.compulsory[Resource::memory] / compulsory, 1, rounding);
  EXPECT_NEAR(whole.totals.scheduled[Resource::memory] / scheduled, 1, rounding);
  EXPECT_NEAR(whole.totals.matrix / work, 1, rounding);
}

TEST(Properties, DecodeEqualsTheSumOfItsSteps) {
  for_random_deployments(8, 60, [](const Deployment& deployment, Random& random) {
    expect_run_equals_its_steps(deployment,
                                {{deployment.workload.batch, 1, random.scale(12)}, random.scale(8)});
  });
}

TEST(Properties, ChunksAndVerificationsEqualTheSumOfTheirSteps) {
  for_random_deployments(11, 80, [](const Deployment& deployment, Random& random) {
    const Count tokens = random.scale(10);
    const Count cached = random.scale(12);
    expect_run_equals_its_steps(deployment, {{random.scale(4), tokens, cached, 1, random.between(0, cached)},
                                             random.scale(6),
                                             random.coin() ? tokens : 1});
  });
}

TEST(Properties, ALongRunOverShortChunksOfAttentionStaysExact) {
  Deployment deployment = deploy("llama-4-scout", "h100-sxm");
  for (LayerGroup& group : deployment.model.groups) {
    auto& attention = std::get<AttentionMixer>(group.layer.mixer);
    if (attention.chunked) attention.window = 12;
  }
  expect_run_equals_its_steps(deployment, {{3, 1, 5}, 400});
  expect_run_equals_its_steps(deployment, {{1, 8, 5}, 100, 8});
}

TEST(Properties, DecodeStaysExactAcrossAWindowEdgeAndAChangeOfLimit) {
  expect_run_equals_its_steps(deploy("mistral-7b-v0.1", "h100-sxm"), {{8, 1, 4000}, 200});

  const Deployment llama = deploy("llama-3.1-8b", "h100-sxm");
  const auto limit_at = [&](Count cached) {
    return limit_of(
        price_phase(program_of(llama), decode_step(512, cached), llama.machine, Overlap::full).floor);
  };
  ASSERT_EQ(limit_at(10), Resource::compute);
  ASSERT_EQ(limit_at(309), Resource::memory);
  expect_run_equals_its_steps(llama, {{512, 1, 10}, 300});
}

}  // namespace
}  // namespace tierline::test
