#include "tierline/measure/curve_fits.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

namespace tierline {
namespace {

constexpr double most_rise = 1.2;

/// A stretch of a curve over which the cost hardly grows.
struct Plateau {
  std::size_t first = 0;
  std::size_t last = 0;
};

/// Noise only ever slows a point, and a larger working set is never truly faster. So a point that is much
/// slower than a later one was disturbed.
std::vector<Reading> undisturbed(std::span<const Reading> points) {
  std::vector<Reading> kept;
  double fastest_later = 0;
  for (const Reading& point : std::views::reverse(points)) {
    fastest_later = std::max(fastest_later, speed_of(point));
    if (speed_of(point) * most_rise >= fastest_later) kept.insert(kept.begin(), point);
  }
  return kept;
}

/// No point costs more than any that follows it.
std::vector<double> rising_costs(std::span<const Reading> points) {
  std::vector<double> costs(points.size());
  std::ranges::transform(points, costs.begin(), [](const Reading& point) { return 1 / speed_of(point); });
  for (auto i = std::ssize(costs) - 1; i-- > 0;) costs[i] = std::min(costs[i], costs[i + 1]);
  return costs;
}

std::vector<Plateau> plateaus_of(std::span<const Reading> points, std::span<const double> costs,
                                 double least_step) {
  constexpr double least_width = 1.35;  // half a doubling, less the rounding of sizes
  constexpr double lone_step = 2;       // for the last point, which no later one vouches for
  std::vector<Plateau> plateaus;
  for (std::size_t first = 0; first < costs.size(); ++first) {
    std::size_t last = first;
    while (last + 1 < costs.size() && costs[last + 1] <= costs[first] * most_rise) ++last;
    // The curve ends in main memory, however little of that it shows.
    if (last + 1 < costs.size() && points[last].size / points[first].size < least_width) continue;
    if (!plateaus.empty() &&
        costs[first] < costs[plateaus.back().last] * (first == last ? lone_step : least_step)) {
      plateaus.back().last = last;
    } else {
      plateaus.push_back({first, last});
    }
    first = last;
  }
  return plateaus;
}

double log_distance(Bytes a, Bytes b) { return std::abs(std::log(a / b)); }

}  // namespace

std::vector<FoundCache> find_caches(std::span<const Reading> curve, Factor least_step) {
  // A cache that is just full already misses now and then, since others use it and pages map to it unevenly.
  constexpr double missed_at_edge = 0.25;
  const std::vector<Reading> points = undisturbed(curve);
  const std::vector<double> costs = rising_costs(points);
  const std::vector<Plateau> plateaus = plateaus_of(points, costs, least_step.value);
  std::vector<FoundCache> caches;
  for (std::size_t next = 1; next < plateaus.size(); ++next) {
    const Plateau& plateau = plateaus[next - 1];
    std::size_t before = plateau.last;
    // No later than a doubling, in case a level in between left no plateau.
    const double at_edge =
        std::min(std::lerp(costs[before], costs[plateaus[next].first], missed_at_edge), 2 * costs[before]);
    while (costs[before + 1] < at_edge) ++before;
    const double part = (at_edge - costs[before]) / (costs[before + 1] - costs[before]);
    std::vector<Reading> flat(&points[plateau.first], &points[plateau.last] + 1);
    std::ranges::sort(flat, {}, speed_of);
    caches.push_back(
        {scaled(points[before].size, std::pow(points[before + 1].size / points[before].size, part)),
         flat[flat.size() / 2]});
  }
  return caches;
}

std::vector<std::optional<FoundCache>> match_caches(std::span<const FoundCache> found,
                                                    std::span<const Bytes> reported) {
  // A guest may get a sliver of a shared cache, so order counts for more than size.
  if (found.size() == reported.size()) return {found.begin(), found.end()};
  std::vector<std::optional<FoundCache>> matches(reported.size());
  for (std::size_t i = 0; i < reported.size() && !found.empty(); ++i) {
    const FoundCache nearest = std::ranges::min(
        found, {}, [&](const FoundCache& cache) { return log_distance(cache.size, reported[i]); });
    if (std::ranges::min(reported, {}, [&](Bytes size) { return log_distance(size, nearest.size); }) ==
        reported[i])
      matches[i] = nearest;
  }
  return matches;
}

std::optional<LinkFit> fit_link(std::span<const Reading> points) {
  // The weighted means of bytes and of time: each is a point that the line must pass through.
  const auto centre = [&](const auto& weight_of) {
    double total = 0;
    std::pair<Traffic, Seconds> sum;
    for (const Reading& point : points) {
      total += weight_of(point);
      sum.first += point.work.payload * weight_of(point);
      sum.second += point.time.median * weight_of(point);
    }
    return std::pair(sum.first / total, sum.second / total);
  };
  const auto [few, short_time] =
      centre([](const Reading& point) { return std::pow(point.time.median.value, -2); });
  const auto [many, long_time] = centre([](const Reading& point) { return point.work.payload.value; });
  if (points.size() < 2 || !(many > few && long_time > short_time)) return std::nullopt;
  const ByteRate bandwidth = (many - few) / (long_time - short_time);
  LinkFit fit{.bandwidth = bandwidth};
  if (const Seconds latency = short_time - few / bandwidth; latency.value >= 1e-9) fit.latency = latency;
  for (const Reading& point : points) {
    const Seconds line = fit.latency.value_or(Seconds{}) + point.work.payload / fit.bandwidth;
    fit.worst_miss = std::max(fit.worst_miss, Share{std::abs((line / point.time.median) - 1)});
  }
  return fit;
}

}  // namespace tierline
