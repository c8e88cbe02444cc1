#include "tierline/diagnose/memory_findings.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

namespace tierline {
namespace {

constexpr const char* record_history =
    "torch.cuda.memory._record_memory_history(); ...; torch.cuda.memory._dump_snapshot(\"snapshot.pickle\")";

Stake stake_in(Bytes memory, Bytes whole) {
  return {{}, Share{whole.value > 0 ? std::min(memory / whole, 1.0) : 0}, memory};
}

/// Other processes where they are listed, and otherwise all that is neither free nor PyTorch's.
void check_outside(Diagnosis& diagnosis, const OutOfMemory& failure, Bytes capacity, Bytes outside) {
  constexpr Bytes usual_overhead{Count{2} << 30U};
  if (outside <= usual_overhead && outside / capacity <= 0.2) return;
  const Bytes reserved = failure.reserved.value_or(Bytes{});
  // The process that holds least beyond what PyTorch has reserved is taken for its own.
  std::optional<Bytes> own = failure.own_process;
  for (const Bytes size : failure.processes) {
    if (!failure.own_process && size >= reserved) own = std::min(own.value_or(size), size);
  }
  const Bytes in_own = std::clamp(own.value_or(reserved) - reserved, Bytes{}, outside);
  const bool is_own = in_own > outside - in_own;
  diagnosis.findings.push_back(
      {Problem::outside_allocator, "Memory is held outside PyTorch's allocator",
       fmt::format("{} of the device is neither free nor reserved by PyTorch{}.", display(outside),
                   own ? fmt::format(": {} in this process, and {} elsewhere", display(in_own),
                                     display(outside - in_own))
                       : ""),
       is_own ? "A library holds it, such as an engine's KV cache or NCCL's buffers: lower its share."
              : "See with nvidia-smi which processes hold it, and stop them or use another device.",
       outside >= failure.requested ? "Enough for this request." : "Not enough by itself.",
       stake_in(outside, capacity)});
}

}  // namespace

// Before it gives up, the allocator releases every segment that is wholly free. So what is still reserved and
// not allocated is pinned, or belongs to a private pool.
Diagnosis diagnose(const OutOfMemory& failure) {
  Diagnosis diagnosis{.headline = fmt::format("An allocation of {} failed.", display(failure.requested)),
                      .limit = Constraint::capacity,
                      .unknown = {{"who holds the memory", record_history}}};
  if (!failure.free || !failure.allocated || !failure.reserved) return diagnosis;
  const Bytes unused = std::max(*failure.reserved - *failure.allocated, Bytes{});
  const Bytes capacity = std::max(failure.capacity.value_or(*failure.reserved + *failure.free), Bytes{1});
  const Bytes free = failure.allowed
                         ? std::clamp(*failure.allowed - *failure.reserved, Bytes{}, *failure.free)
                         : *failure.free;
  const std::string room = fmt::format(
      "{} was asked for, {} was {}, and {} reserved but not allocated.", display(failure.requested),
      display(free), failure.allowed ? "left of this process's allowance" : "free", display(unused));
  if (free > failure.requested + Bytes{Count{20} << 20U}) {
    diagnosis.limit = Constraint::unknown;
    diagnosis.headline =
        fmt::format("An allocation of {} failed although {} was free: capacity is not the cause.",
                    display(failure.requested), display(free));
    diagnosis.unknown.push_back(
        {"whether another process took the memory for a moment, or the host or the driver ran out",
         "nvidia-smi --query-gpu=timestamp,index,memory.used,memory.total --format=csv -lms 100 > smi.csv"});
    return diagnosis;
  }
  const Bytes missing = failure.requested - free - unused;
  // With so little unused, the next request would fail whatever the allocator did.
  const bool is_full = unused / capacity < 0.02;
  if (missing.value <= 0 && !is_full) {
    diagnosis.findings.push_back(
        {Problem::fragmentation, "The room is there, but in pieces",
         room + (failure.in_private_pools ? " Some of that may belong to the private pools of graphs." : ""),
         "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. empty_cache() will not help: the allocator "
         "tried that before it failed.",
         fmt::format("Up to {}: enough for this request, though perhaps not for the run's peak.",
                     display(unused)),
         stake_in(unused, capacity)});
  } else {
    const bool is_huge = failure.requested / capacity > 0.5;
    diagnosis.findings.push_back(
        {Problem::out_of_capacity,
         is_huge ? "One tensor asks for most of the device, or more" : "The tensors do not fit",
         fmt::format("{} Tensors hold {} of {}.", room, display(*failure.allocated), display(capacity)),
         is_huge ? "Look for attention scores, logits or a broadcast that is made whole, and do it in chunks."
                 : "No setting of the allocator will do. Lower the batch or the length, recompute, shard or "
                   "quantize: `tierline fit` and `tierline train` say what fits.",
         missing.value > 0
             ? fmt::format("It needs at least {} more, and perhaps more later in the step.", display(missing))
             : "Joining the fragments could get this request through, and little more.",
         {.memory = missing.value > 0 ? missing : failure.requested}});
  }
  check_outside(diagnosis, failure, capacity, capacity - *failure.free - *failure.reserved);
  std::ranges::stable_sort(diagnosis.findings, std::greater{},
                           [](const Finding& each) { return each.stake.memory; });
  diagnosis.headline =
      fmt::format("An allocation of {} failed, with {} free.", display(failure.requested), display(free));
  return diagnosis;
}

Diagnosis diagnose(const MemorySnapshot& snapshot, const AllocatorState& state) {
  Diagnosis diagnosis{.headline = fmt::format(
                          "Of {} reserved, tensors hold {}; {} is cached and reusable, and {} fragmented.",
                          display(state.reserved), display(state.allocated), display(state.reusable),
                          display(state.fragmented))};
  if (state.in_private_pools.value > 0)
    diagnosis.headline +=
        fmt::format(" Graphs keep another {} for themselves.", display(state.in_private_pools));
  const std::vector<Replayed>& outcomes = state.replay.outcomes;
  Finding fragments{
      Problem::fragmentation,
      "Fragmentation",
      fmt::format("At the dump, {} is free in segments that live blocks pin. The largest free block has {}.",
                  display(state.fragmented), display(state.largest_free)),
      "Allocate what lives long first, and keep sizes alike from step to step.",
      "Unknown: no replay can be trusted, since " + state.replay.obstacle + ".",
      stake_in(state.fragmented, state.reserved)};
  if (!outcomes.empty()) {
    const Replayed& best = *std::ranges::min_element(outcomes, {}, &Replayed::peak_pinned);
    const Bytes saved = outcomes.front().peak_pinned - best.peak_pinned;
    fragments.remedy = fmt::format("Set PYTORCH_CUDA_ALLOC_CONF={}.", best.setting);
    fragments.gain = fmt::format("By the replay, the run then needs {} at its peak, not {}.",
                                 display(best.peak_pinned), display(outcomes.front().peak_pinned));
    fragments.stake = stake_in(saved, outcomes.front().peak_pinned);
  }
  diagnosis.findings = {
      fragments,
      {Problem::cached_memory,
       "Cached memory, which is neither a leak nor fragmentation",
       fmt::format("{} lies in segments that are wholly free.", display(state.reusable)),
       "Nothing, unless another process needs the room: then call torch.cuda.empty_cache().",
       "None for this process, since the allocator frees these itself when it runs short.",
       {.memory = state.reusable}}};
  if (state.reusable * 10 <= state.reserved) diagnosis.findings.pop_back();
  rank(diagnosis.findings);

  // A snapshot is usually dumped at the failure, or soon after.
  const auto events = std::views::reverse(snapshot.events);
  if (const auto failed = std::ranges::find(events, MemoryEvent::Action::fail, &MemoryEvent::action);
      failed != events.end()) {
    const PastMemory then = memory_after(snapshot, events.end() - failed);
    Diagnosis failure =
        diagnose(OutOfMemory{failed->size, {}, Bytes{failed->address}, then.allocated, then.reserved});
    diagnosis.limit = failure.limit;
    diagnosis.headline = fmt::format("{} It was for {}. {}", failure.headline,
                                     snapshot.holders[failed->holder], diagnosis.headline);
    diagnosis.findings.insert(diagnosis.findings.begin(), failure.findings.begin(), failure.findings.end());
  }
  if (!state.peak_allocated)
    diagnosis.unknown.push_back({"the peak, and what other settings would gain", record_history});
  if (state.peak_allocated)
    diagnosis.assumptions.emplace_back(
        "Peaks are over the recorded events, which may not reach back to the run's start.");
  return diagnosis;
}

}  // namespace tierline
