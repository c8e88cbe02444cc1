#include "tierline/diagnose/trace_findings.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/diagnose/kernel_findings.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

/// Tuned products reach about two thirds of their roof.
constexpr double slow_share_of_roof = 0.4;

std::string mostly(const Tallied& tallied) {
  const auto [cause, time] = main_cause(tallied);
  return fmt::format("{} of that time is in {}", share_text(time.value, tallied.time.value), cause);
}

std::string mean_text(const Tallied& tallied) {
  return display(tallied.time / static_cast<double>(std::max<Count>(tallied.count, 1)));
}

class TraceExaminer {
 public:
  TraceExaminer(const TraceAnalysis& trace, std::vector<Finding>& findings)
      : m_trace(trace), m_findings(findings) {}

  void add(Problem problem, std::string summary, std::string evidence, std::string remedy,
           Seconds time) const {
    const Stake stake = stake_of(time, m_trace.span);
    m_findings.push_back(
        {problem, std::move(summary), std::move(evidence), std::move(remedy), gain_from(stake), stake});
  }

  void check_pauses() const {
    const auto& pauses = m_trace.pauses;
    const Tallied& work = pauses[Pause::host_work];
    const Tallied& late = pauses[Pause::launching];
    if (m_trace.is_cpu) {
      add(Problem::host_bound, "Time between operators",
          fmt::format("No operator works during {}.", count_of(work.count + late.count, "gap")),
          "That is Python, PyTorch's dispatch and the profiler itself. Use larger batches, or torch.compile.",
          work.time + late.time);
      return;
    }
    const Tallied& queued = pauses[Pause::queued];
    add(Problem::launch_gaps, "Gaps between launches",
        fmt::format(
            "The device waits for the host's next launch {}, for {} each, and between kernels that were "
            "queued {}, for {} each.",
            count_of(late.count, "time"), mean_text(late), count_of(queued.count, "time"), mean_text(queued)),
        late.time > queued.time ? "Capture the step in a CUDA graph, or launch fewer and larger kernels."
                                : "Launch fewer and larger kernels: fuse them, or raise the batch.",
        late.time + queued.time);
    add(Problem::host_bound, "The device waits for the host",
        fmt::format("It is idle for {}, of {} on average, until the next launch; {}.",
                    count_of(work.count, "stretch", "stretches"), mean_text(work), mostly(work)),
        "Move that work off the critical path: load data in workers, prepare the next step during this one, "
        "and leave warm-up out of the trace.",
        work.time);
    const Tallied& waits = pauses[Pause::synchronized];
    add(Problem::synchronization, "The host waits for the device, and then the device for the host",
        fmt::format("The queue runs dry after {}; {}.", count_of(waits.count, "synchronization"),
                    mostly(waits)),
        "Keep .item(), .cpu(), nonzero and prints out of the step. torch.cuda.set_sync_debug_mode(1) finds "
        "them.",
        waits.time);
    const Tallied& rest = pauses[Pause::unexplained];
    add(Problem::idle, "The device is idle",
        fmt::format("The trace has {}, of {} on average, before work whose launch is not in the file.",
                    count_of(rest.count, "gap"), mean_text(rest)),
        "Trace the host too. Gaps of a few microseconds are launches, which a CUDA graph shortens.",
        rest.time);
  }

  void check_transfers() const {
    const Seconds all = m_trace.by_kind[KernelKind::collective];
    add(Problem::exposed_collectives, "Collectives that nothing hides",
        fmt::format("Collectives take {} in all, and during {} no other kernel runs. That includes any wait "
                    "for other ranks.",
                    display(all), display(m_trace.exposed_collectives)),
        "Overlap them with compute, by smaller buckets or prefetching; send narrower numbers; keep them "
        "within a host.",
        m_trace.exposed_collectives);
    const Tallied& copies = m_trace.host_copies;
    const bool is_pageable = mentions(main_cause(copies).first, "Pageable");
    add(Problem::host_transfers, "Copies between host and device are on the critical path",
        fmt::format("The trace has {}, of {} in all, at {}; {}.", count_of(copies.count, "copy", "copies"),
                    display(m_trace.host_copy_bytes),
                    display(m_trace.host_copy_bytes / std::max(copies.time, Seconds{1e-9})), mostly(copies)),
        is_pageable ? "Pin the host's memory, and copy with non_blocking=True on a stream of its own."
                    : "Keep the data on the device, or copy it ahead on a stream of its own.",
        m_trace.exposed_copies);
  }

