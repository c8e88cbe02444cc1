#include "tierline/serve/serving.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/parallel.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline {
namespace {

Resource nearest_link(const Service& service, const Server& prefill) {
  const Machine& machine = service.server.deployment.machine;
  if (machine.name != prefill.deployment.machine.name) return Resource::network;
  Resource link = Resource::link;
  for (Count device = 1; device < device_count(service) && link != Resource::network; ++device) {
    if (const Resource next = link_after(machine, 1, device - 1); next != Resource::link) link = next;
  }
  return link;
}

void require_link(const Deployment& deployment, Resource link) {
  refuse_if(!bandwidth(deployment.machine, link),
            fmt::format("{} has no {} of a known rate to carry caches between the pools",
                        deployment.machine.name, name_of(link)),
            fmt::format("choose another with --transfer, or give it one with --set {}.bandwidth=RATE",
                        name_of(link)));
}

/// A queue that did grow outweighs a saturation that says it should not have.
void judge_steadiness(Serving& serving) {
  serving.steadiness = steadiness_of(serving.simulation, serving.load);
  auto& saturation = serving.saturation;
  if (!saturation) return;
  const RequestRate most = serving.steadiness == Steadiness::steady ? saturation->at_best : saturation->rate;
  if (saturation->is_reached && serving.offered > most) {
    serving.steadiness = Steadiness::overloaded;
  } else if (serving.steadiness == Steadiness::overloaded) {
    const Seconds last = serving.simulation.fates.back().arrival;
    saturation = Saturation{pace_between(serving.simulation, last / 2, last)};
  }
}

/// The slowdowns of steps at the slow end of their range, and at the fast end.
std::array<double, 2> extreme_slowdowns(const Serving& serving) {
  const auto& per_step = serving.estimates[Measure::tpot];
  const Estimate steps = per_step.value_or(serving.estimates[Measure::duration].value_or(Estimate{}));
  return {steps.high / steps.time, steps.low / steps.time};
}

Summary run_again(const Serving& serving, const Service& service, double slowdown, const Progress& progress) {
  const Load& load = serving.load;
  const SimulationOptions options{
      .concurrency = load.concurrency, .seed = load.seed, .slowdown = slowdown, .progress = progress};
  return summarize(simulate(service, serving.requests, options), serving.requests, {}, load.warm_up);
}

/// Where requests come whether or not they are answered, slower steps also make larger batches and longer
/// queues. So the load is run again with steps at either end of their range.
void widen_by_feedback(Serving& serving, const ServingQuestion& question, const Progress& progress) {
  const auto slowdowns = extreme_slowdowns(serving);
  std::array<Summary, 2> summaries;
  in_parallel(slowdowns.size(), [&](std::size_t end) {
    const Progress& own = end == 0 ? progress : Progress(ignore_progress);
    summaries[end] = run_again(serving, serving.service, slowdowns[end], own);
    if (!serving.highest_rate || !serving.saturation) return;
    serving.highest_range[end] = highest_rate(serving.service, serving.load, question.slo,
                                              serving.saturation->rate, slowdowns[end], own)
                                     .value_or(RequestRate{});
  });
  for (const Measure measure : every<Measure>) {
    auto& estimate = serving.estimates[measure];
    if (!estimate) continue;
    if (measure == Measure::duration) estimate->low = estimate->high = estimate->time;
    for (const Summary& summary : summaries) {
      const Seconds value = value_of(measure, summary).value_or(estimate->time);
      estimate->low = std::min(estimate->low, value);
      estimate->high = std::max(estimate->high, value);
    }
  }
}

/// A queue can wait for room that would not make the server any faster.
std::optional<Summary> with_twice_the_room(const Serving& serving, const Progress& progress) {
  const auto* obstacle = std::get_if<Obstacle>(&serving.bottleneck.cause);
  if (obstacle == nullptr) return std::nullopt;
  Service service = serving.service;
  Server& server = serving.bottleneck.pool > 0 && service.prefill ? *service.prefill : service.server;
  if (*obstacle == Obstacle::sequences || server.sequences_fill_memory) server.sequences *= 2;
  // In llama.cpp a sequence is a slot of the cache.
  if (*obstacle == Obstacle::cache || runs_llama_cpp(server.deployment))
    server.pool.capacity = server.pool.capacity * 2;
  return run_again(serving, service, 1, progress);
}

/// The search keeps one number of requests, so that only their pace changes.
void find_rate(Serving& serving, const Slo& slo, RequestRate saturation, const Progress& progress) {
  Load& load = serving.load;
  const auto asked = load.requests;
  load.rate = saturation;
  load.requests = request_count(load);
  serving.highest_rate = highest_rate(serving.service, load, slo, saturation, 1, progress);
  if (!serving.highest_rate) load.requests = asked;
  load.rate = serving.highest_rate.value_or(saturation / 100);
  serving.requests = requests_of(load);
}

}  // namespace

