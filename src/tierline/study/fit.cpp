#include "tierline/study/fit.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/study/engine_limits.hpp"
#include "tierline/study/search.hpp"

namespace tierline {
namespace {

constexpr Count most_ranks = 256;

bool has_room(const Deployment& deployment, View view) {
  const auto capacity = [&](Coverage coverage) {
    return capacity_for(set_up(deployment, coverage), deployment, deployment.workload, view);
  };
  constexpr Count many_stages = 6;
  if (deployment.parallel.pipeline >= many_stages && spare(capacity(Coverage::sample)).value < 0)
    return false;
  return fits(capacity(Coverage::all));
}

std::optional<Fit> fit_context(Deployment deployment, View view) {
  deployment.flags.max_context.reset();
  Workload& workload = deployment.workload;
  const auto input = longest_input(set_up(deployment), deployment, view);
  if (input == 0) return std::nullopt;
  Bound bound = input ? Bound::memory : Bound::input;
  workload.input = input.value_or(limits::tokens - workload.output);
  if (const Count longest = deployment.model.max_context.value_or(max_count) - workload.output;
      longest <= workload.input && longest > workload.prefix) {
    workload.input = longest;
    bound = Bound::model;
  }
  return Fit{workload.input + workload.output, bound, std::move(deployment)};
}

std::optional<Fit> fit_batch(Deployment deployment, View view) {
  deployment.flags.max_sequences.reset();
  const Setup setup = set_up(deployment);
  const auto batch = largest_batch(setup, deployment, view);
  if (batch == 0) return std::nullopt;
  deployment.workload.batch = batch.value_or(limits::sequences);
  Bound bound = batch ? Bound::memory : Bound::input;
  Workload more = deployment.workload;
  ++more.batch;
  if (batch && capacity_for(setup, deployment, more, view).refusal == Refusal::sequences)
    bound = Bound::engine;
  return Fit{deployment.workload.batch, bound, std::move(deployment)};
}

/// As many ranks as one host takes, then fewer, and only then more.
std::vector<Parallelism> splits_by_preference(const Deployment& deployment) {
  std::vector<Parallelism> splits = tensor_splits(deployment, 1);
  const auto crossing = std::ranges::stable_partition(splits, [&](const Parallelism& split) {
    return lay_out_ranks(deployment.machine, split.tensor).hosts == 1;
  });
  std::reverse(splits.begin(), crossing.begin());
  return splits;
}

/// No split holds less than one copy of everything.
Count fewest_conceivable(Deployment deployment) {
  deployment.parallel = {.data = deployment.parallel.data};
  if (deployment.streamed.weight_bytes.value > 0) deployment.streamed.weight_share = 1;
  deployment.streamed.weight_bytes = {};
  const Holdings held = holdings_for(set_up(deployment), 0, deployment, deployment.workload);
  const Bytes room = scaled(memory_capacity(deployment.machine), 1 - deployment.headroom.share);
  return ceil_div(stored_in(held).value, std::max<Count>(room.value, 1));
}

/// Finds splits of one replica that fit.
struct DeviceSearch {
  const Deployment& given;
  View view;
  std::vector<Parallelism> splits = splits_by_preference(given);
  Count least = fewest_conceivable(given);

  [[nodiscard]] Deployment with(const Parallelism& split) const {
    Deployment deployment = given;
    deployment.parallel = split;
    return deployment;
  }

  /// Those that the engine can run and that might be enough, of at most `most` devices, by rising stages.
  [[nodiscard]] std::vector<Parallelism> stagings_of(Parallelism split, Count most) const {
    std::vector<Parallelism> stagings;
    const Count last = std::min(layer_count(given.model), most / split.tensor);
    for (split.pipeline = std::max<Count>(ceil_div(least, split.tensor), 1); split.pipeline <= last;
         ++split.pipeline) {
      if (!objection_to_split(given, split)) stagings.push_back(split);
    }
    return stagings;
  }

  /// The fewest stages that fit, if more stages never hurt.
  [[nodiscard]] std::optional<Parallelism> few_stages(const Parallelism& split, Count most) const {
    const std::vector<Parallelism> stagings = stagings_of(split, most);
    const auto fits_at = [&](Count place) { return has_room(with(stagings[place - 1]), view); };
    const Count count = std::ssize(stagings);
    if (count == 0 || (most < limits::devices && !fits_at(count))) return std::nullopt;
    const auto place = first_where(1, count, fits_at);
    return place ? std::optional(stagings[*place - 1]) : std::nullopt;
  }

