#include "tierline/sweep/best.hpp"

#include <algorithm>

#include "tierline/core/parallel.hpp"
#include "tierline/study/engine_capacity.hpp"

namespace tierline {
namespace {

/// How much better than a fixed batch a server can do: prompts and decoding share the reading of weights, and
/// the stages of a pipeline all have work.
double leeway_of(const Deployment& deployment) {
  return 1.5 * static_cast<double>(deployment.parallel.pipeline);
}

/// As much of `spread` as leaves every request within the engine's longest, in whole percent.
double spread_within(const Deployment& deployment, double spread) {
  const auto longest = deployment.flags.max_context;
  if (!longest) return spread;
  const Count tokens = deployment.workload.input + deployment.workload.output;
  const Count percent = 100 * std::max<Count>(*longest - 1 - tokens, 0) / tokens;
  return std::min(spread, static_cast<double>(percent) / 100);
}

Progress nth_part(const Progress& progress, std::size_t place, std::size_t parts) {
  const auto share = [&](std::size_t done) { return static_cast<double>(done) / static_cast<double>(parts); };
  return part_of(progress, share(place), share(place + 1));
}

/// Points that differ only in their batch, and might meet the SLO.
struct Ladder {
  std::vector<std::size_t> rungs;  ///< by rising batch
  double expense = 0;              ///< the least that any of them has as a fixed batch
  double bound = 0;                ///< and might have in a server
};

struct Search {
  std::span<const SweepPoint> points;
  const Grid& grid;
  const Slo& slo;
  double spread;

  [[nodiscard]] double expense_of(std::size_t point, TokenRate per_device) const {
    return cost_of(per_device, grid.price_at(point).value_or(Amount{1})).value;
  }

  [[nodiscard]] std::optional<Ladder> ladder_from(std::size_t first) const {
    const auto own = points.subspan(first, batch_count(grid));
    if (std::ranges::none_of(own, is_feasible)) return std::nullopt;
    const Deployment deployment = grid.deployment_at(first);
    const double leeway = leeway_of(deployment);
    const auto may_meet = [&](Seconds time, std::optional<Seconds> most) {
      return !most || time <= *most * leeway;
    };
    Ladder ladder{.expense = std::numeric_limits<double>::infinity()};
    std::size_t next = 0;
    for (; next < own.size() && is_feasible(own[next]); ++next) {
      if (!may_meet(own[next].decode, slo.per_token) || !may_meet(own[next].request, slo.whole)) break;
      ladder.rungs.push_back(first + next);
      ladder.expense = std::min(ladder.expense, expense_of(first, own[next].per_device));
    }
    if (next == 0) return std::nullopt;
    ladder.bound = ladder.expense / leeway;

    // A server's sequences are not all at their longest together, so it can hold up to twice as many.
    if (deployment.headroom.burst > 0 || deployment.headroom.failed_hosts > 0) return ladder;
    const auto batch_at = [&](std::size_t rung) { return grid.flags.back().counts[rung]; };
    for (std::size_t more = next;
         more < own.size() && own[more].lacks_room && batch_at(more) <= 2 * batch_at(next - 1); ++more) {
      ladder.rungs.push_back(first + more);
      ladder.bound = ladder.expense / leeway / 2;
    }
    return ladder;
  }

  /// The clients' first requests come all at once, as no real load does, so they only warm the server up.
  [[nodiscard]] SimulatedPoint trial_of(std::size_t point) const {
    SimulatedPoint trial{point,
                         {.deployment = whole_deployment(grid, point), .slo = slo, .tries_more_room = false}};
    Deployment& deployment = trial.question.deployment;
    const Workload workload = deployment.workload;
    trial.question.load = {.concurrency = workload.batch,
                           .warm_up = workload.batch,
                           .mean = workload,
                           .spread = spread_within(deployment, spread)};
    if (const Count needed = limits_for(deployment, workload).sequences;
        needed > limits_for(deployment, {}).sequences)
      deployment.flags.max_sequences = needed * deployment.parallel.attention_data;
    const Serving serving = serve(trial.question);
    trial.summary = serving.summary;
    trial.duration = serving.estimates[Measure::duration];
    trial.longest = serving.service.server.deployment.workload;
    trial.longest.batch = workload.batch;
    trial.per_device = {per_second(trial.summary, trial.summary.output_tokens) /
                        static_cast<double>(points[point].devices)};
    if (const auto price = grid.price_at(point)) trial.cost = cost_of(trial.per_device, *price);
    return trial;
  }

