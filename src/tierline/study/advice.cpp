#include "tierline/study/advice.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/limits.hpp"
#include "tierline/lower/lower.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/catalogue.hpp"

namespace tierline {
namespace {

/// The least step in the limiting rate that makes another device worth naming.
constexpr double worthwhile_upgrade = 1.25;
/// Datasheets round one rate differently for sibling parts.
constexpr double rounding_allowance = 0.99;

/// A gain that shows as 1.00x.
constexpr double negligible = 0.005;

double best_gain(const Advice& advice) { return std::max(advice.gain, advice.request_gain).value; }

bool would_fit(const Deployment& deployment) {
  const Program program = lower(deployment.model, plan_for(deployment));
  return fits(capacity_for(program, deployment.workload, deployment));
}

/// What a changed deployment's figures rest on, that the present one's do not.
std::string new_conditions(const Evaluation& now, const Evaluation& after) {
  const auto uses_narrow_sums = [](const Evaluation& evaluation) {
    const Numerics& numerics = evaluation.plan.numerics;
    return accumulates_in_fp16(numerics.matrices.precision) ||
           accumulates_in_fp16(numerics.attention.precision);
  };
  std::string text;
  if (uses_narrow_sums(after) && !uses_narrow_sums(now)) text += "; assumes fp16 accumulation";
  if (is_tight(after.capacity) && !is_tight(now.capacity)) text += "; under 10% of memory spare";
  return text;
}

/// Tries changes one at a time. A technique is one member function here.
class Adviser {
 public:
  Adviser(const Deployment& deployment, const Evaluation& now, PhaseKind focus)
      : m_base(deployment), m_now(now), m_focus(focus) {}

  std::vector<Advice> run() && {
    try_weight_formats();
    try_cache_format();
    try_fusion();
    try_batch();
    try_parallelism();
    try_another_device();
    try_more_arithmetic();
    std::ranges::stable_sort(m_advice, std::greater(),
                             [](const Advice& a) { return std::pair(a.fits, a.gain.value); });
    return std::move(m_advice);
  }

 private:
  [[nodiscard]] Deployment changed(const std::function<void(Deployment&)>& edit) const {
    Deployment deployment = m_base;
    edit(deployment);
    return deployment;
  }

  /// Words for what a change costs, which may quote its figures.
  using Cost = std::function<std::string(const Advice&)>;

  void consider(std::string change, const Deployment& deployment, const std::string& cost) {
    consider(std::move(change), deployment, [&](const Advice&) { return cost; });
  }

  /// Prices `deployment` and files the result, unless it only does harm.
  void consider(std::string change, const Deployment& deployment, const Cost& cost) {
    const Evaluation after = evaluate(deployment);
    const auto gain = [&](PhaseKind phase) {
      return Factor{ceiling_in_all(after, phase) / ceiling_in_all(m_now, phase)};
    };
    const Floor& floor = after.phases[m_focus].floor;
    Advice advice{.change = std::move(change),
                  .floor = floor.time,
                  .limit = limit_of(floor),
                  .limit_name = resource_name(deployment.machine, limit_of(floor)),
                  .gain = gain(m_focus),
                  .request_gain = gain(PhaseKind::request),
                  .fits = fits(after.capacity)};
    const bool makes_it_fit = advice.fits && !fits(m_now.capacity);
    if (best_gain(advice) < 1 - negligible && !makes_it_fit) return;
    advice.cost = cost(advice) + new_conditions(m_now, after);
    m_advice.push_back(std::move(advice));
  }

  void try_weight_format(std::string_view name, const char* cost) {
    const WeightScheme& scheme = parse_weight_scheme(name);
    // Within a bit of the present width, a format is an alternative and not a step down.
    const Format narrower = choose_storage(m_base.model, scheme, {}).matrices.format;
    if (bits_per_element(narrower) + 1 > bits_per_element(m_now.plan.numerics.storage.matrices.format))
      return;
    consider(fmt::format("--weights {}", name), changed([&](Deployment& d) { d.weights = scheme; }), cost);
  }

