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

/// For each n, the ways to pick n experts from `parts` ranks, given the ways to pick so many from one.
std::vector<double> ways_to_pick(const std::vector<double>& from_one, Count parts) {
  std::vector<double> ways = from_one;
  for (Count part = 1; part < parts; ++part) {
    std::vector<double> next(ways.size() + from_one.size() - 1);
    for (std::size_t i = 0; i < ways.size(); ++i) {
      for (std::size_t j = 0; j < from_one.size(); ++j) next[i + j] += ways[i] * from_one[j];
    }
    ways = std::move(next);
  }
  return ways;
}

/// For each n, the expected most on one rank of n experts picked at random: the sum, over each cap, of the
/// chance that some rank is above it.
std::vector<double> count_busiest(Count held, Count parts) {
  std::vector<double> from_one{1};
  for (Count n = 1; n <= held; ++n)
    from_one.push_back(from_one.back() * static_cast<double>(held - n + 1) / static_cast<double>(n));
  const std::vector<double> all = ways_to_pick(from_one, parts);
  std::vector<double> expected(all.size(), static_cast<double>(held));
  while (from_one.size() > 1) {
    from_one.pop_back();
    const std::vector<double> capped = ways_to_pick(from_one, parts);
    for (std::size_t n = 0; n < capped.size(); ++n) expected[n] -= capped[n] / all[n];
  }
  return expected;
}

/// Exact for a whole number of touched experts, as with one token; between two such it takes the line.
double busiest_of(double touched, Count held, Count parts) {
  const auto experts = static_cast<double>(held * parts);
  if (held * parts > most_counted_experts) {
    const double variance = touched * (1 - (touched / experts)) / static_cast<double>(parts);
    return std::clamp(largest_share(touched, variance, parts), 1.0,
                      std::min(touched, static_cast<double>(held)));
  }
  thread_local std::map<std::pair<Count, Count>, std::vector<double>> known;
  std::vector<double>& expected = known[{held, parts}];
  if (expected.empty()) expected = count_busiest(held, parts);
  const double below = std::min(std::floor(touched), experts - 1);
  const auto n = static_cast<std::size_t>(below);
  return std::lerp(expected[n], expected[n + 1], touched - below);
}

}  // namespace

double busiest_experts(const ExpertBank& bank, double tokens) {
  const double touched = experts_touched(bank, tokens);
  if (bank.parts == 1 || tokens == 0) return touched;
  if (bank.routing.kind == Routing::Kind::balanced)
    return std::ceil(touched / static_cast<double>(bank.parts));
  const Count held = experts_held(bank);
  // Where ranks hold unequal numbers, the fullest still has all of its own touched in the end.
  const double gaps =
      static_cast<double>((held * bank.parts) - bank.experts) / static_cast<double>(bank.experts);
  const auto top_k = static_cast<double>(bank.top_k);
  return std::min(busiest_of(touched + ((touched - top_k) * gaps), held, bank.parts), touched);
}

double busiest_rows(const ExpertBank& bank, double tokens) {
  const double rows = tokens * static_cast<double>(bank.top_k);
  if (bank.parts == 1 || tokens == 0) return rows;
  const auto held = static_cast<double>(experts_held(bank));
  const double spread = largest_share(rows, held * load_variance(bank, tokens), bank.parts);
  const double least =
      std::max(busiest_experts(bank, tokens), rows * held / static_cast<double>(bank.experts));
  return std::min(tokens > 1 ? std::max(spread, least) : least, std::min(rows, tokens * held));
}

}  // namespace tierline
