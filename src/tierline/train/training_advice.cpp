#include "tierline/train/training_advice.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/device_file.hpp"
#include "tierline/study/upgrades.hpp"
#include "tierline/train/layout_rules.hpp"

namespace tierline {
namespace {

/// A smaller change of time or of memory is not worth a line.
constexpr double least_change = 0.01;

std::optional<LayoutTrial> try_if_possible(const Training& training, const TrainingLayout& layout) {
  if (!is_possible(training, layout)) return std::nullopt;
  try {
    return try_layout(training, layout);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

struct TrainingAdviser {
  const Training& base;
  const LayoutTrial& now;
  std::vector<TrainingAdvice> advice;

  void consider(std::string change, std::string cost, const Training& training,
                const TrainingLayout& layout) {
    const auto trial = try_if_possible(training, layout);
    if (!trial) return;
    const bool helps = now.fits ? trial->fits && now.time / trial->time > 1 + least_change
                                : trial->fits || trial->fullness / now.fullness < 1 - least_change;
    if (helps)
      advice.push_back({std::move(change), std::move(cost), *trial,
                        resource_name(training.machine, limit_of(trial->floor))});
  }

  template <class Value>
  void set(Value Training::* field, Value value, std::string change, std::string cost) {
    if (base.*field == value) return;
    Training training = base;
    training.*field = value;
    consider(std::move(change), std::move(cost), training, now.layout);
  }

  template <class Value>
  void set(Value TrainingLayout::* field, Value value, std::string cost) {
    TrainingLayout layout = now.layout;
    layout.*field = std::move(value);
    rearrange(layout, std::move(cost));
  }

  void rearrange(const TrainingLayout& layout, std::string cost) {
    if (layout != now.layout) consider(flags_between(now.layout, layout), std::move(cost), base, layout);
  }
};

void try_schedules(TrainingAdviser& adviser) {
  const TrainingLayout& layout = adviser.now.layout;
  for (const Recompute recompute : every<Recompute>)
    adviser.set(&TrainingLayout::recompute, recompute,
                recompute < layout.recompute ? "more saved activations" : "work is done twice");
  for (const Count zero : {0, 1, 2, 3})
    adviser.set(&TrainingLayout::zero, zero,
                zero < layout.zero ? "more state on each device" : "more traffic between replicas");
  const std::vector<Count> batches = divisors_of(adviser.base.global_batch / layout.data);
  if (const auto larger = std::ranges::upper_bound(batches, layout.micro_batch); larger != batches.end())
    adviser.set(&TrainingLayout::micro_batch, *larger, "more saved activations");
  if (const auto own = std::ranges::find(batches, layout.micro_batch); own != batches.begin())
    adviser.set(&TrainingLayout::micro_batch, *(own - 1), "smaller products, and more passes");
  adviser.set(&TrainingLayout::virtual_stages, layout.virtual_stages * 2, "more copies between stages");
  adviser.set(&TrainingLayout::virtual_stages, Count{1}, "a larger bubble");
  if (layout.pipeline > 1) {
    StepPlanner planner(adviser.base);
    if (std::vector<Count> layers = balanced_layers(planner.plan(layout)); !layers.empty())
      adviser.set(&TrainingLayout::stage_layers, std::move(layers), "uneven stages");
  }
  adviser.set(&TrainingLayout::sequence_parallel, true, "twice as many collectives, half as large");
}

/// Trades a factor of two with data parallelism, on the same devices.
void try_degrees(TrainingAdviser& adviser) {
  const TrainingLayout& now = adviser.now.layout;
  for (const auto& [degree, cost] :
       {std::pair(&TrainingLayout::tensor, "collectives in every layer"),
        std::pair(&TrainingLayout::context, "keys and values cross between ranks"),
        std::pair(&TrainingLayout::pipeline, "a bubble")}) {
    for (const auto& [grows, shrinks] :
         {std::pair(degree, &TrainingLayout::data), std::pair(&TrainingLayout::data, degree)}) {
      if (now.*shrinks % 2 != 0) continue;
      TrainingLayout layout = now;
      layout.*grows *= 2;
      layout.*shrinks /= 2;
      if (layout.pipeline == 1) layout.virtual_stages = 1;
      layout.sequence_parallel |= layout.tensor > now.tensor;
      adviser.rearrange(layout, grows == degree ? cost : "more on each device");
    }
  }
  adviser.set(&TrainingLayout::expert, now.expert * 2, "tokens travel further to their experts");
  if (now.expert % 2 == 0)
    adviser.set(&TrainingLayout::expert, now.expert / 2, "more experts on each device");
}

void try_kernels(TrainingAdviser& adviser) {
  constexpr Count usual_chunks = 8;
  adviser.set(&Training::attention, AttentionKernel::flash, "--attention flash", "none");
  adviser.set(&Training::loss_fusion, Fusion::full, "--loss-fusion full", "a compiled or fused loss");
  if (adviser.base.fusion == Fusion::none) {
    Training fused = adviser.base;
    fused.fusion = fused.loss_fusion = Fusion::full;
    adviser.consider("--fusion full --loss-fusion full", "torch.compile, or fused kernels", fused,
                     adviser.now.layout);
  }
  adviser.set(&Training::tp_overlap, true, "--tp-overlap on", "needs the engine's support");
  if (adviser.base.loss_chunks == 1)
    adviser.set(&Training::loss_chunks, usual_chunks, fmt::format("--loss-chunks {}", usual_chunks),
                "the head is read for each chunk");
}

void try_numbers(TrainingAdviser& adviser) {
  const Training& base = adviser.base;
  if (base.precision == TrainingPrecision::fp32)
    adviser.set(&Training::precision, TrainingPrecision::bf16, "--precision bf16", "the usual choice");
  if (base.precision < TrainingPrecision::fp8)
    adviser.set(&Training::precision, TrainingPrecision::fp8, "--precision fp8",
                "convergence must be checked");
  if (adviser.now.fits) return;
  if (base.precision < TrainingPrecision::fp8)
    adviser.set(&Training::precision, TrainingPrecision::pure_bf16, "--precision pure-bf16",
                "small updates are lost to rounding");
  if (base.optimizer == Optimizer::adamw)
    adviser.set(&Training::optimizer, Optimizer::adamw_8bit, "--optimizer adamw-8bit",
                "convergence must be checked");
  if (base.offload == Offload::none && !has_unified_memory(base.machine))
    adviser.set(&Training::offload, Offload::optimizer, "--offload optimizer", "the host's memory and time");

  constexpr Count usual_rank = 16;
  Training adapted = base;
  std::string flags;
  if (base.lora_rank == 0) {
    adapted.lora_rank = usual_rank;
    adviser.consider(fmt::format("--lora-rank {}", usual_rank), "only adapters learn", adapted,
                     adviser.now.layout);
    flags = fmt::format("--lora-rank {} ", usual_rank);
  }
  adapted.frozen = parse_weight_scheme(formats::nf4.name);
  adviser.consider(flags + "--weights nf4", "only adapters learn, on 4-bit weights", adapted,
                   adviser.now.layout);
}

void try_hardware(TrainingAdviser& adviser) {
  const LayoutTrial& now = adviser.now;
  adviser.set(&TrainingLayout::data, now.layout.data * 2, "twice the devices");
  Training moved = adviser.base;
  const auto suits = [&](const Machine& other) {
    moved.machine = other;
    const auto trial = try_if_possible(moved, now.layout);
    return trial && trial->fits;
  };
  const Machine& own = adviser.base.machine;
  const Storage storage = numerics_of(adviser.base).storage;
  if (least_upgrade({own, storage, stage_ranks(now.layout), limit_of(now.floor), !now.fits}, suits))
    adviser.consider("--device " + moved.machine.id, cost_of_moving(own, moved.machine), moved, now.layout);

  if (const auto rate = bandwidth(own, Resource::network)) {
    const std::string doubled = fmt::format("{:g}GB/s", 2 * rate->value / 1e9);
    moved.machine = own;
    override_figure(moved.machine, "network.bandwidth=" + doubled, "--network");
    adviser.consider("--network " + doubled, "other adapters and switches", moved, now.layout);
  }
}

}  // namespace

std::vector<TrainingAdvice> advise(const Training& training, const LayoutTrial& now) {
  TrainingAdviser adviser{training, now};
  try_schedules(adviser);
  try_degrees(adviser);
  try_kernels(adviser);
  try_numbers(adviser);
  try_hardware(adviser);
  std::ranges::stable_sort(adviser.advice, {}, [](const TrainingAdvice& each) {
    return std::pair(!each.trial.fits, each.trial.fits ? each.trial.time.value : each.trial.fullness);
  });
  return std::move(adviser.advice);
}

}  // namespace tierline