  /// The most preferred split of exactly so many.
  [[nodiscard]] std::optional<Parallelism> split_over(Count devices) const {
    for (const Parallelism& split : splits) {
      const std::vector<Parallelism> stagings = stagings_of(split, devices);
      if (!stagings.empty() && replica_devices(stagings.back()) == devices &&
          has_room(with(stagings.back()), view))
        return stagings.back();
    }
    return std::nullopt;
  }
};

std::optional<Fit> fit_devices(const Deployment& deployment, View view) {
  const DeviceSearch search{deployment, view};
  std::optional<Parallelism> found;
  for (const Parallelism& split : search.splits) {
    if (auto fewer = search.few_stages(split, found ? replica_devices(*found) - 1 : limits::devices))
      found = std::move(fewer);
  }
  if (!found || device_count(*found) > limits::devices) return std::nullopt;
  // Where layers differ, a stage more can deal them worse.
  Parallelism best = *found;
  while (const auto fewer = search.split_over(replica_devices(best) - 1)) best = *fewer;
  return Fit{device_count(best), replica_devices(best) == 1 ? Bound::nothing : Bound::memory,
             search.with(best)};
}

/// The fewest of `most` steps of offload, each applied by `apply`, that make the deployment fit.
template <class Apply>
std::optional<Fit> fit_offload(Deployment deployment, View view, Count most, const Apply& apply) {
  const auto tries = first_where(1, most + 1, [&](Count steps_and_one) {
    apply(deployment.flags, steps_and_one - 1);
    return has_room(deployment, view);
  });
  if (!tries) return std::nullopt;
  const Count value = apply(deployment.flags, *tries - 1);
  return Fit{value, *tries == 1 ? Bound::nothing : Bound::memory, std::move(deployment)};
}

}  // namespace

std::vector<Goal> goals_for(const Deployment& deployment) {
  std::vector<Goal> goals{Goal::context, Goal::batch, Goal::devices};
  if (!runs_llama_cpp(deployment) || has_unified_memory(deployment.machine)) return goals;
  goals.push_back(Goal::gpu_layers);
  if (routed_experts(deployment.model) > 0) goals.push_back(Goal::cpu_moe);
  return goals;
}

std::optional<Fit> fit(const Deployment& deployment, Goal goal, View view) {
  if (std::ranges::count(goals_for(deployment), goal) == 0) {
    throw InputError(
        fmt::format("--find {} needs llama.cpp{} on a device with memory of its own", name_of(goal),
                    goal == Goal::cpu_moe ? " and a model with routed experts," : ""),
        "change --engine or --device, or find context, batch or devices");
  }
  const Count all = offloadable_layers(deployment.model);
  switch (goal) {
    case Goal::context: return fit_context(deployment, view);
    case Goal::batch: return fit_batch(deployment, view);
    case Goal::devices: return fit_devices(deployment, view);
    case Goal::gpu_layers:
      return fit_offload(deployment, view, all, [&](EngineFlags& flags, Count steps) {
        return flags.gpu_layers.emplace(all - steps);
      });
    case Goal::cpu_moe: break;
  }
  return fit_offload(deployment, view, layer_count(deployment.model),
                     [](EngineFlags& flags, Count steps) { return flags.cpu_moe = steps; });
}

std::optional<Deployment> with_fewest_stages(const Deployment& deployment) {
  const DeviceSearch search{deployment, View::engine};
  const Parallelism& widest = search.splits.front();
  const auto fewest = search.few_stages(widest, widest.tensor * (deployment.parallel.pipeline - 1));
  if (!fewest) return std::nullopt;
  for (const Parallelism& split : tensor_splits(deployment, fewest->pipeline)) {
    if (has_room(search.with(split), View::engine)) return search.with(split);
  }
  return std::nullopt;
}

std::vector<FitAnswer> fit_all(const Deployment& deployment, const std::vector<Goal>& goals) {
  validate(deployment);
  std::vector<FitAnswer> answers;
  answers.reserve(goals.size());
  for (const Goal goal : goals)
    answers.push_back({goal, fit(deployment, goal), fit(deployment, goal, View::ideal)});
  return answers;
}

std::string flags_between(const Parallelism& from, const Parallelism& to) {
  std::string flags;
  for (const auto& [flag, degree] :
       {std::pair("--tp", &Parallelism::tensor), std::pair("--pp", &Parallelism::pipeline),
        std::pair("--ep", &Parallelism::expert), std::pair("--attention-dp", &Parallelism::attention_data),
        std::pair("--dp", &Parallelism::data)}) {
    if (from.*degree != to.*degree)
      flags += fmt::format("{}{} {}", flags.empty() ? "" : " ", flag, to.*degree);
  }
  return flags;
}

std::vector<Parallelism> tensor_splits(const Deployment& deployment, Count stages) {
  const Parallelism& given = deployment.parallel;
  std::vector<Parallelism> splits;
  for (Count ranks = 1; ranks <= most_ranks; ++ranks) {
    const Parallelism split =
        with_ranks({given.tensor, stages, given.data, given.expert, given.attention_data}, ranks);
    if (!objection_to_split(deployment, split) && is_splittable(deployment.model, split))
      splits.push_back(split);
  }
  return splits;
}

}  // namespace tierline
