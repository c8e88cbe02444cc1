#include "tierline/serve/server.hpp"

#include <algorithm>

#include "tierline/core/limits.hpp"
#include "tierline/study/capacity.hpp"
#include "tierline/study/engine_capacity.hpp"
#include "tierline/study/engine_limits.hpp"
#include "tierline/study/search.hpp"

namespace tierline {
namespace {

/// As one request, of which all but the last token is prompt.
Workload lone_request(Count tokens) { return {.input = tokens - 1, .output = 1}; }

/// An engine that has no default runs as many of the longest requests as fit.
void limit_sequences(Server& server, const EngineProfile& engine, Count clients) {
  const Deployment& deployment = server.deployment;
  const Parallelism& parallel = deployment.parallel;
  if (deployment.flags.max_sequences) {
    server.sequences = most_sequences(deployment).value_or(1);
  } else if (const auto usual = defaults_on(engine, deployment.machine).sequences) {
    server.sequences = *usual * parallel.attention_data;
  } else {
    const Count fitting = largest_batch(server.setup, deployment).value_or(max_count) / parallel.data;
    const Count wanted =
        std::min(ceil_div(clients, parallel.data), most_sequences(deployment).value_or(max_count));
    server.sequences = std::clamp<Count>(fitting, 1, wanted);
    server.sequences_fill_memory = fitting < wanted;
  }
}

PoolLayout tightest_pool(const Server& server, const StepLimits& limits) {
  const Deployment& deployment = server.deployment;
  const CacheDemand longest{.tokens = limits.context, .step_tokens = limits.tokens};
  std::vector<PoolLayout> pools;
  for (const Capacity& stage : stage_capacities(server.setup, deployment, deployment.workload)) {
    pools.push_back(
        lay_out_pool(shape_of(server.setup, stage.stage), paging_for(deployment), stage.pool, longest));
  }
  return std::ranges::max(pools, {}, [&](const PoolLayout& pool) {
    return sequence_bytes(pool, longest.tokens) / std::max(pool.capacity, Bytes{1});
  });
}

}  // namespace

Server start_server(Deployment deployment, const Requests& requests, Count clients) {
  const EngineProfile engine = deployment.engine.value_or(EngineProfile{});
  deployment.workload = lone_request(2);
  validate(deployment);
  Server server{.setup = set_up(deployment),
                .rules = engine.scheduling,
                .cuts_prompts = engine.cuts_prompts || deployment.flags.chunk_tokens};
  const Count most = longest_input(server.setup, deployment).value_or(limits::tokens) + 1;
  if (most == 1)
    server.obstacle =
        describe_shortage(deployment, capacity_for(server.setup, deployment, deployment.workload));
  server.deployment = std::move(deployment);
  if (most == 1) return server;

  Count longest = 2;
  for (const Request& request : requests.list) {
    if (const Count tokens = tokens_of(request); tokens <= most) longest = std::max(longest, tokens);
  }
  Workload& workload = server.deployment.workload;
  const Parallelism& parallel = server.deployment.parallel;
  workload = lone_request(longest);
  limit_sequences(server, engine, clients);
  const StepLimits limits = limits_for(server.deployment, workload);
  server.step_tokens = limits.tokens;
  server.pool = tightest_pool(server, limits);
  const auto too_long = first_where(2, most, [&](Count tokens) {
    return sequence_bytes(server.pool, most_cached(tokens)) > server.pool.capacity;
  });
  server.longest = too_long.value_or(most + 1) - 1;

  // Attention groups are taken to share the requests evenly, which makes one pool of theirs.
  server.pool.capacity = server.pool.capacity * parallel.attention_data;
  if (server.pool.sequences < ceil_div(server.sequences, parallel.attention_data)) {
    server.sequences = std::max<Count>(server.pool.sequences * parallel.attention_data, 1);
    server.sequences_fill_memory = true;
  }
  if (engine.paging.windows == Windows::slots)
    server.pool.capacity = std::min(server.pool.capacity, server.pool.page * server.sequences);
  return server;
}

}  // namespace tierline
