#include <cmath>
#include <numeric>

#include "support/deployments.hpp"
#include "tierline/serve/bottleneck.hpp"
#include "tierline/serve/serving.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline::test {
namespace {

ServingQuestion small_server(const Load& load, std::string_view engine = "vllm@0.13") {
  ServingQuestion question{.deployment = deploy("llama-3.1-8b", "h100-sxm"), .load = load};
  question.deployment.engine = find_profile(engine);
  return question;
}

Service service_for(const ServingQuestion& question) {
  return start_service(question, requests_of(question.load));
}

Simulation run_closed(const Service& service, const Load& load) {
  return simulate(service, requests_of(load), {.concurrency = load.concurrency});
}

void leave_pages(Server& server, Count pages) { server.pool.capacity = server.pool.page * pages; }

Load replayed(std::vector<Request> list, std::vector<BlockId> blocks = {}) {
  return {.trace = std::make_shared<RequestTrace>(
              RequestTrace{.requests = {std::move(list), std::move(blocks), 512}})};
}

TEST(Simulation, OneRequestEqualsExplain) {
  Random random(3);
  int compared = 0;
  for (int trial = 0; trial < 400; ++trial) {
    Deployment deployment = with_engine(random_placement(random));
    deployment.workload = {1, 1 + random.scale(14), 1 + random.scale(5)};
    deployment.speculation.reset();
    deployment.headroom = {};
    if (REFUSAL((validate(deployment), plan_for(deployment))) != "accepted") continue;
    const Evaluation evaluation = evaluate(deployment);
    if (!fits(evaluation.capacity)) continue;
    SCOPED_TRACE(testing::Message() << trial << ": " << deployment.workload.input << " tokens in chunks of "
                                    << chunk_limit(deployment, deployment.workload).value_or(0) << ", stages "
                                    << deployment.parallel.pipeline);
    const Estimates estimates = estimates_of(deployment, evaluation);
    const Summary summary = serve({.deployment = deployment,
                                   .load = {.concurrency = 1, .requests = 1, .mean = deployment.workload}})
                                .summary;
    ASSERT_EQ(summary.completed, 1);
    // Explain sums many steps by quadrature, and takes the chunks in a pipeline to be of one length.
    const double tolerance = deployment.parallel.pipeline > 1 ? 0.1 : 0.01;
    EXPECT_NEAR(summary.first_token.value_or(Latencies{}).mean / estimates[PhaseKind::prefill].time, 1,
                tolerance);
    EXPECT_NEAR(summary.per_token.value_or(Latencies{}).mean / estimates[PhaseKind::decode].time, 1, 0.005);
    ++compared;
  }
  EXPECT_GT(compared, 60);
}

TEST(Simulation, FewStepsEqualExplainToTheLastDigits) {
  for (const Workload& workload : {Workload{1, 20'000, 5}, Workload{1, 3000, 2, 2048}, Workload{4, 128, 6}}) {
    ServingQuestion question =
        small_server({.concurrency = workload.batch, .requests = workload.batch, .mean = workload});
    question.deployment.workload = workload;
    const Estimates estimates = estimates_of(question.deployment, evaluate(question.deployment));
    EXPECT_NEAR(serve(question).summary.duration / estimates[PhaseKind::request].time, 1, 1e-12);
  }
}

TEST(Simulation, SpeculationYieldsItsExpectedTokens) {
  // Three drafts kept with a chance of a half yield 1 + 1/2 + 1/4 + 1/8 tokens a round.
  ServingQuestion question = small_server({.concurrency = 1, .requests = 1, .mean = {1, 100, 8000}});
  question.deployment.speculation = {Speculation::Drafter::model, deploy("llama-3.2-1b", "h100-sxm").model, 3,
                                     0.5};
  question.deployment.workload = question.load.mean;
  const Serving serving = serve(question);
  EXPECT_NEAR(8000.0 / static_cast<double>(serving.simulation.usage.steps), 1.875, 0.05);
  const Estimates estimates = estimates_of(question.deployment, evaluate(question.deployment));
  EXPECT_NEAR(serving.summary.duration / estimates[PhaseKind::request].time, 1, 0.03);
}

TEST(Simulation, AQueueWithFixedServiceTimeMatchesMD1) {
  Load load{.concurrency = 1, .requests = 1, .mean = {1, 512, 1}};
  ServingQuestion question = small_server(load);
  question.deployment.flags.max_sequences = 1;
  const Service service = service_for(question);
  const Seconds service_time = run_closed(service, load).duration;
  for (const double use : {0.3, 0.7}) {
    load = {.rate = RequestRate{use / service_time.value}, .requests = 40'000, .mean = load.mean};
    const Requests requests = requests_of(load);
    const Summary summary = summarize(simulate(service, requests, {}), requests);
    // Pollaczek and Khinchine.
    EXPECT_NEAR(summary.queueing.value_or(Latencies{}).mean / (service_time * (use / (2 * (1 - use)))), 1,
                0.06);
  }
}

/// Any engine, split, draft, router and load, with a cache that is far too small.
std::pair<Service, Load> random_service(Random& random) {
  Load load{.requests = random.between(1, 60),
            .mean = {1, 40 + random.scale(11), random.scale(7), random.coin() ? 0 : 32},
            .spread = 0.9,
            .seed = random.between(0, 1000)};
  if (random.coin()) {
    load.concurrency = random.scale(5);
  } else {
    load.rate = RequestRate{static_cast<double>(random.scale(10))};
  }
  ServingQuestion question =
      small_server(load, random.pick(std::array{"vllm", "vllm@0.6", "sglang", "tensorrt-llm", "llama.cpp"}));
  Deployment& deployment = question.deployment;
  deployment.parallel = {.pipeline = random.between(1, 3), .data = random.between(1, 3)};
  if (random.coin()) deployment.flags.chunk_tokens = 4 + random.scale(10);
  if (random.coin()) deployment.flags.max_sequences = random.scale(4);
  if (deployment.parallel.pipeline == 1 && random.coin())
    deployment.speculation = {.drafter = Speculation::Drafter::ngram};
  if (random.coin()) question.prefill = deployment;
  question.policy = random.pick(every<Policy>);
  Service service = service_for(question);
  for (Server* server : {&service.server, service.prefill ? &*service.prefill : &service.server})
    server->pool.capacity = scaled(sequence_bytes(server->pool, server->deployment.workload.input), 1.3);
  return {service, load};
}

TEST(Simulation, EveryRequestEndsAndLittlesLawHolds) {
  Random random(5);
  Count preemptions = 0;
  for (int trial = 0; trial < 150; ++trial) {
    SCOPED_TRACE(trial);
    const auto [service, load] = random_service(random);
    const Requests requests = requests_of(load);
    const Simulation run = simulate(service, requests, {.concurrency = load.concurrency});
    const Summary summary = summarize(run, requests);
    ASSERT_EQ(summary.completed, load.requests);
    double present = 0;
    Count generated = 0;
    for (const PoolView& pool : pools_of(service, run)) {
      const Gauges mean = pool.usage.history.mean();
      present += mean[Gauge::running] + mean[Gauge::waiting];
      generated += pool.usage.tally.output_tokens;
      preemptions += pool.usage.tally.preemptions;
      EXPECT_LE(pool.filled(pool.usage.history.peak()[Gauge::cache_used]), 1);
      EXPECT_LE(mean[Gauge::cache_wasted], mean[Gauge::cache_used]);
      EXPECT_EQ(pool.usage.history.last()[Gauge::cache_used], 0);
      EXPECT_EQ(pool.usage.history.last()[Gauge::cache_wasted], 0);
    }
    EXPECT_EQ(generated, summary.output_tokens);
    EXPECT_NEAR(
        present / (per_second(summary, summary.completed) * summary.whole.value_or(Latencies{}).mean.value),
        1, 1e-9);
  }
  EXPECT_GT(preemptions, 10);
}

TEST(Simulation, DecodesDrawOnTheBudgetBeforePrompts) {
  // The second prompt comes during the first step, and gets 99 of each 100 tokens: 99, 99, 52.
  ServingQuestion question = small_server(replayed({{{0}, 60, 10}, {{1e-6}, 250, 1}}));
  question.deployment.flags.chunk_tokens = 100;
  question.most_stints = 100;
  const auto steps_of = [&] {
    std::vector<std::array<Count, 3>> steps;
    const Serving serving = serve(question);
    steps.reserve(serving.simulation.usage.stints.size());
    for (const Stint& stint : serving.simulation.usage.stints)
      steps.push_back({stint.steps, stint.decoding, stint.prompt_tokens});
    return steps;
  };
  using Steps = std::vector<std::array<Count, 3>>;
  EXPECT_EQ(steps_of(), (Steps{{1, 0, 60}, {1, 1, 99}, {1, 1, 99}, {1, 1, 52}, {6, 1, 0}}));
  // This one had planned its second step by then.
  question.deployment.engine = find_profile("vllm@0.14");
  EXPECT_EQ(steps_of(), (Steps{{1, 0, 60}, {1, 1, 0}, {1, 1, 99}, {1, 1, 99}, {1, 1, 52}, {5, 1, 0}}));
  question.deployment.engine = find_profile("vllm@0.6");
  EXPECT_EQ(steps_of(), (Steps{{1, 0, 60}, {1, 0, 100}, {1, 0, 100}, {1, 0, 50}, {9, 1, 0}}));
}

TEST(Simulation, TheLatestRequestIsPreemptedAndComputedAgain) {
  // Five pages of 16. Both take two for their prompts, and the first a third. The second knows 33 tokens
  // then.
  const Load load{.concurrency = 2, .requests = 2, .mean = {1, 32, 20}};
  Service service = service_for(small_server(load));
  leave_pages(service.server, 5);
  const Simulation run = run_closed(service, load);
  EXPECT_EQ(run.fates[0].preemptions, 0);
  EXPECT_EQ(run.fates[1].preemptions, 1);
  EXPECT_EQ(run.usage.tally.recomputed_tokens, 33);
  EXPECT_EQ(run.usage.steps, 20 + 19);

  // TensorRT-LLM reserves the output, so its second request waits instead.
  service = service_for(small_server(load, "tensorrt-llm"));
  leave_pages(service.server, 3);
  const Simulation cautious = run_closed(service, load);
  EXPECT_EQ(cautious.usage.tally.preemptions, 0);
  EXPECT_EQ(cautious.fates[1].admitted, cautious.fates[0].finished);
}

TEST(Simulation, ARequestThatCanNeverFitIsRejected) {
  // The pool of an H100 holds under 500,000 tokens of this model.
  for (const char* engine : {"vllm", "tensorrt-llm", "llama.cpp"}) {
    const Summary summary =
        serve(small_server(replayed({{{0}, 100, 5}, {{1}, 900'000, 5}, {{2}, 5, 900'000}, {{3}, 100, 5}}),
                           engine))
            .summary;
    EXPECT_EQ(summary.rejected, 2) << engine;
    EXPECT_EQ(summary.completed, 2);
    EXPECT_EQ(summary.attainment, 0.5);
  }
}

TEST(Simulation, ARouterThatFollowsPrefixesReusesThem) {
  // Two conversations of two blocks each, in the order a a b b b a.
  std::vector<Request> list;
  for (const std::uint32_t first : {0, 0, 2, 2, 2, 0})
    list.push_back({{0.05 * static_cast<double>(list.size())}, 1100, 200, first, 2});
  ServingQuestion question = small_server(replayed(list, {0, 1, 2, 3}));
  question.deployment.parallel.data = 2;
  question.policy = Policy::prefix;
  EXPECT_EQ(serve(question).simulation.usage.tally.reused_tokens, 4 * 1024);
  question.policy = Policy::round_robin;
  EXPECT_EQ(serve(question).simulation.usage.tally.reused_tokens, 2 * 1024);
}

TEST(Simulation, ACacheCrossesTheLinkBetweenThePools) {
  ServingQuestion question = small_server({.concurrency = 1, .requests = 1, .mean = {1, 8192, 3}});
  const Summary together = serve(question).summary;
  question.prefill = question.deployment;
  EXPECT_EQ(service_for(question).link, Resource::link);
  question.link = Resource::network;
  const Serving apart = serve(question);
  // 8,192 tokens of 128 KiB, at 50 GB/s.
  const Seconds wire{8192.0 * 131'072 / 50e9};
  EXPECT_GE(apart.simulation.transfers, wire);
  EXPECT_LT(apart.simulation.transfers, wire * 2);
  EXPECT_NEAR((apart.summary.duration - together.duration) / apart.simulation.transfers, 1, 1e-9);
}

TEST(Simulation, APipelineKeepsEveryStageAtWork) {
  ServingQuestion question = small_server({.concurrency = 64, .requests = 64, .mean = {1, 16, 100}});
  question.deployment.parallel.pipeline = 2;
  question.most_stints = 1000;
  const Serving serving = serve(question);
  for (const Stint& stint : serving.simulation.usage.stints) EXPECT_LE(stint.decoding, 32);
  // Each half is in one stage while the other is in the other, so a token takes one pass and not two.
  question.load.concurrency = question.load.requests = 1;
  EXPECT_LT(serving.summary.duration / serve(question).summary.duration, 1.5);
}

TEST(Serving, TriesMoreRoomOnlyIfAsked) {
  ServingQuestion question = small_server({.concurrency = 32, .requests = 96, .mean = {1, 100, 50}});
  question.deployment.flags.max_sequences = 4;
  const Serving with = serve(question);
  question.tries_more_room = false;
  const Serving without = serve(question);
  EXPECT_TRUE(with.relieved);
  EXPECT_FALSE(without.relieved);
  EXPECT_EQ(without.summary.duration.value, with.summary.duration.value);
}

TEST(Serving, TellsCapacityFromBandwidthAndFromCompute) {
  const auto limit_of = [](Count clients, Workload mean, double fraction) {
    ServingQuestion question =
        small_server({.concurrency = clients, .requests = 3 * clients, .mean = mean, .spread = 0.2});
    question.deployment.flags.memory_fraction = fraction;
    question.deployment.flags.max_sequences = 32;
    const Serving serving = serve(question);
    if (serving.relieved) {
      EXPECT_LT(serving.relieved->duration, serving.summary.duration * 0.9);
    }
    return name_of(serving.bottleneck);
  };
  EXPECT_EQ(limit_of(32, {1, 1000, 300}, 0.9), "memory");
  EXPECT_EQ(limit_of(32, {1, 1000, 300}, 0.24), "kv_capacity");
  EXPECT_EQ(limit_of(32, {1, 4000, 4}, 0.9), "compute");
  EXPECT_EQ(limit_of(64, {1, 100, 50}, 0.9), "sequences");
}

TEST(Serving, FindsSaturationAndTheHighestRate) {
  // One request at a time makes an M/D/1 queue, in which a request waits not at all with a chance of 1 - use.
  ServingQuestion question = small_server({.concurrency = 1, .requests = 1, .mean = {1, 512, 1}});
  question.deployment.flags.max_sequences = 1;
  const Seconds service_time = serve(question).summary.duration;
  question.load = {.requests = 4000, .mean = question.load.mean};
  question.slo = {.first_token = service_time * 1.0001, .share = 0.6};
  question.finds_rate = true;
  const Serving found = serve(question);
  EXPECT_NEAR(found.saturation.value_or(Saturation{}).rate.value * service_time.value, 1, 0.001);
  EXPECT_NEAR(found.highest_rate.value_or(RequestRate{}).value * service_time.value, 0.4, 0.02);
  EXPECT_GE(found.summary.attainment, 0.6);
  EXPECT_EQ(found.highest_range.front().value, 0);
  EXPECT_GT(found.highest_range.back(), found.highest_rate);

  question.slo.first_token = service_time * 0.99;
  EXPECT_FALSE(serve(question).highest_rate);

  question.finds_rate = false;
  for (const auto& [use, steadiness] :
       {std::pair(0.8, Steadiness::steady), std::pair(1.1, Steadiness::overloaded)}) {
    question.load.rate = RequestRate{use / service_time.value};
    EXPECT_EQ(serve(question).steadiness, steadiness);
  }
}

TEST(Serving, SeesAQueueGrowInATraceTooShortToSaturateIt) {
  // A prompt of 2,048 tokens takes over 30 ms at the peak rate.
  std::vector<Request> list;
  list.reserve(600);
  for (int i = 0; i < 600; ++i) list.push_back({{i * 0.025}, 2048, 2});
  ServingQuestion question = small_server(replayed(list));
  question.deployment.machine = device("h200");
  const Serving serving = serve(question);
  EXPECT_EQ(serving.steadiness, Steadiness::overloaded);
  EXPECT_LT(serving.saturation.value_or(Saturation{{99}}).rate.value, 1 / 0.03);
}

TEST(Serving, ARunThatIsMostlyItsLastRequestIsTooShort) {
  std::vector<Request> list(40, {{}, 10, 4});
  ServingQuestion question = small_server(replayed(list));
  question.load.concurrency = 4;
  EXPECT_EQ(serve(question).steadiness, Steadiness::steady);
  list.back().output = 100;
  question.load.trace = replayed(list).trace;
  EXPECT_EQ(serve(question).steadiness, Steadiness::too_short);
}

TEST(Serving, ASlotKeepsOnlyItsLastPrompt) {
  // In the order a a b a.
  ServingQuestion question = small_server(
      replayed({{{0}, 600, 2, 0, 1}, {{1}, 600, 2, 0, 1}, {{2}, 600, 2, 1, 1}, {{3}, 600, 2, 0, 1}}, {0, 1}),
      "llama.cpp");
  question.deployment.flags.max_sequences = 1;
  EXPECT_EQ(serve(question).simulation.usage.tally.reused_tokens, 512);
}

TEST(Serving, BlamesThePoolThatHasLeastToSpare) {
  ServingQuestion question = small_server({.rate = RequestRate{2}, .requests = 50, .mean = {1, 8192, 100}});
  question.prefill = question.deployment;
  const Bottleneck bottleneck = serve(question).bottleneck;
  EXPECT_EQ(bottleneck.pool, 1);
  EXPECT_EQ(name_of(bottleneck), "compute");
}

TEST(Load, DrawsWhatWasAskedFor) {
  const auto moments_of = [](const std::vector<double>& values) {
    const auto count = static_cast<double>(values.size());
    const double mean = std::reduce(values.begin(), values.end()) / count;
    const double square = std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / count;
    return std::pair(mean, std::sqrt(square - (mean * mean)) / mean);
  };
  for (const Lengths lengths : every<Lengths>) {
    const Requests requests = requests_of({.rate = RequestRate{5},
                                           .burstiness = 0.25,
                                           .requests = 40'000,
                                           .mean = {1, 1000, 100},
                                           .spread = 0.6,
                                           .lengths = lengths});
    std::vector<double> gaps;
    std::vector<double> inputs;
    for (std::size_t i = 1; i < requests.list.size(); ++i) {
      gaps.push_back((requests.list[i].arrival - requests.list[i - 1].arrival).value);
      inputs.push_back(requests.list[i].input);
    }
    // A gamma distribution varies by one over the root of its shape, and a uniform one by its reach over
    // root 3.
    EXPECT_THAT(moments_of(gaps),
                testing::Pair(testing::DoubleNear(0.2, 0.006), testing::DoubleNear(2, 0.06)));
    EXPECT_THAT(moments_of(inputs),
                testing::Pair(testing::DoubleNear(1000, 10),
                              testing::DoubleNear(lengths == Lengths::uniform ? 0.346 : 0.6, 0.015)));
  }
}

TEST(Summary, PercentilesLieBetweenTheNearestTimes) {
  const Latencies latencies = latencies_of({{4}, {1}, {10}, {3}, {2}}).value_or(Latencies{});
  EXPECT_DOUBLE_EQ(latencies.mean.value, 4);
  EXPECT_DOUBLE_EQ(latencies.p50.value, 3);
  EXPECT_DOUBLE_EQ(latencies.p90.value, 7.6);
  EXPECT_DOUBLE_EQ(latencies.p99.value, 9.76);
}

}  // namespace
}  // namespace tierline::test