  /// For each width, the format that this device computes with best.
  void try_weight_formats() {
    if (is_llama_cpp(m_now.plan.numerics.storage)) {
      for (const char* mix : {"q6_k", "q4_k_m"}) try_weight_format(mix, "a smaller file; some accuracy");
      return;
    }
    const auto has = [&](Precision precision) { return peak(m_base.machine, precision).has_value(); };
    try_weight_format(has(Precision::bf16) ? "bf16" : "fp16", "rarely any accuracy");
    if (has(Precision::fp8) || has(Precision::int8)) {
      try_weight_format(has(Precision::fp8) ? "fp8" : "w8a8", "quantizing; check accuracy");
    } else {
      try_weight_format("int8", "quantizing; check accuracy");
    }
    if (has(Precision::fp4)) {
      try_weight_format(m_base.machine.fp4_includes_nvfp4 ? "nvfp4" : "mxfp4", "calibrating; some accuracy");
    } else {
      try_weight_format("int4", "some accuracy; dequantizing");
    }
  }

  void try_cache_format() {
    const Storage& storage = m_now.plan.numerics.storage;
    if (bits_per_element(storage.kv) < 16 || m_now.capacity.kv.value == 0) return;
    const Format format = parse_kv_format(is_llama_cpp(storage) ? "q8_0" : "fp8");
    const Deployment narrow = changed([&](Deployment& d) { d.kv = format; });
    const bool is_widened = plan_for(narrow).numerics.attention.converts;
    consider(fmt::format("--kv {}", format.name), narrow,
             is_widened ? "check accuracy at long context" : "fp8 attention; check accuracy");
  }

  void try_fusion() {
    if (m_base.attention == AttentionKernel::naive) {
      consider("--attention flash", changed([](Deployment& d) { d.attention = AttentionKernel::flash; }),
               "a kernel for this head size and mask");
    }
    if (m_base.fusion == Fusion::none) {
      const Deployment fused = changed([](Deployment& d) { d.fusion = Fusion::full; });
      const Count spared = kernel_count(m_now.program) - kernel_count(lower(fused.model, plan_for(fused)));
      consider(
          "--fusion full", fused,
          fmt::format("a compiler or fused kernels; also spares {} launches a step, which no floor counts",
                      display(spared)));
    }
  }

  /// Twice the batch, or as near to that as fits.
  void try_batch() {
    const Count now = m_base.workload.batch;
    const Count batch = std::min(2 * now, largest_batch(m_now.program, m_base).value_or(limits::sequences));
    if (batch == 0 || batch == now) return;
    consider(fmt::format("--batch {}", batch), changed([&](Deployment& d) { d.workload.batch = batch; }),
             [&](const Advice& advice) {
               const Factor slowdown{advice.floor / m_now.phases[m_focus].floor.time};
               return batch < now ? fmt::format("{} fewer at a time", count_of(now - batch, "user"))
                                  : fmt::format("each user waits {} as long", display(slowdown));
             });
  }

  [[nodiscard]] Deployment with_ranks(Count ranks) const {
    return changed([&](Deployment& d) { d.tensor_parallel = ranks; });
  }

  void try_ranks(Count ranks) {
    const RankLayout layout = lay_out_ranks(m_base.machine, ranks);
    const Resource outermost = outermost_link(layout);
    std::string cost = count_of(ranks, "device");
    if (ranks > 1) cost += " over " + resource_name(m_base.machine, outermost);
    if (const auto rate = bandwidth(m_base.machine, outermost); rate && layout.hosts > 1)
      cost += " at " + display(*rate);
    consider(fmt::format("--tp {}", ranks), with_ranks(ranks),
             ranks > m_base.tensor_parallel ? cost + "; its latency" : cost);
  }

