#include "tierline/serve/step_costs.hpp"

#include <limits>

#include "tierline/program/residency.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline {
namespace {

/// Calls `visit` with the programs, the step and the number of each kind of pass. A draft reads the prompts
/// with its first token, and then makes the others one at a time.
template <class Visit>
void for_each_pass(const Server& server, const Batch& batch, const Visit& visit) {
  visit(std::span(server.setup.stages), batch.step, 1);
  const auto& draft = server.setup.draft;
  if (!draft) return;
  Step step = batch.step;
  for (std::size_t i = 0; i < step.groups.size(); ++i) {
    SequenceGroup& group = step.groups[i];
    group = drafted_prompts(i < batch.decoding ? after_prompts(group, group.cached_tokens) : group,
                            server.deployment);
  }
  Count left = decode_tokens(server) - 1;
  if (has_prompts(batch)) {
    visit(std::span(&*draft, 1), step, 1);
    step.groups.resize(batch.decoding);
    --left;
  }
  if (left > 0 && batch.decoding > 0) visit(std::span(&*draft, 1), step, static_cast<double>(left));
}

}  // namespace

Timeline timeline_of(const Server& server, const Batch& batch) {
  Timeline timeline;
  for_each_pass(server, batch, [&](std::span<const Program> stages, const Step& step, double times) {
    timeline.push_back(pass_of({stages, server.deployment.machine, runs_llama_cpp(server.deployment)}, step));
    timeline.back().times = times;
  });
  return timeline;
}

std::size_t StepCosts::Hash::operator()(const Batch& batch) const {
  constexpr std::size_t prime = 1'099'511'628'211;
  std::size_t hash = 0;
  for (const SequenceGroup& group : batch.step.groups) {
    for (const Count each : {group.sequences, group.new_tokens, group.cached_tokens})
      hash = (hash + each) * prime;
  }
  return hash;
}

StepCosts::StepCosts(const Server& server)
    : m_server(&server), m_estimator(estimator_for(server.deployment)) {}

StepCost StepCosts::price(const Batch& batch) {
  Floor floor;
  Seconds slowest;
  for_each_pass(*m_server, batch, [&](std::span<const Program> stages, const Step& step, double times) {
    for (const Program& stage : stages) {
      const Floor own =
          price_phase(stage, step, m_server->deployment.machine, Overlap::full, Detail::floor).floor;
      accumulate(floor, own, {times});
      slowest = std::max(slowest, own.time * times);
    }
  });
  Timeline timeline = timeline_of(*m_server, batch);
  const Seconds latency = m_estimator.expected_time(timeline, floor.time);
  StepCost cost{latency, latency, floor.time, limit_of(floor)};
  if (m_server->setup.stages.size() > 1) {
    timeline.front().in_flight = std::numeric_limits<double>::infinity();
    cost.interval = m_estimator.expected_time(timeline, slowest);
  }
  return cost;
}

StepCost StepCosts::operator()(const Batch& batch) {
  constexpr std::size_t most_known = 1U << 16U;
  if (const auto known = m_known.find(batch); known != m_known.end()) return known->second;
  if (m_known.size() == most_known) m_known.clear();
  return m_known.emplace(batch, price(batch)).first->second;
}

// Each device receives its own part, and all do so at once, unless fewer devices must send those parts.
Seconds StepCosts::transfer(Count tokens, const Server& sender, Resource link) {
  const Step prompt = prefill_step(1, tokens);
  Bytes most;
  for (const Program& stage : m_server->setup.stages) {
    most = std::max(most, resident_bytes(stage, Role::kv_cache, prompt) +
                              resident_bytes(stage, Role::index_cache, prompt) +
                              resident_bytes(stage, Role::state, prompt));
  }
  const auto ranks_of = [](const Server& server) {
    const Parallelism& parallel = server.deployment.parallel;
    return static_cast<double>(attention_ranks(parallel) * parallel.pipeline);
  };
  const auto time_at = [&](const Server& end, Traffic bytes) {
    const Call call = send_call(bytes, link, end.deployment.machine);
    const Pass pass{.stages = {{call}}};
    return m_estimator.expected_time({&pass, 1}, std::get<TransferCall>(call.work).wire);
  };
  return std::max(time_at(*m_server, as_traffic(most)),
                  time_at(sender, as_traffic(most) * (ranks_of(*m_server) / ranks_of(sender))));
}

}  // namespace tierline
