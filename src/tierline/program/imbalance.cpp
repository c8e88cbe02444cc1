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

/// The expected largest of `count` standard normal values: the integral of the chance that it lies above x.
double largest_normal(Count count) {
  thread_local std::map<Count, double> known;
  const auto [entry, is_new] = known.try_emplace(count, 0);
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

/// The largest of `parts` shares of a fixed total, if each is a sum of independent terms with this variance.
double largest_share(double total, double variance, Count parts) {
  return (total / static_cast<double>(parts)) + (largest_normal(parts) * std::sqrt(variance));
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
    return std::clamp(largest_share(touched, touched * (1 - (touched / experts)) / parts, bank.parts), 1.0,
                      std::min(touched, static_cast<double>(experts_held(bank))));
  }
  thread_local std::map<std::pair<Count, Count>, std::vector<double>> known;
  std::vector<double>& expected = known[{bank.experts, bank.parts}];
  if (expected.empty()) expected = count_busiest(bank);
  const double below = std::min(std::floor(touched), experts - 1);
  const auto n = static_cast<std::size_t>(below);
  return std::lerp(expected[n], expected[n + 1], touched - below);
}

double busiest_rows(const ExpertBank& bank, double tokens) {
  const double rows = tokens * static_cast<double>(bank.top_k);
  if (bank.parts == 1 || tokens == 0) return rows;
  const auto held = static_cast<double>(experts_held(bank));
  const double least =
      std::max(busiest_experts(bank, tokens), rows * held / static_cast<double>(bank.experts));
  if (tokens <= 1 || bank.routing.kind == Routing::Kind::balanced) return least;
  // Small counts have a longer tail than a normal curve: this is Cornish and Fisher's first correction.
  const double skew = std::max(std::pow(largest_normal(bank.parts), 2) - 1, 0.0) / 6;
  const double spread = largest_share(rows, held * load_variance(bank, tokens), bank.parts) + skew;
  return std::min({std::max(spread, least), rows, tokens * held});
}

}  // namespace tierline