  void check_kernels() const {
    const Tallied& chains = m_trace.chains;
    add(Problem::unfused_chains, "Unfused element-wise chains",
        fmt::format("{} run in {}, and each passes its result through memory. The costliest start with {}.",
                    count_of(m_trace.chained_kernels, m_trace.is_cpu ? "operator" : "kernel"),
                    count_of(chains.count, "chain"), main_cause(chains).first),
        "Fuse each into one kernel, with torch.compile or a fused norm, activation or optimizer.",
        chains.time);
    const Tallied& copies = m_trace.layout_copies;
    add(Problem::layout_copies, "Copies that only change the layout",
        fmt::format("The trace has {}; {}.", count_of(copies.count, "such copy", "such copies"),
                    mostly(copies)),
        "Produce the tensor in the order that its reader wants. Drop .contiguous() where the reader takes "
        "strides; .reshape() copies too, where .view() would fail. For convolutions, use channels_last.",
        copies.time);
    add(Problem::small_grid, "Kernels with too few blocks",
        fmt::format("In {}, at most half of the device has a block; {}.",
                    count_of(m_trace.small_grids.count, "launch", "launches"), mostly(m_trace.small_grids)),
        "Raise the batch, split the sum, or run other work beside them.", m_trace.small_grids.time);
  }

  void check_operator(const PricedCalls& op) const {
    const OperatorCalls& calls = op.calls;
    const auto kind = kind_of_operator(calls.name);
    const auto share = share_of_roof(op);
    const TensorNote* strided = strided_input(calls);
    if (strided != nullptr && share.value_or(Share{}).value < busy_unit_share) {
      add(Problem::uncoalesced_access, "Strided access in " + calls.name,
          fmt::format("It reads {}, so neighbours in its loop are none in memory.",
                      shapes_text({strided, 1}, true)),
          "Give its operands one layout, whose densest axis has a stride of 1.",
          calls.time * (1 - share.value_or(Share{0.5}).value));
    } else if (calls.avoids_tensor_cores && op.price && op.price->limit == Resource::compute &&
               share >= Share{slow_share_of_roof}) {
      add(Problem::idle_tensor_cores,
          fmt::format("{} of {} runs without tensor cores", calls.name, shapes_text(calls.inputs)),
          fmt::format("It reaches {} of the roof of plain fp32.", display(share.value_or(Share{}))),
          "Use bf16, or allow TF32 where the device has it: torch.set_float32_matmul_precision(\"high\").",
          calls.time / 2);
    } else if (kind && has_reuse(*kind) && op.price && share && share->value < slow_share_of_roof) {
      add(Problem::slow_operator,
          fmt::format("{} of {} is far from its roof", calls.name, shapes_text(calls.inputs)),
          fmt::format("A call takes {}, and its floor is {}: it reaches {} of its {} roof.",
                      display(calls.time / static_cast<double>(calls.calls)), display(op.price->floor),
                      display(*share), op.price->limit == Resource::compute ? "compute" : "memory"),
          calls.avoids_tensor_cores ? "Allow TF32, or use bf16."
                                    : "Look at its kernel's counters. Small or odd sizes leave tiles and "
                                      "waves part empty: batch more, and pad sizes to multiples of 64.",
          calls.time * (1 - share->value));
    }
  }

 private:
  const TraceAnalysis& m_trace;
  std::vector<Finding>& m_findings;
};

void check_straggler(const TraceExaminer& examiner, std::span<const TraceAnalysis> ranks) {
  const std::vector<Seconds> waits = waits_for_others(ranks);
  if (waits.empty()) return;
  const std::size_t last = critical_rank(ranks);
  const auto others = static_cast<double>(ranks.size() - 1);
  Seconds wait;
  Seconds computing;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (i == last) continue;
    wait += waits[i] / others;
    computing += ranks[i].computing / others;
  }
  // Ranks that take turns at being last have no straggler.
  if (waits[last] > wait / 2) return;
  const bool computes_more = ranks[last].computing - computing > (wait - waits[last]) / 2;
  examiner.add(
      Problem::straggler, "The others wait for " + rank_name(ranks, last),
      fmt::format("In their collectives they wait {} on average, and it waits {}. It computes for {}, and "
                  "they for {}.",
                  display(wait), display(waits[last]), display(ranks[last].computing), display(computing)),
      computes_more
          ? "Even out its work, such as the lengths of its sequences; if that is even, check its clocks."
          : "Its kernels are not the cause: look at its host, and at how it loads data.",
      wait - waits[last]);
}