  void keep_better(std::optional<SimulatedPoint>& best, std::optional<SimulatedPoint> other) const {
    const auto expense = [&](const SimulatedPoint& trial) {
      return expense_of(trial.point, trial.per_device);
    };
    if (other && (!best || expense(*other) < expense(*best))) best = std::move(other);
  }

  /// More clients are taken never to make a server faster for each, so the rungs are halved.
  [[nodiscard]] BestPoint climb(const Ladder& ladder) const {
    BestPoint best;
    for (std::size_t low = 0, high = ladder.rungs.size(); low < high; ++best.simulations) {
      const std::size_t middle = (low + high) / 2;
      if (SimulatedPoint trial = trial_of(ladder.rungs[middle]); trial.summary.attainment >= slo.share) {
        keep_better(best.found, std::move(trial));
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return best;
  }

  /// The most promising go first, a fixed number at a time, so that the answer does not depend on the cores.
  [[nodiscard]] BestPoint best_of(std::vector<Ladder> ladders, const Progress& progress) const {
    constexpr std::size_t at_a_time = 8;
    constexpr std::size_t most_climbed = 256;
    std::ranges::stable_sort(ladders, {}, &Ladder::expense);
    BestPoint best;
    for (std::size_t climbed = 0; !ladders.empty() && climbed < most_climbed; climbed += at_a_time) {
      progress("simulating the best",
               static_cast<double>(climbed) /
                   static_cast<double>(std::min(climbed + ladders.size(), most_climbed)));
      std::vector<BestPoint> results(std::min(at_a_time, ladders.size()));
      in_parallel(results.size(), [&](std::size_t i) { results[i] = climb(ladders[i]); });
      ladders.erase(ladders.begin(), ladders.begin() + std::ssize(results));
      for (BestPoint& result : results) {
        best.simulations += result.simulations;
        keep_better(best.found, std::move(result.found));
      }
      if (!best.found) continue;
      const double to_beat = expense_of(best.found->point, best.found->per_device);
      std::erase_if(ladders, [&](const Ladder& ladder) { return ladder.bound >= to_beat; });
    }
    best.is_exhaustive = ladders.empty();
    return best;
  }

  /// Whoever sweeps a few devices wants to know how far behind the losers are.
  [[nodiscard]] BestPoint best_of_each_device(std::vector<Ladder> ladders, const Progress& progress) const {
    constexpr std::size_t most_devices = 8;
    const auto devices = std::ranges::find(grid.flags, "--device", &SweptFlag::name);
    if (devices == grid.flags.end() || devices->size() > most_devices)
      return best_of(std::move(ladders), progress);
    std::vector<std::vector<Ladder>> by_device(devices->size());
    for (Ladder& ladder : ladders)
      by_device[place_of(grid, devices - grid.flags.begin(), ladder.rungs.front())].push_back(
          std::move(ladder));
    BestPoint best;
    for (std::size_t i = 0; i < by_device.size(); ++i) {
      const BestPoint own = best_of(std::move(by_device[i]), nth_part(progress, i, by_device.size()));
      best.simulations += own.simulations;
      best.is_exhaustive = best.is_exhaustive && own.is_exhaustive;
      best.by_device.push_back(own.found);
      keep_better(best.found, own.found);
    }
    return best;
  }
};

}  // namespace

std::vector<BestPoint> best_points(std::span<const SweepPoint> points, const Grid& grid, const Slo& slo,
                                   double spread, const Progress& progress) {
  const Search search{points, grid, slo, spread};
  std::vector<std::vector<Ladder>> ladders(lengths_count(grid));
  for (std::size_t first = 0; first < points.size(); first += batch_count(grid)) {
    if (auto ladder = search.ladder_from(first))
      ladders[lengths_of(grid, first)].push_back(*std::move(ladder));
  }
  std::vector<BestPoint> best;
  best.reserve(ladders.size());
  for (std::vector<Ladder>& own : ladders)
    best.push_back(
        search.best_of_each_device(std::move(own), nth_part(progress, best.size(), ladders.size())));
  progress("", 1);
  return best;
}

}  // namespace tierline
