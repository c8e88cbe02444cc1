#include "tierline/probe/cluster.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/core.h>

namespace tierline {
namespace {

/// `kind` gives the ranks that may be compared the same key.
template <class Rate, class Kind>
void add_slowness(std::vector<std::vector<std::string>>& findings, std::span<const RankSummary> ranks,
                  std::string_view what, std::optional<Rate> RankFigures::* figure, const Kind& kind) {
  constexpr Share least_of_median{0.85};
  std::map<decltype(kind(ranks.front())), std::vector<double>> groups;
  for (const RankSummary& rank : ranks) {
    if (const auto rate = rank.*figure) groups[kind(rank)].push_back(rate->value);
  }
  for (auto& [key, rates] : groups) std::ranges::sort(rates);
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    const auto rate = ranks[i].*figure;
    if (!rate) continue;
    const std::vector<double>& rates = groups[kind(ranks[i])];
    const Share share{rate->value / rates[rates.size() / 2]};  // of two, the faster
    if (share < least_of_median) findings[i].push_back(fmt::format("{} at {}", what, display(share)));
  }
}

}  // namespace

RankSummary summary_of(const Survey& survey, std::string host) {
  const Precision precision = peak_rate(survey, Precision::fp16) ? Precision::fp16 : Precision::fp32;
  return {{.units = survey.units,
           .memory = read_rate(survey, Resource::memory),
           .arithmetic = peak_rate(survey, precision),
           .precision = precision,
           .is_noisy = !survey.noise.empty() || has_failures(survey.checks)},
          std::move(host),
          survey.environment.processor};
}

std::vector<std::string> describe_slowness(std::span<const RankSummary> ranks) {
  std::vector<std::vector<std::string>> findings(ranks.size());
  add_slowness(findings, ranks, "memory", &RankSummary::memory, [](const RankSummary&) { return 0; });
  add_slowness(findings, ranks, "arithmetic", &RankSummary::arithmetic,
               [](const RankSummary& rank) { return rank.precision; });
  add_slowness(findings, ranks, "link", &RankSummary::from_first,
               [&](const RankSummary& rank) { return rank.host == ranks.front().host; });
  std::vector<std::string> texts(ranks.size());
  std::ranges::transform(findings, texts.begin(), [](const std::vector<std::string>& found) {
    return found.empty() ? "" : list_of(found, "and") + " of the median";
  });
  return texts;
}

}  // namespace tierline
