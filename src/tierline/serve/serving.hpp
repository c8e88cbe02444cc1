#pragma once

#include "tierline/serve/bottleneck.hpp"
#include "tierline/serve/rates.hpp"
#include "tierline/serve/steadiness.hpp"

namespace tierline {

struct ServingQuestion {
  Deployment deployment;              ///< with an engine; its workload is not used
  std::optional<Deployment> prefill;  ///< a pool that takes the prompts
  Policy policy = Policy::least_loaded;
  std::optional<Resource> link;  ///< between the pools; by default the nearest that reaches all their devices
  Load load;
  Slo slo;
  bool finds_rate = false;      ///< the load's rate is then the highest that meets the SLO
  std::size_t most_stints = 0;  ///< to record in each pool, for a timeline
  bool tries_more_room = true;  ///< fills in Serving::relieved, at the cost of a second simulation
};

Service start_service(const ServingQuestion& question, const Requests& requests);

/// Why the model cannot load, if it cannot.
std::optional<std::string> obstacle_to(const Service& service);

/// What a measure came to; nothing if no request had it.
std::optional<Seconds> value_of(Measure measure, const Summary& summary);

/// The steps that stand for a measure of the run.
std::optional<Job> job_for(Measure measure, const Service& service, const Simulation& simulation,
                           const Summary& summary);

/// What a server does under a load.
struct Serving {
  Service service;
  Load load;
  Requests requests;
  Simulation simulation;  ///< empty if the model cannot load
  Summary summary;
  EnumMap<Measure, std::optional<Estimate>> estimates;
  std::optional<RequestRate> offered;    ///< where requests come at their own times
  std::optional<Saturation> saturation;  ///< the same
  std::optional<RequestRate> highest_rate;
  std::array<RequestRate, 2> highest_range;  ///< with steps at the slow and at the fast end of theirs
  Bottleneck bottleneck;
  std::optional<Summary> relieved;  ///< with twice the cache or the sequences, if the queue waited for those
  Steadiness steadiness = Steadiness::steady;
};

Serving serve(const ServingQuestion& question, const Progress& progress = ignore_progress);

}  // namespace tierline