Service start_service(const ServingQuestion& question, const Requests& requests) {
  const Load& load = question.load;
  const Count clients = std::min(load.concurrency.value_or(max_count), std::ssize(requests.list));
  Service service{.server = start_server(question.deployment, requests, clients),
                  .policy = question.policy,
                  .shared_tokens = load.trace ? 0 : load.mean.prefix};
  if (!question.prefill) return service;
  const Server& prefill = service.prefill.emplace(
      within("the prefill pool", [&] { return start_server(*question.prefill, requests, clients); }));
  // A prompt's whole cache is sent, whatever the receiver may have seen before.
  service.server.rules.caches_prefixes = false;
  service.link = question.link.value_or(nearest_link(service, prefill));
  require_link(service.server.deployment, service.link);
  require_link(prefill.deployment, service.link);
  return service;
}

std::optional<std::string> obstacle_to(const Service& service) {
  if (!service.server.obstacle.empty()) return service.server.obstacle;
  if (service.prefill && !service.prefill->obstacle.empty())
    return "in the prefill pool, " + service.prefill->obstacle;
  return std::nullopt;
}

std::optional<Seconds> value_of(Measure measure, const Summary& summary) {
  const auto& latencies = measure == Measure::tpot ? summary.per_token : summary.first_token;
  if (!latencies) return std::nullopt;
  return measure == Measure::duration ? summary.duration : latencies->mean;
}

std::optional<Job> job_for(Measure measure, const Service& service, const Simulation& simulation,
                           const Summary& summary) {
  const auto value = value_of(measure, summary);
  if (!value) return std::nullopt;
  const bool is_prefills = measure == Measure::ttft || simulation.usage.steps == 0;
  if (is_prefills && service.prefill && simulation.prefill)
    return simulation.prefill->digest.job_for(*service.prefill, measure, *value);
  return simulation.usage.digest.job_for(service.server, measure, *value);
}

Serving serve(const ServingQuestion& question, const Progress& progress) {
  Serving serving{.load = question.load};
  Load& load = serving.load;
  // Drawn requests are the same however many there are, so a server for the most is one for any search.
  Load sized = load;
  if (question.finds_rate && !load.trace) sized.rate = RequestRate{std::numeric_limits<double>::max()};
  const Requests& requests = serving.requests = requests_of(sized);
  refuse_if(load.warm_up >= std::ssize(requests.list),
            fmt::format("--warm-up {} leaves none of {} requests", load.warm_up, requests.list.size()),
            "make it smaller");
  const Service& service = serving.service = start_service(question, requests);
  if (obstacle_to(service)) return serving;

  const bool is_open = !load.concurrency && std::ranges::any_of(requests.list, [&](const Request& request) {
    return tokens_of(request) <= longest_request(service);
  });
  const double searched = question.finds_rate ? 0.4 : 0;
  const double simulated = is_open ? 0.45 : 0.9;
  if (is_open) {
    const Saturation saturation = serving.saturation.emplace(saturation_of(service, load, requests));
    if (question.finds_rate)
      find_rate(serving, question.slo, saturation.rate, part_of(progress, 0, searched));
    serving.offered = load.rate ? load.rate : mean_rate(requests);
  }
  serving.simulation = simulate(service, requests,
                                {.concurrency = load.concurrency,
                                 .seed = load.seed,
                                 .most_stints = question.most_stints,
                                 .progress = part_of(progress, searched, simulated)});
  serving.summary = summarize(serving.simulation, requests, question.slo, load.warm_up);
  for (const Measure measure : every<Measure>) {
    if (const auto job = job_for(measure, service, serving.simulation, serving.summary))
      serving.estimates[measure] = estimate(*job, calibration_of(question.deployment));
  }
  if (is_open) widen_by_feedback(serving, question, part_of(progress, simulated, 0.9));
  serving.bottleneck = bottleneck_of(service, serving.simulation);
  if (question.tries_more_room) serving.relieved = with_twice_the_room(serving, part_of(progress, 0.9, 1));
  judge_steadiness(serving);
  progress("", 1);
  return serving;
}

}  // namespace tierline
