#include "tierline/program/imbalance.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <utility>
#include <vector>

namespace tierline {
namespace {

/// Beyond this, counts of subsets overflow a double.
constexpr Count most_counted_experts = 1024;

/// Tables that are slow to make, and the same whenever they are asked for.
thread_local std::map<Count, double> known_normals;
thread_local std::map<std::pair<Count, Count>, std::vector<double>> known_busiest;

/// The expected largest of `count` standard normal values: the integral of the chance that it lies above x.
double largest_normal(Count count) {
  const auto [entry, is_new] = known_normals.try_emplace(count, 0);
  if (!is_new) return entry->second;
  constexpr double reach = 8;
  constexpr int slices = 256;
  constexpr double width = 2 * reach / slices;
  double mean = -reach;
  for (int slice = 0; slice < slices; ++slice) {
    const double x = -reach + ((slice + 0.5) * width);
    mean += width * (1 - std::pow(0.5 * std::erfc(-x / std::numbers::sqrt2), static_cast<double>(count)));
  }
  return entry->second = mean;
}

/// For each n, the ways to pick n experts with at most `cap` on any rank.
std::vector<double> ways_to_pick(const ExpertBank& bank, Count cap) {
  std::vector<double> ways{1};
  for (Count part = 0; part < bank.parts; ++part) {
    const Count held = (bank.experts + part) / bank.parts;
    std::vector<double> next(ways.size() + std::min(held, cap));
    double from_this_rank = 1;
    for (Count taken = 0; taken <= std::min(held, cap); ++taken) {
      for (std::size_t n = 0; n < ways.size(); ++n) next[n + taken] += ways[n] * from_this_rank;
      from_this_rank *= static_cast<double>(held - taken) / static_cast<double>(taken + 1);
    }
    ways = std::move(next);
  }
  return ways;
}

/// For each n, the expected most on one rank of n experts picked at random: the sum, over each cap, of the
/// chance that some rank is above it.
std::vector<double> count_busiest(const ExpertBank& bank) {
  const Count held = experts_held(bank);
  const std::vector<double> all = ways_to_pick(bank, held);
  std::vector<double> expected(all.size(), static_cast<double>(held));
  for (Count cap = 0; cap < held; ++cap) {
    const std::vector<double> capped = ways_to_pick(bank, cap);
    for (std::size_t n = 0; n < capped.size(); ++n) expected[n] -= capped[n] / all[n];
  }
  return expected;
}

}  // namespace

// Exact for a whole number of touched experts, as with one token. Between two such it takes the line.
double busiest_experts(const ExpertBank& bank, double tokens) {
  const double touched = experts_touched(bank, tokens);
  if (bank.parts == 1 || tokens == 0) return touched;
  const auto parts = static_cast<double>(bank.parts);
  const auto experts = static_cast<double>(bank.experts);
  if (bank.routing.kind == Routing::Kind::balanced) return std::ceil(touched / parts);
  if (bank.experts > most_counted_experts) {
    const double deviation = std::sqrt(touched * (1 - (touched / experts)) / parts);
    return std::clamp((touched / parts) + (largest_normal(bank.parts) * deviation), 1.0,
                      std::min(touched, static_cast<double>(experts_held(bank))));
  }
  std::vector<double>& expected = known_busiest[{bank.experts, bank.parts}];
  if (expected.empty()) expected = count_busiest(bank);
  const double below = std::min(std::floor(touched), experts - 1);
  const auto n = static_cast<std::size_t>(below);
  return std::lerp(expected[n], expected[n + 1], touched - below);
}

double busiest_rows(const ExpertBank& bank, double tokens) {
  const double rows = tokens * static_cast<double>(bank.top_k);
  if (bank.parts == 1 || tokens == 0) return rows;
  const auto experts = static_cast<double>(bank.experts);
  const auto held = static_cast<double>(experts_held(bank));
  const double least = std::max(busiest_experts(bank, tokens), rows * held / experts);
  if (tokens <= 1 || bank.routing.kind == Routing::Kind::balanced) return least;
  // Counts have a longer tail than a normal curve, which Cornish and Fisher's first correction allows for. It
  // is faded out where most ranks get nothing.
  const auto largest_among = [&](Count ranks, double each_holds) {
    const double mean = rows * each_holds / experts;
    const double deviations = largest_normal(std::max<Count>(ranks, 1));
    const double skew = std::max((deviations * deviations) - 1, 0.0) / 6 * std::min(mean, 1.0);
    return mean + (deviations * std::sqrt(each_holds * load_variance(bank, tokens))) + skew;
  };
  const double of_all = largest_among(bank.parts, experts / static_cast<double>(bank.parts));
  const double of_the_fullest = largest_among(bank.experts % bank.parts, held);
  return std::min({std::max({of_all, of_the_fullest, least}), rows, tokens * held});
}

}  // namespace tierline
