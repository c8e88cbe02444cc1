#include "tierline/program/routing.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/names.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

constexpr auto routing_names = make_names("uniform", "balanced", "power-law");
constexpr double steepest = 10;

/// The integral of x^power from `low` to `high`.
double power_integral(double power, double low, double high) {
  const double raised = power + 1;
  if (std::abs(raised) < 1e-9) return std::log(high / low);
  return (std::pow(high, raised) - std::pow(low, raised)) / raised;
}

/// As in aiconfigurator's collector: a weight is drawn for each expert with density x^-exponent, and the
/// weights are scaled to the total load and rounded.
struct PowerLaw {
  double exponent;
  double low;
  double high;

  PowerLaw(double steepness, double tokens, double mean_load)
      : exponent(steepness), low(mean_load > 1 ? 1 : 0.01), high(mean_load > 1 ? 0.8 * tokens : 2) {}

  /// The mean of a weight's `order`th power, over weights from `from` up.
  [[nodiscard]] double moment(double order, double from) const {
    return power_integral(order - exponent, from, high) / power_integral(-exponent, low, high);
  }
};

/// An expert is touched if its load rounds to one or more.
double share_touched(double exponent, double tokens, double mean_load) {
  const PowerLaw law(exponent, tokens, mean_load);
  if (law.high <= law.low) return 1;
  const double mean_weight = law.moment(1, law.low);
  const double threshold = std::clamp(0.5 * mean_weight / mean_load, law.low, law.high);
  // While every load rounds to zero the tokens are dealt out one to an expert, and more never touch fewer.
  const double dealt = std::min(mean_load, 0.5 * mean_weight / law.high);
  return std::max(law.moment(0, threshold), dealt);
}

}  // namespace

Routing parse_routing(std::string_view text) {
  const auto parts = split(text, ':');
  Routing routing{static_cast<Routing::Kind>(require_name(parts.front(), routing_names, "routing"))};
  const bool takes_exponent = routing.kind == Routing::Kind::power_law;
  if (takes_exponent) routing.exponent = whole_text_as<double>(parts.back()).value_or(0);
  const bool is_sound = takes_exponent
                            ? parts.size() == 2 && routing.exponent > 0 && routing.exponent <= steepest
                            : parts.size() == 1;
  if (!is_sound) {
    throw InputError(in_quotes(text) + " is not a routing",
                     "use uniform, balanced, or power-law:A with A above 0 and at most 10");
  }
  return routing;
}

std::string name_of(const Routing& routing) {
  const std::string_view name = routing_names[static_cast<std::size_t>(routing.kind)];
  return routing.kind == Routing::Kind::power_law ? fmt::format("{}:{}", name, routing.exponent)
                                                  : std::string(name);
}

double experts_touched(const ExpertBank& bank, double tokens) {
  const auto experts = static_cast<double>(bank.experts);
  const auto top_k = static_cast<double>(bank.top_k);
  const double most = std::min(experts, tokens * top_k);
  if (tokens <= 1 || bank.routing.kind == Routing::Kind::balanced) return most;
  const double share = bank.routing.kind == Routing::Kind::uniform
                           ? 1 - std::pow(1 - (top_k / experts), tokens)
                           : share_touched(bank.routing.exponent, tokens, tokens * top_k / experts);
  return std::clamp(experts * share, top_k, most);
}

double load_variance(const ExpertBank& bank, double tokens) {
  const double chance = static_cast<double>(bank.top_k) / static_cast<double>(bank.experts);
  const double mean_load = tokens * chance;
  if (bank.routing.kind == Routing::Kind::balanced) return 0;
  const PowerLaw law(bank.routing.exponent, tokens, mean_load);
  if (bank.routing.kind == Routing::Kind::uniform || law.high <= law.low) return mean_load * (1 - chance);
  const double spread = (law.moment(2, law.low) / std::pow(law.moment(1, law.low), 2)) - 1;
  return std::min(mean_load * mean_load * spread, mean_load * (tokens - mean_load));
}

double chance_of_any(const ExpertBank& bank, Count experts) {
  if (experts + bank.top_k > bank.experts) return 1;
  double of_none = 1;
  for (Count drawn = 0; drawn < bank.top_k; ++drawn)
    of_none *= 1 - (static_cast<double>(experts) / static_cast<double>(bank.experts - drawn));
  return 1 - of_none;
}

}  // namespace tierline
