// Splits over devices and hosts, against figures worked by hand. T-numbers name the cases.
#include <numeric>

#include "support/deployments.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/lower/single_operator.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/model/load.hpp"
#include "tierline/program/residency.hpp"
#include "tierline/study/headroom.hpp"

namespace tierline::test::placement {
namespace {

using enum Resource;

Deployment split_as(const char* preset, const char* device_id, Parallelism parallel,
                    Workload workload = {1, 1, 2}) {
  Deployment deployment = deploy(preset, device_id, workload);
  deployment.parallel = std::move(parallel);
  return deployment;
}

double sent_by(const Evaluation& evaluation, std::string_view op, Resource over) {
  const auto groups = group_by(Grouping::op, evaluation.phases[PhaseKind::decode].ledger,
                               listing_of(evaluation, PhaseKind::decode));
  return std::ranges::find(groups, op, &Group::name)->totals.compulsory[over].value;
}

TEST(Placement, T3KvHeadsAreCopied) {
  for (const auto& [ranks, bytes] : {std::pair(1, 98'304), std::pair(4, 24'576), std::pair(8, 24'576)})
    EXPECT_EQ(evaluate(split_as("qwen3-30b-a3b", "h100-sxm", {ranks})).capacity.kv_per_token.value, bytes);
}

TEST(Placement, T5ALatentIsWholeOnEveryRankThatServesItsSequence) {
  Deployment deployment = split_as("deepseek-v3", "h200", {8}, {8, 163'840, 1});
  EXPECT_EQ(evaluate(deployment).capacity.held.kv.value, 8 * 11'513'364'480);
  deployment.parallel.attention_data = 8;
  EXPECT_EQ(evaluate(deployment).capacity.held.kv.value, 11'513'364'480);
  deployment.workload.batch = 9;  // the busiest has two
  EXPECT_EQ(evaluate(deployment).capacity.held.kv.value, 2 * 11'513'364'480);
}

TEST(Placement, T35StagesHoldTheirOwnEndsAndTakeTurnsInDecode) {
  const Evaluation four = evaluate(split_as("llama-3.1-8b", "h100-sxm", {.pipeline = 4}, {1, 4096, 2}));
  std::vector<Count> weights(4);
  std::ranges::transform(four.setup.stages, weights.begin(),
                         [](const Program& stage) { return weight_bytes(stage).value; });
  EXPECT_THAT(weights, ElementsAre(4'540'465'152, 3'489'792'000, 3'489'792'000, 4'540'473'344));
  EXPECT_EQ(four.capacity.held.weights.value, 4'540'473'344);

  const Evaluation one = evaluate(split_as("llama-3.1-8b", "h100-sxm", {}, {1, 4096, 2}));
  const auto ratio = [&](PhaseKind kind) {
    return four.phases[kind].floor.time / one.phases[kind].floor.time;
  };
  EXPECT_NEAR(ratio(PhaseKind::decode), 1, 1e-12);
  EXPECT_NEAR(ratio(PhaseKind::prefill), 0.25, 1e-4);
}

TEST(Placement, ATiedTableIsOnBothEndsOfAPipeline) {
  const auto stages = set_up(split_as("llama-3.2-1b", "h100-sxm", {.pipeline = 2})).stages;
  EXPECT_EQ((weight_bytes(stages[0]) + weight_bytes(stages[1])).value,
            2 * (1'235'814'400LL + (128'256LL * 2048)));
}

TEST(Placement, UnevenStagesFollowTheEngineOrTheUser) {
  EXPECT_THAT(deal_layers(62, 4, Dealing::before_last), ElementsAre(15, 16, 16, 15));
  EXPECT_THAT(deal_layers(62, 4, Dealing::first), ElementsAre(16, 16, 15, 15));
  EXPECT_THAT(deal_layers(62, 4, Dealing::last), ElementsAre(15, 15, 16, 16));
  EXPECT_THAT(deal_layers(80, 6, Dealing::with_head), ElementsAre(14, 13, 14, 13, 14, 12));

  const Capacity capacity =
      evaluate(split_as("llama-3.1-8b", "h100-sxm", {.pipeline = 3, .stage_layers = {2, 28, 2}})).capacity;
  EXPECT_EQ(capacity.stage, 1U);
  EXPECT_EQ(capacity.held.weights.value, 28 * 436'224'000LL);
  EXPECT_EQ(capacity.kv_per_token.value, 28 * 4096);
}

TEST(Placement, EachRankSendsItsSliceToTheNextStage) {
  const Deployment deployment = split_as("llama-3.1-70b", "h100-sxm", {4, 4});
  const auto stages = set_up(deployment).stages;
  const auto over = [&](std::size_t stage, Resource resource) {
    const auto groups =
        group_by(Grouping::op, price(stages[stage], decode_step(3, 9), deployment.machine), stages[stage]);
    return std::ranges::find(groups, "stage_send", &Group::name)->totals.compulsory[resource].value;
  };
  EXPECT_EQ(over(0, link), 3 * 8192 * 2 / 4);
  EXPECT_EQ(over(1, network), 3 * 8192 * 2 / 4);
  EXPECT_EQ(over(1, link), 0);
  EXPECT_EQ(host_count(deployment), 2);
  EXPECT_EQ(link_after(device("a100-pcie-80"), 1, 0), link);  // bridged in pairs
  EXPECT_EQ(link_after(device("a100-pcie-80"), 1, 1), host_link);
  EXPECT_EQ(link_after(device("gb200"), 4, 0), link);
}

TEST(Placement, ReplicasShareTheBatchAndNothingElse) {
  const Evaluation three = evaluate(split_as("llama-3.1-8b", "h100-sxm", {.data = 3}, {10, 100, 2}));
  const Evaluation one = evaluate(split_as("llama-3.1-8b", "h100-sxm", {}, {4, 100, 2}));
  EXPECT_EQ(three.phases[PhaseKind::request].floor.time, one.phases[PhaseKind::request].floor.time);
  EXPECT_EQ(required(three.capacity), required(one.capacity));
  EXPECT_DOUBLE_EQ(ceiling_in_all(three, PhaseKind::decode) / ceiling_in_all(one, PhaseKind::decode), 2.5);
}

TEST(Experts, T25TheBusiestRankDecides) {
  const Evaluation eight = evaluate(split_as("qwen3-30b-a3b", "h100-sxm", {.tensor = 8, .expert = 8}));
  constexpr double one_expert = 48.0 * 3 * 2048 * 768 * 2;
  EXPECT_NEAR(role_traffic(eight, PhaseKind::decode, Role::experts, memory) / one_expert, 2.530, 0.0005);
  EXPECT_EQ(resident_bytes(eight.setup.stages[0], Role::experts).value, 16 * one_expert);
  EXPECT_EQ(busiest_experts({128, 8, parse_routing("balanced"), 8}, 1), 1);
  EXPECT_DOUBLE_EQ(busiest_experts({4, 2, {}, 2}, 1), 4.0 / 3);  // two of the six pairs lie on one rank
}

/// The mean over many steps of the most experts, and the most rows, on one rank.
std::pair<double, double> simulate_routing(const ExpertBank& bank, Count tokens, Random& random) {
  constexpr int steps = 400;
  std::vector<Count> order(bank.experts);
  std::iota(order.begin(), order.end(), 0);
  std::pair<double, double> mean;
  for (int step = 0; step < steps; ++step) {
    std::vector<Count> loads(bank.experts);
    for (Count draw = 0; draw < tokens * bank.top_k; ++draw) {
      const Count place = draw % bank.top_k;
      std::swap(order[place], order[random.between(place, bank.experts - 1)]);
      ++loads[order[place]];
    }
    std::vector<double> experts(bank.parts);
    std::vector<double> rows(bank.parts);
    for (Count expert = 0; expert < bank.experts; ++expert) {
      experts[expert % bank.parts] += loads[expert] > 0 ? 1 : 0;
      rows[expert % bank.parts] += static_cast<double>(loads[expert]);
    }
    mean.first += std::ranges::max(experts) / steps;
    mean.second += std::ranges::max(rows) / steps;
  }
  return mean;
}

TEST(Experts, ImbalanceAgreesWithSimulatedRouting) {
  Random random(25);
  for (const ExpertBank& bank :
       {ExpertBank{128, 8, {}, 8}, ExpertBank{256, 8, {}, 32}, ExpertBank{8, 2, {}, 4},
        ExpertBank{60, 4, {}, 8}, ExpertBank{2048, 8, {}, 4}}) {
    for (const Count tokens : {1, 4, 16, 128}) {
      const auto [experts, rows] = simulate_routing(bank, tokens, random);
      SCOPED_TRACE(testing::Message() << bank.experts << " experts, " << tokens << " tokens");
      EXPECT_NEAR(busiest_experts(bank, static_cast<double>(tokens)) / experts, 1, 0.05);
      EXPECT_NEAR(busiest_rows(bank, static_cast<double>(tokens)) / rows, 1, 0.05);
    }
  }
}

TEST(Experts, ATokenTravelsOnlyToRanksThatHaveItsExperts) {
  // Mixtral: a token misses a rank's one expert with a chance of 6/8, and a host's four with 6/28.
  Deployment deployment =
      split_as("mixtral-8x7b", "h100-sxm", {.tensor = 8, .expert = 8, .attention_data = 8}, {80, 1, 2});
  constexpr double own_rows = 32 * 10 * 4096 * 2;
  EXPECT_DOUBLE_EQ(sent_by(evaluate(deployment), "expert_dispatch", link), own_rows * 7 * 0.25);
  EXPECT_DOUBLE_EQ(sent_by(evaluate(deployment), "expert_return", link), own_rows * 7 * 0.25);
  deployment.machine.topology.devices_per_host = 4;
  EXPECT_DOUBLE_EQ(sent_by(evaluate(deployment), "expert_dispatch", network), own_rows * 22 / 28);
  deployment.parallel.expert = 1;  // each rank has a slice of every expert
  EXPECT_DOUBLE_EQ(sent_by(evaluate(deployment), "expert_dispatch", network), own_rows);
  EXPECT_DOUBLE_EQ(sent_by(evaluate(deployment), "expert_dispatch", link), own_rows * 2 * 3);
}

TEST(Splits, AnImpossibleOneOffersThoseThatWork) {
  const auto refusal_of = [](const char* preset, const Parallelism& parallel) {
    return REFUSAL(require_splittable(load_preset(preset), parallel));
  };
  EXPECT_THAT(refusal_of("qwen2.5-7b", {8}), HasSubstr("--tp 4 --pp 2 has the same 8 devices"));
  EXPECT_THAT(refusal_of("qwen3-30b-a3b", {.tensor = 4, .expert = 8}),
              AllOf(HasSubstr("use --ep 1, 2 or 4"), HasSubstr("with --tp 8")));
  EXPECT_THAT(refusal_of("mixtral-8x7b", {.tensor = 16, .expert = 16}), HasSubstr("use --ep 1, 2, 4 or 8"));
  EXPECT_THAT(refusal_of("qwen3-8b", {.tensor = 2, .attention_data = 2}),
              HasSubstr("no routed experts; use --attention-dp 1"));
  EXPECT_THAT(refusal_of("qwen3-8b", {.pipeline = 37}), HasSubstr("use --pp 1 to 36"));
  EXPECT_THAT(refusal_of("qwen3-8b", {.pipeline = 2, .stage_layers = {20, 20}}),
              HasSubstr("36 layers in all"));
}

Phase collective_on(const Machine& machine, Collective::Kind kind, Count ranks) {
  const SingleOperator op = lower_collective({kind, ranks}, {1'600'000});
  return price_phase(op.program, op.step, machine, Overlap::full);
}

TEST(Collectives, EachSendsItsShareOverEachLevel) {
  using enum Collective::Kind;
  const auto sent = [](Collective::Kind kind) {
    const Totals totals = collective_on(device("h100-sxm"), kind, 16).totals;
    return std::pair(totals.compulsory[link].value, totals.compulsory[network].value);
  };
  EXPECT_THAT(sent(all_reduce), testing::Pair(2'800'000, 200'000));
  EXPECT_THAT(sent(all_gather), testing::Pair(1'400'000, 100'000));
  EXPECT_THAT(sent(reduce_scatter), testing::Pair(1'400'000, 100'000));
  EXPECT_THAT(sent(all_to_all), testing::Pair(700'000, 800'000));
}

TEST(Collectives, TheWiringSetsTheRateAndARingForwards) {
  Machine machine = device("h100-sxm");
  const auto microseconds = [&](Fabric fabric, Collective::Kind kind, Count ranks) {
    machine.topology.fabric = fabric;
    return 1e6 * collective_on(machine, kind, ranks).floor.by_resource[link].value;
  };
  using enum Collective::Kind;
  EXPECT_DOUBLE_EQ(microseconds(Fabric::switched, all_reduce, 2), 1600.0 / 450);
  EXPECT_DOUBLE_EQ(microseconds(Fabric::mesh, all_reduce, 2), 1600.0 * 7 / 450);
  EXPECT_DOUBLE_EQ(microseconds(Fabric::ring, all_reduce, 2), 1600.0 * 2 / 450);
  EXPECT_DOUBLE_EQ(microseconds(Fabric::mesh, all_to_all, 8), 1400.0 / 450);
  EXPECT_DOUBLE_EQ(microseconds(Fabric::ring, all_to_all, 8), 200.0 * (1 + 2 + 3 + 4 + 3 + 2 + 1) / 450);
}

TEST(Collectives, StagingPassesThroughTheHostsMemory) {
  Machine machine = device("rtx-4090");
  override_figure(machine, "devices_per_host=2", "test");
  EXPECT_EQ(collective_on(machine, Collective::Kind::all_reduce, 4).totals.compulsory[host].value, 0);
  override_figure(machine, "host_staging=true", "test");
  const Totals totals = collective_on(machine, Collective::Kind::all_reduce, 4).totals;
  EXPECT_EQ(totals.compulsory[network].value, 800'000);
  EXPECT_EQ(totals.compulsory[host_link].value, 1'600'000 + 800'000);
  EXPECT_EQ(totals.compulsory[host].value, (2 * 1'600'000) + (4 * 800'000));
}

TEST(Headroom, BurstsAndFailedHostsLoadTheReplicasThatAreLeft) {
  // Six replicas, two to a host. 60 sequences become 75 in a burst: 13 each, or 19 on the four that are left.
  Deployment deployment = split_as("llama-3.1-70b", "h100-sxm", {.tensor = 4, .data = 6}, {60, 1000, 101});
  deployment.headroom = {.burst = 0.25, .failed_hosts = 1};
  const Evaluation evaluation = evaluate(deployment);
  const Growth growth = growth_for(evaluation.setup, deployment, evaluation.capacity);
  constexpr Count token = 81'920;
  EXPECT_EQ(growth.even_share.value, (141'107'412'992 / 4) + (token * 10 * 1000));
  EXPECT_EQ(growth.uneven.value, 161 * 8192 * 2 * 3 / 4);  // the norms
  EXPECT_EQ(growth.kv_growth.value, token * 10 * 100);
  EXPECT_EQ(growth.burst.value, token * 3 * 1100);
  EXPECT_EQ(growth.failed_hosts.value, token * 6 * 1100);

  deployment.headroom.failed_hosts = 3;
  EXPECT_THAT(REFUSAL(evaluate(deployment)), AllOf(HasSubstr("no replica would be left"), HasSubstr("--dp")));
}

TEST(Placement, StagesTogetherDoTheWorkOfTheWholeModel) {
  Random random(26);
  for (int trial = 0; trial < 60; ++trial) {
    Deployment deployment = random_deployment(random);
    deployment.model.tied_head = false;
    const Program whole = program_of(deployment);
    deployment.parallel.pipeline = random.between(1, std::min<Count>(layer_count(deployment.model), 9));
    const Step step = decode_step(random.scale(5), random.scale(10));
    Bytes held;
    Flops work;
    for (const Program& stage : set_up(deployment).stages) {
      held += weight_bytes(stage) + resident_bytes(stage, Role::kv_cache, step);
      work += totals_of(price(stage, step, deployment.machine)).matrix;
    }
    EXPECT_EQ(held, weight_bytes(whole) + resident_bytes(whole, Role::kv_cache, step)) << trial;
    EXPECT_NEAR(work / totals_of(price(whole, step, deployment.machine)).matrix, 1, 1e-12) << trial;
  }
}

}  // namespace
}  // namespace tierline::test::placement
