#include "tierline/study/headroom.hpp"

#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

Bytes stored_on(const Setup& setup, std::size_t stage, const Deployment& deployment,
                const Workload& workload) {
  return stored_in(holdings_for(setup, stage, deployment, workload));
}

}  // namespace

Growth growth_for(const Setup& setup, const Deployment& deployment, const Capacity& capacity) {
  Workload admitted = deployment.workload;
  admitted.output = 1;
  const auto kept_by_host = [&](const Setup& of, const Deployment& under) {
    Bytes total;
    for (const Program& stage : of.stages) total += host_bytes(stage, last_step(of, under, admitted));
    return total;
  };
  Deployment unsplit = deployment;
  unsplit.parallel = {.data = deployment.parallel.data};
  const Setup whole = set_up(unsplit);
  const Bytes replica = stored_on(whole, 0, unsplit, admitted) + kept_by_host(whole, unsplit);
  const Bytes even_share{replica.value / replica_devices(deployment.parallel)};

  const auto here = [&](const Workload& workload) {
    return stored_on(setup, capacity.stage, deployment, workload);
  };
  const Bytes offloaded{kept_by_host(setup, deployment).value / deployment.parallel.pipeline};
  const Bytes at_start = here(admitted);
  const Bytes at_end = here(deployment.workload);
  const Bytes in_burst = here(at_peak(deployment, deployment.workload, {.burst = deployment.headroom.burst}));
  return {.even_share = even_share,
          .uneven = at_start + offloaded - even_share,
          .offloaded = Bytes{} - offloaded,
          .kv_growth = at_end - at_start,
          .burst = in_burst - at_end,
          .failed_hosts = stored_in(capacity.held) - in_burst};
}

}  // namespace tierline