/// An operator counts for a limit only where it is near that roof.
EnumMap<Constraint, Seconds> times_by_limit(const TraceAnalysis& trace,
                                            std::span<const PricedCalls> operators) {
  EnumMap<Constraint, Seconds> times;
  times[Constraint::latency] = trace.span - trace.busy;
  times[Constraint::link] = trace.exposed_collectives + trace.exposed_copies;
  for (const PricedCalls& op : operators) {
    if (op.price && share_of_roof(op) >= Share{slow_share_of_roof})
      times[op.price->limit == Resource::compute ? Constraint::compute : Constraint::memory] += op.calls.time;
  }

  // Of kernels whose launches were missed, as much is taken to be known as of the rest.
  Seconds linked;
  for (const PricedCalls& op : operators) linked += op.calls.time;
  if (linked > trace.computing / 2 && linked < trace.computing) {
    for (const Constraint bound : {Constraint::compute, Constraint::memory})
      times[bound] = times[bound] * (trace.computing / linked);
  }
  times[Constraint::unknown] = trace.computing - times[Constraint::compute] - times[Constraint::memory];
  return times;
}

}  // namespace

std::vector<Seconds> waits_for_others(std::span<const TraceAnalysis> ranks) {
  const std::size_t count = ranks.front().collectives.size();
  const auto differs = [&](const TraceAnalysis& rank) { return rank.collectives.size() != count; };
  if (ranks.size() < 2 || count == 0 || std::ranges::any_of(ranks, differs)) return {};
  std::vector<Seconds> waits(ranks.size());
  for (std::size_t i = 0; i < count; ++i) {
    Seconds least = ranks.front().collectives[i];
    for (const TraceAnalysis& rank : ranks) least = std::min(least, rank.collectives[i]);
    for (std::size_t place = 0; place < ranks.size(); ++place)
      waits[place] += ranks[place].collectives[i] - least;
  }
  return waits;
}

std::size_t critical_rank(std::span<const TraceAnalysis> ranks) {
  if (const std::vector<Seconds> waits = waits_for_others(ranks); !waits.empty())
    return std::ranges::min_element(waits) - waits.begin();
  return std::ranges::max_element(ranks, {}, &TraceAnalysis::computing) - ranks.begin();
}

std::string rank_name(std::span<const TraceAnalysis> ranks, std::size_t place) {
  const auto rank = ranks[place].rank;
  return rank && std::ranges::count(ranks, rank, &TraceAnalysis::rank) == 1 ? fmt::format("rank {}", *rank)
                                                                            : fmt::format("device {}", place);
}

Diagnosis diagnose_trace(std::span<const TraceAnalysis> ranks, std::span<const PricedCalls> operators,
                         const std::vector<KernelReading>& kernels, bool is_amd) {
  constexpr EnumMap<Constraint, const char*> words{
      {"What limits its kernels is unknown", "Memory is the main limit", "Transfers are the main limit", "",
       "Compute is the main limit", "Waiting is the main limit"}};
  const std::size_t place = critical_rank(ranks);
  const TraceAnalysis& trace = ranks[place];
  const auto times = times_by_limit(trace, operators);
  Diagnosis diagnosis{
      .limit = std::ranges::max(every<Constraint>, {}, [&](Constraint bound) { return times[bound].value; })};
  const char* device = trace.is_cpu ? "the CPU" : "the GPU";
  const std::string extent =
      diagnosis.limit == Constraint::unknown
          ? ""
          : fmt::format(", for {} of the time", share_text(times[diagnosis.limit].value, trace.span.value));
  diagnosis.headline = fmt::format("{}{}; {} is busy for {} of {} ({}).", words[diagnosis.limit], extent,
                                   ranks.size() > 1 ? rank_name(ranks, place) : device, display(trace.busy),
                                   display(trace.span), share_text(trace.busy.value, trace.span.value));
  if (const KernelKind most =
          std::ranges::max(every<KernelKind>, {}, [&](KernelKind kind) { return trace.by_kind[kind]; });
      diagnosis.limit == Constraint::unknown && most != KernelKind::other)
    diagnosis.headline +=
        fmt::format(" The largest kind of work is {}, with {}.", name_of(most), display(trace.by_kind[most]));
  const TraceExaminer examiner(trace, diagnosis.findings);
  examiner.check_pauses();
  examiner.check_transfers();
  examiner.check_kernels();
  for (const PricedCalls& op : operators) examiner.check_operator(op);
  check_straggler(examiner, ranks);
  rank(diagnosis.findings);

  if (operators.empty()) {
    diagnosis.unknown.push_back({"each operator's shapes, and so its floor",
                                 "torch.profiler.profile(record_shapes=True)  # without CUDA graphs"});
  }
  if (trace.is_cpu) {
    diagnosis.unknown.push_back(
        {"what a GPU did, if one was used, as the trace has no event of one",
         "torch.profiler.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])"});
  } else {
    std::ranges::move(missing_counters(kernels, is_amd), std::back_inserter(diagnosis.unknown));
  }
  diagnosis.assumptions = {
      "Busy time is a union of intervals, from the first work to the last. A device that is busy may still "
      "be waiting for memory or for a link.",
      "What a kernel does is told from its name. Tracing slows the host, so gaps are longer than in a real "
      "run."};
  return diagnosis;
}

}  // namespace tierline
