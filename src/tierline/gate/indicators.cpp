#include "tierline/gate/indicators.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "tierline/core/overloaded.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

constexpr Indicator latency_of(PhaseKind phase) { return static_cast<Indicator>(phase); }

/// Launches of several sizes have the settings of the one that took longest, which comes first.
std::vector<KernelStats> by_name(const std::vector<KernelReading>& kernels, double steps) {
  std::vector<KernelStats> merged;
  std::map<std::string, std::size_t> places;
  for (const KernelReading& kernel : kernels) {
    const auto [place, is_new] = places.try_emplace(kernel.stats.name, merged.size());
    if (is_new) merged.push_back({kernel.stats.name, 0});
    KernelStats& sum = merged[place->second];
    sum.launches += kernel.stats.launches;
    for (const Counter counter : every<Counter>) {
      const auto value = kernel.stats.counters[counter];
      if (value && is_summed(counter))
        sum.counters[counter] = sum.counters[counter].value_or(0) + (*value / steps);
      if (is_new && !is_summed(counter)) sum.counters[counter] = value;
    }
  }
  for (KernelStats& kernel : merged)
    kernel.launches = std::llround(static_cast<double>(kernel.launches) / steps);
  return merged;
}

/// One overload for each kind of file that has indicators.
class IndicatorReader {
 public:
  IndicatorReader(Observed& observed, const Inspection& file)
      : m_observed(observed), m_findings(file.diagnosis.findings), m_of(name_of(file.tool)) {}

  void operator()(const InspectedKernels& seen) const {
    using enum Counter;
    add_kernels(by_name(seen.kernels, 1));
    const auto add_findings = [&](Indicator indicator, Problem problem,
                                  std::initializer_list<Counter> counters) {
      const auto is_counted = [&](const KernelReading& kernel) {
        return std::ranges::any_of(counters,
                                   [&](Counter each) { return kernel.stats.counters[each].has_value(); });
      };
      if (std::ranges::none_of(seen.kernels, is_counted)) return;
      add(indicator, std::ranges::count(m_findings, problem, &Finding::problem));
      for (const Finding& finding : m_findings) {
        if (finding.problem == problem)
          m_observed.values.back().causes[finding.summary] = finding.stake.time.value_or(Seconds{}).value;
      }
    };
    add_findings(Indicator::uncoalesced, Problem::uncoalesced_access,
                 {load_sector_use, store_sector_use, load_sectors_per_request, store_sectors_per_request});
    add_findings(Indicator::bank_conflicts, Problem::bank_conflicts,
                 {shared_load_wavefronts, shared_store_wavefronts});
  }

  void operator()(const InspectedTrace& seen) const {
    const TraceAnalysis& trace = seen.ranks[seen.critical];
    const auto steps = static_cast<double>(std::max<Count>(trace.steps, 1));
    add_kernels(by_name(seen.kernels, steps));
    if (!trace.is_cpu) {
      add(Indicator::collectives, trace.exposed_collectives.value / steps);
      add(Indicator::host_transfer, trace.exposed_copies.value / steps);
    }
    if (trace.peak_reserved) add(Indicator::reserved, as_traffic(*trace.peak_reserved).value);
    Tallied strided;
    for (const OperatorCalls& calls : trace.operators) {
      const TensorNote* input = strided_input(calls);
      if (input == nullptr) continue;
      strided.count += calls.calls;
      strided.by_cause[fmt::format("{} of {}", calls.name, shapes_text({input, 1}, true))] += calls.time;
    }
    const auto add_count = [&](Indicator indicator, Count count, const Tallied& tallied) {
      add(indicator, static_cast<double>(count) / steps);
      for (const auto& [cause, time] : tallied.by_cause)
        m_observed.values.back().causes[cause] = time.value / steps;
    };
    add_count(Indicator::layout_copies, trace.layout_copies.count, trace.layout_copies);
    if (!trace.operators.empty()) add_count(Indicator::strided_access, strided.count, strided);
    add_count(Indicator::unfused_kernels, trace.chained_kernels, trace.chains);
  }

