#include "tierline/sweep/points.hpp"

#include <mutex>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/parallel.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline {
namespace {

/// One deployment, lowered once for all its workloads.
struct Lowered {
  Deployment deployment;
  Setup setup = set_up(deployment);
  Estimator estimator = estimator_for(deployment);

  void estimate(SweepPoint& point, PhaseKind focus) {
    const Workload& workload = deployment.workload;
    validate(workload);
    if (const Capacity capacity = capacity_for(setup, deployment, workload); !fits(capacity)) {
      point.reason = "does not fit: " + describe_shortage(deployment, capacity);
      point.lacks_room = capacity.refusal == Refusal::none;
      return;
    }
    if (!has_phase(workload, focus)) focus = PhaseKind::prefill;
    Floors floors = floors_of(setup, deployment, Overlap::full);
    const Estimates estimates = estimates_of(deployment, setup, floors, estimator);
    if (deployment.overlap != Overlap::full) floors = floors_of(setup, deployment, deployment.overlap);
    const Estimate& request = estimates[PhaseKind::request];
    point = {.devices = point.devices,
             .prefill = estimates[PhaseKind::prefill].time,
             .decode = estimates[PhaseKind::decode].time,
             .request = request.time,
             .request_low = request.low,
             .request_high = request.high,
             .floor = floors[focus].time,
             .per_user = rate_per_user(workload, PhaseKind::request, request.time),
             .per_device =
                 rate_in_all(workload, PhaseKind::request, request.time) / static_cast<double>(point.devices),
             .limit = limit_of(floors[focus]),
             .has_doubts = !request.gaps.empty()};
  }
};

/// Calls `action`, and gives the cause of its refusal, if it refuses.
template <class Action>
std::optional<std::string> refusal_of(const Action& action) {
  try {
    action();
    return std::nullopt;
  } catch (const InputError& error) {
    return error.cause();
  }
}

/// For points from `first` on, which share a deployment. A value that cannot be read is the user's mistake,
/// but values that do not go together are a result.
void estimate_run(const Grid& grid, std::size_t first, std::span<SweepPoint> points, PhaseKind focus) {
  Deployment deployment = grid.deployment_at(first);
  const Workload stated = std::exchange(deployment.workload, {});
  Count devices = 0;
  std::optional<Lowered> lowered;
  const auto refusal = refusal_of([&] {
    validate(deployment);
    devices = device_count(lowered.emplace(Lowered{std::move(deployment)}).deployment.parallel);
  });
  for (std::size_t i = 0; i < points.size(); ++i) {
    SweepPoint& point = points[i] = {.reason = refusal.value_or(""), .devices = devices};
    if (!lowered) continue;
    set_workload(lowered->deployment.workload = stated, grid, first + i);
    if (auto own = refusal_of([&] { lowered->estimate(point, focus); })) point = {.reason = *std::move(own)};
  }
}

}  // namespace

std::vector<SweepPoint> sweep_points(const Grid& grid, PhaseKind focus, const Progress& progress) {
  constexpr std::size_t longest_run = 1024;
  constexpr std::size_t between_reports = 2048;
  std::vector<SweepPoint> points(point_count(grid));
  const std::size_t workloads = workload_count(grid);
  const std::size_t runs_each = ceil_div(workloads, longest_run);
  std::mutex reporting;
  std::size_t done = 0;
  in_parallel(points.size() / workloads * runs_each, [&](std::size_t run) {
    const std::size_t skipped = run % runs_each * longest_run;
    const std::size_t first = (run / runs_each * workloads) + skipped;
    const std::size_t count = std::min(longest_run, workloads - skipped);
    estimate_run(grid, first, std::span(points).subspan(first, count), focus);
    const std::scoped_lock lock(reporting);
    done += count;
    if (done % between_reports < count)
      progress(count_of(static_cast<Count>(done), "point"),
               static_cast<double>(done) / static_cast<double>(points.size()));
  });
  progress("", 1);
  return points;
}

}  // namespace tierline
