#include "tierline/serve/digest.hpp"

#include <algorithm>
#include <cmath>

#include "tierline/study/estimation.hpp"

namespace tierline {

void Digest::add(const Batch& batch, const StepCost& cost, const EnumMap<Measure, double>& weights) {
  auto& kinds = m_kinds[{has_prompts(batch), std::ilogb(evaluate(per_token, batch.step))}];
  const double chance = static_cast<double>(m_random()) / std::minstd_rand::modulus;
  for (const Measure measure : every<Measure>) {
    Kind& kind = kinds[measure];
    const Seconds added = cost.interval * weights[measure];
    kind.added += added;
    if (!(kind.added * chance < added)) continue;
    kind.example = batch;
    kind.cost = cost;
  }
}

Job Digest::job_for(const Server& server, Measure measure, Seconds value) const {
  constexpr std::size_t most_kinds = 5;
  constexpr double least_share = 0.03;
  std::vector<const Kind*> kinds;
  kinds.reserve(m_kinds.size());
  for (const auto& each : m_kinds) kinds.push_back(&each.second[measure]);
  std::ranges::stable_sort(kinds, std::greater(), [](const Kind* kind) { return kind->added.value; });
  Seconds kept;
  std::size_t count = 0;
  while (count < std::min(kinds.size(), most_kinds) && kinds[count]->added > kept * least_share)
    kept += kinds[count++]->added;

  const Deployment& deployment = server.deployment;
  Job job{.platform = platform_of(deployment),
          .chip = chip_of(deployment.machine),
          .gaps = gaps_of(deployment, PhaseKind::request)};
  // Only servers were measured under load. Any other engine keeps the ranges of its fixed batches.
  constexpr EnumMap<Measure, Subject> subjects{
      {Subject::served_ttft, Subject::served_tpot, Subject::served_duration}};
  if (is_gpu_server(timed_engine(deployment).kind) && !is_cpu(deployment.machine))
    job.subject = subjects[measure];
  for (const Kind* kind : std::span(kinds).first(count)) {
    const double times = (value / kind->cost.latency) * (kind->added / kept);
    append(job.timeline, timeline_of(server, kind->example), times);
    job.floor += kind->cost.floor * times;
  }
  return job;
}

}  // namespace tierline