  void operator()(const InspectedMemory& seen) const {
    const AllocatorState& state = seen.state;
    add(Indicator::reserved, as_traffic(state.peak_reserved.value_or(state.reserved)).value);
    add(Indicator::fragmentation, state.fragmented / std::max(state.reserved, Bytes{1}));
  }

  /// Its spills are booked as scratch memory, which is bytes too.
  void operator()(const CompilerLog& log) const {
    std::vector<KernelStats> kernels;
    for (const CompiledFunction& function : log.functions) {
      KernelStats& kernel =
          kernels.emplace_back(KernelStats{function.name + " for " + function.architecture});
      kernel.counters[Counter::registers] = function.registers;
      kernel.counters[Counter::scratch] = (function.spill_stores + function.spill_loads).value;
    }
    add_kernels(std::move(kernels));
  }

  void operator()(const MonitorLog& log) const {
    std::optional<double> most;
    for (const MonitoredGpu& gpu : log.gpus) {
      for (const Throttle throttle : every<Throttle>) most = std::max(most, mean_of(gpu.throttles[throttle]));
    }
    add(Indicator::throttling, most);
  }

  void operator()(const CollectiveLog& log) const {
    if (log.rows.empty()) return;
    add(Indicator::collectives, std::ranges::max(log.rows, {}, &CollectiveRow::size).time.value);
    add(Indicator::bandwidth, std::ranges::max(log.rows, {}, &CollectiveRow::bus_rate).bus_rate.value);
  }

  void operator()(const auto& /*other*/) const {}

 private:
  void add(Indicator indicator, std::optional<double> value) const {
    if (value) m_observed.values.push_back({indicator, m_of, *value});
  }

  void add_kernels(std::vector<KernelStats> kernels) const {
    using enum Counter;
    const auto all = total_of(kernels, time);
    add(Indicator::kernel_time, all);
    if (const auto bytes = total_of(kernels, dram_bytes); bytes && all > 0)
      add(Indicator::bandwidth, *bytes / all.value_or(1));
    add(Indicator::spills,
        total_of(kernels, spill_requests) ? total_of(kernels, spill_requests) : total_of(kernels, scratch));
    double weighted = 0;
    double weight = 0;
    for (const KernelStats& kernel : kernels) {
      const auto share = kernel.counters[achieved_occupancy] ? kernel.counters[achieved_occupancy]
                                                             : kernel.counters[theoretical_occupancy];
      weighted += share.value_or(0) * kernel.counters[time].value_or(1);
      weight += share ? kernel.counters[time].value_or(1) : 0;
    }
    if (weight > 0) add(Indicator::occupancy, weighted / weight);
    if (m_observed.kernels.empty()) m_observed.kernels = std::move(kernels);
  }

  Observed& m_observed;
  const std::vector<Finding>& m_findings;
  std::string m_of;
};

/// A server's mean lengths move a little from run to run, so they go to the nearest power of two.
std::string lasting_label(const Comparison& comparison) {
  if (!comparison.is_under_load) return comparison.label;
  const auto roughly = [](Count tokens) { return display(Count{1} << std::lround(std::log2(tokens))); };
  const Workload& mean = comparison.deployment.workload;
  return fmt::format("{}, near {} in and {} out", text_before(comparison.label, ", "), roughly(mean.input),
                     roughly(mean.output));
}

/// What was timed once is taken to be as noisy as the noisiest that the same tool timed often.
double noise_under(Tool tool, const Compared& compared) {
  double noise = 0;
  for (const Comparison& each : compared.comparisons)
    noise = std::max(noise, each.tool == tool ? each.noise.value_or(Share{}).value : 0);
  return noise;
}

