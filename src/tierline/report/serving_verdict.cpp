#include "tierline/report/serving_verdict.hpp"

#include <fmt/core.h>

#include "tierline/report/serving_tables.hpp"

namespace tierline {
namespace {

std::string describe_bottleneck(const Bottleneck& bottleneck, std::span<const PoolView> pools) {
  const PoolView& pool = pools[bottleneck.pool];
  const PoolUsage& usage = pool.usage;
  const std::string share = display(Share{bottleneck.share});
  const std::string where =
      pools.size() == 1 ? "" : fmt::format(" in the {} pool", pool.is_prefill ? "prefill" : "decode");
  // All of llama.cpp's cache is in use once its slots are.
  const std::string fullness =
      runs_llama_cpp(pool.server.deployment)
          ? ""
          : fmt::format(
                ": the cache is at most {} full",
                display(Share{std::max(pool.filled(usage.history.peak()[Gauge::cache_used]), 0.001)}));
  if (const auto* obstacle = std::get_if<Obstacle>(&bottleneck.cause)) {
    if (*obstacle == Obstacle::sequences) {
      return fmt::format("Out of sequences{} (a replica runs {}) for {} of the time, not of KV capacity{}.",
                         where, display(pool.server.sequences), share, fullness);
    }
    return fmt::format(
        "Out of KV capacity{}: for {} of the time requests waited for room in the cache{}{}.", where, share,
        pool.server.sequences_fill_memory
            ? fmt::format(", which has slots or state for {}", count_of(pool.server.sequences, "sequence"))
            : "",
        usage.tally.preemptions > 0 ? ", with " + count_of(usage.tally.preemptions, "preemption") : "");
  }
  const Resource resource = std::get<Resource>(bottleneck.cause);
  const std::string name = resource_name(pool.machine(), resource);
  if (bottleneck.is_transfer)
    return fmt::format("Limited by sending caches between the pools: {} is busy {} of the time.", name,
                       share);
  const double blocked = pool.share(usage.blocked_by[Obstacle::cache]);
  return fmt::format(
      "Limited by {}{}{} for {} of the time{}, {}.", name, resource == Resource::compute ? "" : " bandwidth",
      where, share, pool.busy() < 0.9 ? fmt::format(" and idle for {}", display(Share{1 - pool.busy()})) : "",
      blocked > 0 ? fmt::format("more than by KV capacity: requests waited for that {} of the time",
                                display(Share{blocked}))
                  : "not by KV capacity" + fullness);
}

std::string describe_relief(const Serving& serving, const Summary& relieved) {
  const Summary& now = serving.summary;
  return fmt::format(
      "Twice the {} would give {} the tokens/s, and a first token after {}.",
      serving.bottleneck.cause == decltype(Bottleneck::cause)(Obstacle::cache) ? "cache" : "sequences",
      display(Factor{now.duration / relieved.duration}),
      display(relieved.first_token.value_or(Latencies{}).mean));
}

bool is_overrun_at_times(const Serving& serving) {
  const PoolView pool = pools_of(serving.service, serving.simulation).back();
  double blocked = 0;
  for (const Obstacle obstacle : std::span(every<Obstacle>).subspan(1))
    blocked += pool.share(pool.usage.blocked_by[obstacle]);
  return pool.busy() < 0.9 && blocked > pool.busy() / 2;
}

std::optional<std::string> describe_steadiness(const Serving& serving) {
  const Saturation saturation = serving.saturation.value_or(Saturation{});
  const RequestRate offered = serving.offered.value_or(RequestRate{});
  if (serving.steadiness == Steadiness::overloaded) {
    return fmt::format(
        "No steady state: {} requests/s come on average, and it gets through about {}. The queue grows for "
        "as long as the load lasts, and the latencies with it.",
        display(offered), display(saturation.rate));
  }
  std::string text;
  if (serving.saturation && saturation.is_reached && offered > saturation.rate) {
    text = fmt::format(
        "It keeps up with {} requests/s, but with a backlog it gets through only {}, and would never catch "
        "up. ",
        display(offered), display(saturation.rate));
  } else if (serving.saturation && serving.offered && saturation.is_reached) {
    text = fmt::format("The load of {} requests/s is {} of the {} that it can get through. ",
                       display(offered), display(Share{offered / saturation.rate}), display(saturation.rate));
  }
  if (serving.steadiness == Steadiness::too_short)
    text += "The run is too short to reach a steady state: its start and its end weigh on every figure.";
  if (serving.steadiness == Steadiness::steady && serving.offered && is_overrun_at_times(serving))
    text += "Its bursts overload the server, which is idle at other times.";
  return text.empty() ? std::nullopt : std::optional(std::string(trimmed(text)));
}

std::string describe_slo(const ServingQuestion& question, const Serving& serving) {
  const Slo& slo = question.slo;
  const std::string share = display(Share{slo.share});
  const std::string reached = display(Share{serving.summary.attainment});
  if (!question.finds_rate) {
    return fmt::format("The SLO is {}: {} of requests get {}, and {} must.",
                       serving.summary.attainment >= slo.share ? "met" : "missed", reached, describe(slo),
                       share);
  }
  if (!serving.highest_rate)
    return fmt::format("No rate gives {} of requests {}: under a light load {} get that.", share,
                       describe(slo), reached);
  const bool is_capped = !serving.saturation.value_or(Saturation{}).is_reached;
  return fmt::format("{} an estimated {} requests/s ({} to {}), {} of requests get {}.",
                     is_capped ? "As far as this short trace can show, up to" : "Up to",
                     display(*serving.highest_rate), display(serving.highest_range.front()),
                     display(serving.highest_range.back()), share, describe(slo));
}

std::string describe_speed(const Serving& serving) {
  const Summary& summary = serving.summary;
  const TokenRate rate{per_second(summary, summary.output_tokens)};
  const auto [low, high] = range_of(rate, serving.estimates[Measure::duration].value_or(Estimate{}));
  return fmt::format("Estimate {} output tokens/s ({} to {}); a first token after {}{}, on average.",
                     display(rate), display(low), display(high),
                     display(summary.first_token.value_or(Latencies{}).mean),
                     summary.per_token ? " and then one every " + display(summary.per_token->mean) : "");
}

}  // namespace

Prose serving_verdict(const ServingQuestion& question, const Serving& serving) {
  Prose verdict = verdict_lines();
  std::vector<std::string>& sentences = verdict.sentences;
  if (serving.summary.completed == 0) {
    sentences.push_back(fmt::format("Every request is rejected: the longest that fits has {}.",
                                    count_of(longest_request(serving.service), "token")));
    return verdict;
  }
  const auto steadiness = describe_steadiness(serving);
  const bool is_overloaded = serving.steadiness == Steadiness::overloaded;
  if (steadiness && is_overloaded) sentences.push_back(*steadiness);
  if (is_set(question.slo)) sentences.push_back(describe_slo(question, serving));
  if (serving.summary.rejected > 0) {
    sentences.push_back(fmt::format(
        "{} of {} requests are rejected, for having over {}.", display(serving.summary.rejected),
        display(std::ssize(serving.requests.list)), count_of(longest_request(serving.service), "token")));
  }
  sentences.push_back(describe_bottleneck(serving.bottleneck, pools_of(serving.service, serving.simulation)));
  if (serving.relieved) sentences.push_back(describe_relief(serving, *serving.relieved));

  sentences.push_back(describe_speed(serving));
  if (steadiness && !is_overloaded) sentences.push_back(*steadiness);
  return verdict;
}

}  // namespace tierline