  /// The fewest more devices that fit; and fewer, if the talk between them is the limit.
  void try_parallelism() {
    const std::vector<Count> degrees = tensor_parallel_degrees(m_base.model);
    const auto now = std::ranges::find(degrees, m_base.tensor_parallel);
    if (now == degrees.end()) return;
    if (now != degrees.begin() && is_link(limit_of(m_now.phases[m_focus].floor))) try_ranks(*(now - 1));
    if (now + 1 == degrees.end()) return;
    const auto fitting =
        std::find_if(now + 1, degrees.end(), [&](Count ranks) { return would_fit(with_ranks(ranks)); });
    try_ranks(fitting != degrees.end() ? *fitting : *(now + 1));
  }

  /// How the rate of `resource` on `other` compares with this device's; zero if it has none.
  [[nodiscard]] double speed_of(const Machine& other, Resource resource) const {
    if (resource == Resource::compute) {
      const auto rate = [&](const Machine& machine) {
        return peak(machine, choose_numerics(m_now.plan.numerics.storage, machine).matrices.precision)
            .value_or(FlopRate{});
      };
      return rate(other) / rate(m_base.machine);
    }
    // Traffic that one device sends over PCIe or the network may stay on another's scale-up link.
    const auto rate = [&](const Machine& machine) {
      const RankLayout layout = lay_out_ranks(machine, m_base.tensor_parallel);
      const Resource used = is_link(resource) ? outermost_link(layout) : resource;
      return used == Resource::link ? link_bandwidth(machine, layout.on_link) : bandwidth(machine, used);
    };
    const auto own = rate(m_base.machine);
    return own ? rate(other).value_or(ByteRate{}) / *own : 0;
  }

  /// The smallest step up in the catalogue that fits: no worse in capacity, bandwidth or arithmetic, and
  /// clearly better at what limits the deployment. The same vendor goes first, since the software carries
  /// over.
  void try_another_device() {
    const Machine& own = m_base.machine;
    const bool needs_room = !fits(m_now.capacity);
    const Resource limit = limit_of(m_now.phases[m_focus].floor);
    std::vector<const Machine*> upgrades;
    for (const Machine& other : catalogue()) {
      const bool is_no_worse = memory_capacity(other) / memory_capacity(own) >= rounding_allowance &&
                               speed_of(other, Resource::memory) >= rounding_allowance &&
                               speed_of(other, Resource::compute) >= rounding_allowance;
      if (is_no_worse && (needs_room || speed_of(other, limit) >= worthwhile_upgrade))
        upgrades.push_back(&other);
    }
    std::ranges::stable_sort(upgrades, {}, [&](const Machine* other) {
      return std::pair(other->vendor != own.vendor,
                       speed_of(*other, Resource::memory) * speed_of(*other, Resource::compute));
    });
    for (const Machine* other : upgrades) {
      const Deployment moved = changed([&](Deployment& d) { d.machine = *other; });
      if (memory_capacity(*other) < required(m_now.capacity) || !would_fit(moved)) continue;
      consider("--device " + other->id, moved, cost_of_moving_to(*other));
      return;
    }
  }

  [[nodiscard]] std::string cost_of_moving_to(const Machine& other) const {
    const Machine& own = m_base.machine;
    std::string cost =
        other.vendor == own.vendor || own.vendor.empty() ? "other hardware" : "other hardware and software";
    if (other.power_watts && own.power_watts && other.power_watts->value != own.power_watts->value) {
      cost += fmt::format("; {} W instead of {}", display(other.power_watts->value),
                          display(own.power_watts->value));
    }
    return cost;
  }

  void try_more_arithmetic() {
    const Deployment doubled = changed([](Deployment& d) {
      for (auto& figure : d.machine.peaks.values) {
        if (figure) figure->value = figure->value * 2;
      }
    });
    consider("twice the FLOP/s", doubled, [](const Advice& advice) {
      return best_gain(advice) < 1 + negligible ? "hypothetical, and no gain" : "hypothetical";
    });
  }

  const Deployment& m_base;
  const Evaluation& m_now;
  PhaseKind m_focus;
  std::vector<Advice> m_advice;
};

}  // namespace

std::vector<Advice> advise(const Deployment& deployment, const Evaluation& now, PhaseKind focus) {
  return Adviser(deployment, now, focus).run();
}

}  // namespace tierline