/// The noise of a mean of repeats is the larger of what each reports and of what lies between them.
IndicatorValue mean_of_repeats(const std::vector<IndicatorValue>& repeats) {
  const auto count = static_cast<double>(repeats.size());
  IndicatorValue mean = repeats.front();
  mean.value = mean.noise = 0;
  std::vector<Seconds> values;
  for (const IndicatorValue& each : repeats) {
    mean.value += each.value / count;
    mean.noise = std::hypot(mean.noise, each.noise / count);
    values.push_back({each.value});
  }
  mean.noise = std::max(mean.noise, mean.value * standard_error(values).value_or(Share{}).value);
  return mean;
}

}  // namespace

IndicatorQuantity quantity_of(Indicator indicator, double value) {
  switch (unit_of(indicator)) {
    case IndicatorUnit::seconds: return Seconds{value};
    case IndicatorUnit::bytes_per_second: return ByteRate{value};
    case IndicatorUnit::bytes: return scaled(Bytes{1}, value);
    case IndicatorUnit::ratio: return Share{value};
    case IndicatorUnit::count:
      if (value == std::floor(value) && value < 0x1p53) return static_cast<Count>(value);
      return Amount{value};
    case IndicatorUnit::flag: break;
  }
  return value > 0;
}

std::string display(Indicator indicator, double value) {
  return std::visit(Overloaded{[](bool yes) { return std::string(yes ? "yes" : "no"); },
                               [](auto quantity) { return display(quantity); }},
                    quantity_of(indicator, value));
}

Observed observed_in(const Reconciliation& files) {
  Observed observed{.versions = files.versions};
  for (const Comparison& each : files.compared.comparisons) {
    const std::string of = fmt::format("{}, {}", name_of(each.tool), lasting_label(each));
    const double noise = each.noise ? each.noise->value : noise_under(each.tool, files.compared);
    observed.values.push_back({latency_of(each.phase), of, each.measured.value, each.measured.value * noise});
    if (each.phase != PhaseKind::decode || !each.bytes || each.measured.value <= 0) continue;
    const double rate = (*each.bytes / each.measured).value;
    observed.values.push_back({Indicator::bandwidth, of, rate, rate * noise});
  }
  for (const Inspection& inspection : files.inspections) {
    const std::size_t first = observed.values.size();
    std::visit(IndicatorReader(observed, inspection), inspection.subject);
    const double noise = noise_under(inspection.tool, files.compared);
    for (IndicatorValue& value : std::span(observed.values).subspan(first))
      value.noise = value.indicator == Indicator::kernel_time ? value.value * noise : 0;
  }
  std::map<std::pair<Indicator, std::string>, std::vector<IndicatorValue>> repeats;
  for (const IndicatorValue& value : std::exchange(observed.values, {}))
    repeats[{value.indicator, value.of}].push_back(value);
  for (const auto& [key, values] : repeats) observed.values.push_back(mean_of_repeats(values));
  return observed;
}

std::vector<IndicatorValue> estimated_values(const Deployment& deployment) {
  validate(deployment);
  const Evaluation evaluation = evaluate(deployment);
  const Estimates estimates = estimates_of(deployment, evaluation);
  std::vector<IndicatorValue> values;
  const auto add = [&](Indicator indicator, double value) {
    values.push_back({.indicator = indicator, .of = "estimate", .value = value, .is_estimate = true});
  };
  for (const PhaseKind phase : every<PhaseKind>) {
    if (has_phase(deployment.workload, phase)) add(latency_of(phase), estimates[phase].time.value);
  }
  if (has_phase(deployment.workload, PhaseKind::decode))
    add(Indicator::bandwidth, (evaluation.phases[PhaseKind::decode].totals.compulsory[Resource::memory] /
                               estimates[PhaseKind::decode].time)
                                  .value);
  add(Indicator::reserved,
      as_traffic(required(evaluation.capacity) - evaluation.capacity.reserves.unused).value);
  add(Indicator::fits, fits(evaluation.capacity) ? 1 : 0);
  return values;
}

}  // namespace tierline
