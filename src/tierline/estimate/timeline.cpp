#include "tierline/estimate/timeline.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tierline/core/vectors.hpp"

namespace tierline {
namespace {

const Constants& constants_in(const Tuning& tuning, KernelClass kernels) {
  return std::ranges::find(tuning.classes, kernels, &std::pair<KernelClass, Constants>::first)->second;
}

bool runs_beside_kernels(const Call& call) {
  const auto* transfer = std::get_if<TransferCall>(&call.work);
  return transfer != nullptr && !transfer->stalls;
}

/// The transfers that do not stall follow each other, while the rest of the calls run.
struct Lanes {
  Timing main;
  Timing beside;
  double shown = 0;  ///< the share of `beside` that the kernels do not hide
};

Lanes lanes_of(std::span<const Call> calls, const Tuning& tuning) {
  Lanes lanes;
  Seconds weighted;
  for (const Call& call : calls) {
    const Constants& constants = constants_in(tuning, call.kernels);
    const CallTime time = time_of(call, tuning.chip, constants);
    const bool is_beside = runs_beside_kernels(call);
    Timing& lane = is_beside ? lanes.beside : lanes.main;
    lane.busy[call.kernels.part] += time.busy * call.times;
    lane.latency[call.kernels.part] += time.latency * call.times;
    if (is_beside) weighted += (time.busy + time.latency) * call.times * constants[Constant::exposed];
  }
  if (const Seconds beside = total_of(lanes.beside); beside.value > 0) {
    const Seconds kernels = total_of(lanes.main);
    lanes.shown = (overlapped(kernels, beside, weighted / beside) - kernels) / beside;
  }
  return lanes;
}

Timing stage_timing(std::span<const Call> calls, const Tuning& tuning) {
  Lanes lanes = lanes_of(calls, tuning);
  if (lanes.shown > 0) add(lanes.main, lanes.beside, lanes.shown);
  return lanes.main;
}

/// The slowest stage sets the pace. The others show while the pipeline fills and drains, and where it stalls.
Timing device_timing(const Pass& pass, const Tuning& tuning, double stall) {
  const double shown = std::min(1.0, (1 / pass.in_flight) + stall);
  Timing sum;
  Timing slowest;
  for (std::size_t i = 0; i < pass.stages.size(); ++i) {
    const Timing stage = stage_timing(pass.stages[i], tuning);
    if (pass.stages.size() == 1) return stage;
    add(sum, stage, shown * (pass.copies.empty() ? 1 : pass.copies[i]));
    if (total_of(stage) > total_of(slowest)) slowest = stage;
  }
  add(sum, slowest, 1 - shown);
  return sum;
}

}  // namespace

Pass pass_of(const Pipeline& pipeline, const Step& step) {
  const auto is_decoding = [](const SequenceGroup& group) {
    return group.cached_tokens > 0 && group.new_tokens <= most_decode_queries;
  };
  const bool decodes = std::ranges::all_of(step.groups, is_decoding);
  Pass pass{.step = decodes ? Part::decode_step : Part::prefill_step};
  for (const Program& program : pipeline.stages) {
    auto [calls, host] = calls_of(program, step, pipeline.machine, pipeline.is_llama_cpp);
    pass.stages.push_back(std::move(calls));
    host.operators += pass.host.operators;
    host.experts += pass.host.experts;
    pass.host = host;
  }
  for (const SequenceGroup& group : step.groups) {
    if (!decodes && is_decoding(group)) pass.host.decoding += static_cast<double>(group.sequences);
  }
  pass.host.sequences -= pass.host.decoding;
  pass.host.ranks *= static_cast<double>(pipeline.stages.size());
  return pass;
}

Timeline timeline_of(const Pipeline& pipeline, const Run& run) {
  struct Node {
    double place;
    double weight;
  };
  constexpr std::array<Node, 4> gauss{{{0.0694318442, 0.1739274226},
                                       {0.3300094782, 0.3260725774},
                                       {0.6699905218, 0.3260725774},
                                       {0.9305681558, 0.1739274226}}};
  Timeline timeline;
  const auto add_step = [&](double number, double times) {
    SequenceGroup group = run.first;
    group.cached_tokens += std::llround(number * static_cast<double>(run.stride));
    timeline.push_back(pass_of(pipeline, {{group}}));
    timeline.back().times = times;
  };
  const auto steps = static_cast<double>(run.steps);
  if (run.steps < 2 * std::ssize(gauss)) {
    for (Count each = 0; each < run.steps; ++each) add_step(static_cast<double>(each), 1);
  } else {
    for (const Node& node : gauss) add_step((node.place * steps) - 0.5, node.weight * steps);
  }
  return timeline;
}

Timeline timeline_in_chunks(const Pipeline& pipeline, const SequenceGroup& prompts, Count chunk) {
  Timeline timeline;
  const Chunks chunks = cut_into_chunks(prompts, chunk);
  Run whole = chunks.whole;
  // Chunks so short are steps of decode, but for the first, which quadrature would miss.
  if (chunk <= most_decode_queries && whole.steps > 0) {
    append(timeline, {pass_of(pipeline, {{whole.first}})}, static_cast<double>(prompts.sequences));
    whole.first.cached_tokens += whole.stride;
    --whole.steps;
  }
  append(timeline, timeline_of(pipeline, whole), static_cast<double>(prompts.sequences));
  for (const auto& [group, times] : chunks.ends)
    append(timeline, {pass_of(pipeline, {{group}})}, static_cast<double>(times));
  double steps = 0;
  for (const Pass& pass : timeline) steps += pass.times;
  for (Pass& pass : timeline) pass.in_flight = steps;
  return timeline;
}

void append(Timeline& timeline, Timeline more, double times) {
  for (Pass& pass : more) {
    pass.times *= times;
    timeline.push_back(std::move(pass));
  }
}

std::vector<KernelClass> classes_in(std::span<const Pass> timeline) {
  std::vector<KernelClass> classes;
  for (const Pass& pass : timeline) {
    for (const auto& calls : pass.stages) {
      for (const Call& call : calls) add_once(classes, call.kernels);
    }
    if (const auto step = pass.step) add_once(classes, {*step});
  }
  return classes;
}

void add(Timing& sum, const Timing& term, double times) {
  for (const Part part : every<Part>) {
    sum.busy[part] += term.busy[part] * times;
    sum.latency[part] += term.latency[part] * times;
  }
}

Seconds total_of(const Timing& timing) {
  const auto sum = [](const auto& times) { return std::accumulate(times.begin(), times.end(), Seconds{}); };
  return sum(timing.busy.values) + sum(timing.latency.values);
}

std::vector<TransferTime> transfers_in(std::span<const Pass> timeline, const Tuning& tuning) {
  std::vector<TransferTime> transfers;
  for (const Pass& pass : timeline) {
    const double shown = lanes_of(pass.stages.front(), tuning).shown;
    for (const Call& call : pass.stages.front()) {
      const auto* transfer = std::get_if<TransferCall>(&call.work);
      if (transfer == nullptr) continue;
      const Part part = call.kernels.part;
      const Degree degree = transfer->degree;
      auto sum = std::ranges::find_if(
          transfers, [&](const TransferTime& each) { return each.degree == degree && each.part == part; });
      if (sum == transfers.end()) sum = transfers.insert(sum, {degree, part});
      const auto [busy, latency] = time_of(call, tuning.chip, constants_in(tuning, call.kernels));
      const Seconds time = (busy + latency) * call.times * pass.times;
      const double share = transfer->stalls ? 1 : shown;
      sum->exposed += time * share;
      sum->hidden += time * (1 - share);
    }
  }
  return transfers;
}

Timing time_of(std::span<const Pass> timeline, const Tuning& tuning) {
  Timing sum;
  for (const Pass& pass : timeline) {
    if (!pass.step) {
      add(sum, device_timing(pass, tuning, 0), pass.times);
      continue;
    }
    const Constants& constants = constants_in(tuning, {*pass.step});
    Timing timing =
        device_timing(pass, tuning, stall_of(pass.host, static_cast<double>(pass.stages.size()), constants));
    timing.busy[*pass.step] = host_time(pass.host, total_of(timing), tuning.chip, constants);
    add(sum, timing, pass.times);
  }
  return sum;
}

}  // namespace tierline
