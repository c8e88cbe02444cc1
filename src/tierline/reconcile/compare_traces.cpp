// A trace gives a step's time, and what fills it.
#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/vectors.hpp"
#include "tierline/diagnose/operator_pricing.hpp"
#include "tierline/diagnose/trace_analysis.hpp"
#include "tierline/reconcile/comparers.hpp"
#include "tierline/reconcile/identity.hpp"
#include "tierline/reconcile/traced_steps.hpp"

namespace tierline {
namespace {

/// The fixed batch that some steps are, or else that of the first.
std::pair<Workload, bool> workload_of(std::span<const KnownStep> steps) {
  const SequenceGroup& first = steps.front().step.groups.front();
  const bool decodes = steps.front().phase == PhaseKind::decode;
  Count run = 0;
  bool is_fixed = first.outputs == 1;
  for (const KnownStep& each : steps) {
    const SequenceGroup& group = each.step.groups.front();
    run = std::max(run, group.cached_tokens - first.cached_tokens + 1);
    is_fixed &= each.step.groups.size() == 1 && group.sequences == first.sequences &&
                group.new_tokens == first.new_tokens && (decodes || group == first);
  }
  if (decodes) return {{first.sequences, first.cached_tokens, run + 1}, is_fixed};
  return {{first.sequences, first.cached_tokens + first.new_tokens, 1, first.cached_tokens}, is_fixed};
}

/// Compares the steps of one phase.
class StepComparer {
 public:
  StepComparer(const DeviceTrace& trace, const KernelMap& map, std::span<const KnownStep> steps,
               Comparison& result)
      : m_trace(trace),
        m_map(map),
        m_steps(steps),
        m_result(result),
        m_machine(result.deployment.machine),
        m_count(static_cast<double>(steps.size())) {}

  /// `counted` has each activity's traffic, where a profiler counted it.
  void compare(const Program& program, std::span<const ProfiledLaunch> counted) {
    predict(program);
    add_operators(program, counted);
    std::vector<Stretch> stretches;
    std::vector<Seconds> times;
    for (const KnownStep& each : m_steps) {
      // The wait for a token starts when the one before it is done.
      const std::size_t first = each.traced.first;
      stretches.push_back({first, each.traced.end, each.phase == PhaseKind::decode && first > 0});
      times.push_back(
          as_seconds(m_trace.activities[each.traced.end - 1].end - m_trace.activities[first].start));
    }
    const TraceAnalysis analysis = analyze(m_trace, stretches);
    m_result.measured = analysis.span / m_count;
    m_result.device_time = analysis.busy / m_count;
    m_result.noise = standard_error(times);
    m_result.peak_allocated = m_trace.peak_allocated;
    m_result.peak_reserved = m_trace.peak_reserved;
    split_gap(analysis);
  }

 private:
  void predict(const Program& program) {
    const Deployment& deployment = m_result.deployment;
    Timeline timeline;
    for (const KnownStep& each : m_steps) {
      accumulate(m_phase, price_phase(program, each.step, m_machine, Overlap::full), {.over = m_count});
      append(timeline, {pass_of({{&program, 1}, m_machine, runs_llama_cpp(deployment)}, each.step)},
             1 / m_count);
    }
    Estimator estimator = estimator_for(deployment);
    Timed work = estimator.time(timeline);
    for (const Part part : every<Part>) {
      if (is_step(part) && !m_result.has_wall_clock) work.timing.busy[part] = {};
    }
    m_result.estimate = estimator.estimate(work, m_phase.floor.time);
    add_ledger(m_result, m_phase, program);
  }

  /// Of the operator that launched an activity, if its shapes were recorded.
  const std::optional<OperatorPrice>& price_of(const HostOp& op) {
    const auto [known, is_new] = m_prices.try_emplace({op.name, op.inputs});
    if (is_new && op.inputs != no_index)
      known->second = price_operator(m_trace.names[op.name], m_trace.inputs[op.inputs], m_machine);
    return known->second;
  }

  void add_activity(std::size_t place, std::span<const ProfiledLaunch> counted) {
    const Activity& activity = m_trace.activities[place];
    const Seconds time = as_seconds(activity.end - activity.start) / m_count;
    const double launches = activity.kind == Activity::Kind::kernel ? 1 / m_count : 0;
    const auto add_counted = [&](std::optional<Traffic>& sum) {
      if (const auto bytes = counted.empty() ? std::nullopt : counted[place].dram_bytes)
        sum = sum.value_or(Traffic{}) + (*bytes / m_count);
    };
    m_result.measured_launches = m_result.measured_launches.value_or(0) + launches;
    add_counted(m_result.measured_bytes);
    if (m_map.group_of[place] == no_index) {
      if (activity.kind != Activity::Kind::host_copy) m_unmapped += time;
      return;
    }
    ComparedOperators& row = m_result.operators[m_map.group_of[place]];
    row.measured += time;
    row.launches += launches;
    add_counted(row.measured_bytes);
    if (activity.op == no_index) return;
    if (const auto& price = price_of(m_trace.ops[activity.op])) {
      m_priced[m_map.group_of[place]] += time;
      if (std::exchange(m_last_op, activity.op) == activity.op) return;
      row.as_run += price->floor / m_count;
      m_operand_bytes += price->bytes / m_count;
    }
  }

  /// Kernels moved what was counted; or else their operands, by their shapes; or else what the ledger
  /// schedules.
  void add_operators(const Program& program, std::span<const ProfiledLaunch> counted) {
    for (const OperatorGroup& group : m_map.groups) m_result.operators.push_back({group.names, group.part});
    for (const KnownStep& each : m_steps) {
      for (std::size_t place = each.traced.first; place < each.traced.end; ++place)
        add_activity(place, counted);
    }
    // Operators that cannot be priced are taken to be as near their roofs as the others of their group.
    Seconds priced;
    Seconds all = m_unmapped;
    for (std::size_t i = 0; i < m_priced.size(); ++i) {
      ComparedOperators& row = m_result.operators[i];
      row.as_run = m_priced[i] > row.measured / 2 ? row.as_run * (row.measured / m_priced[i]) : Seconds{};
      priced += m_priced[i];
      all += row.measured;
    }
    if (priced > all * 0.8) m_result.operand_bytes = m_operand_bytes;
    std::erase_if(m_result.operators, [](const ComparedOperators& row) { return row.measured.value <= 0; });
    const std::vector<Group> ledger = group_by(Grouping::op, m_phase.ledger, program);
    for (ComparedOperators& row : m_result.operators) {
      Totals totals;
      for (const Group& group : ledger) {
        if (std::ranges::count(row.names, group.name) > 0) accumulate(totals, group.totals, {});
      }
      row.floor = floor_of(totals, m_machine, Overlap::full).time;
      row.bytes = totals.compulsory[Resource::memory];
      row.scheduled_bytes = totals.scheduled[Resource::memory];
      row.flops = totals.matrix;
      if (row.as_run.value == 0)
        row.as_run =
            row.measured_bytes.value_or(totals.scheduled[Resource::memory]) / memory_bandwidth(m_machine);
      row.as_run = std::min(std::max(row.as_run, row.floor), row.measured);
      if (row.part == Part::attention && m_result.phase == PhaseKind::decode)
        row.part = Part::decode_attention;
    }
    std::ranges::stable_sort(m_result.operators, std::greater{}, &ComparedOperators::measured);
  }

  void split_gap(const TraceAnalysis& analysis) {
    using enum GapPart;
    GapParts& gap = m_result.gap;
    const auto idle = [&](Pause pause) { return analysis.pauses[pause].time / m_count; };
    const Tallied& unlinked = analysis.pauses[Pause::unexplained];
    gap[host_work] = idle(Pause::host_work) + idle(Pause::synchronized) + (analysis.exposed_copies / m_count);
    gap[analysis.is_cpu ? host_work : launch_gaps] += idle(Pause::queued) + idle(Pause::launching);
    if (unlinked.time < as_seconds(longest_launch) * static_cast<double>(unlinked.count))
      gap[launch_gaps] += idle(Pause::unexplained);

    const Floor& floor = m_phase.floor;
    const Seconds on_links = floor.charged_to[Resource::link] + floor.charged_to[Resource::network];
    gap[collectives] = (analysis.exposed_collectives / m_count) - on_links;
    Seconds mapped;
    Seconds as_run;
    for (const ComparedOperators& row : m_result.operators) {
      if (row.part == Part::link) continue;
      mapped += row.measured;
      as_run += row.as_run;
    }
    // Kernels that run side by side share the time that they take.
    const double sharing =
        std::min(analysis.computing / m_count / std::max(mapped + m_unmapped, Seconds{1e-12}), 1.0);
    gap[extra_traffic] = std::max((as_run * sharing) - (floor.time - on_links), Seconds{});
    gap[slow_kernels] = (mapped * sharing) - (floor.time - on_links) - gap[extra_traffic];
    gap[unexplained] = m_result.measured - floor.time;
    for (const GapPart part : {slow_kernels, extra_traffic, launch_gaps, collectives, host_work})
      gap[unexplained] = gap[unexplained] - gap[part];
    if (std::abs(gap[unexplained].value) < 1e-12) gap[unexplained] = {};
    m_result.is_gap_measured = true;
  }

  const DeviceTrace& m_trace;
  const KernelMap& m_map;
  std::span<const KnownStep> m_steps;
  Comparison& m_result;
  const Machine& m_machine;
  double m_count;
  Phase m_phase;
  Seconds m_unmapped;
  std::vector<Seconds> m_priced =
      std::vector<Seconds>(m_map.groups.size());  ///< the time of each group that is in priced operators
  Traffic m_operand_bytes;
  std::uint32_t m_last_op = no_index;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::optional<OperatorPrice>> m_prices;
};

void add_coverage(Compared& result, const DeviceTrace& trace, const KernelMap& map) {
  for (std::size_t place = 0; place < map.group_of.size(); ++place) {
    const Activity& activity = trace.activities[place];
    if (activity.kind != Activity::Kind::kernel) continue;
    const Seconds time = as_seconds(activity.end - activity.start);
    result.kernel_time += time;
    if (map.group_of[place] == no_index) result.unmapped[trace.names[activity.name]] += time;
  }
}

void compare_steps(Compared& result, const DeviceTrace& trace, Tool tool, const Claim& claim,
                   std::span<const ProfiledLaunch> counted) {
  refuse_if(trace.activities.empty(), "it holds no kernels and no operators",
            "check that the run finished and the file is whole");
  auto [stated, usual] = flags_of(trace);
  const Deployment deployment = stated_deployment(claim, stated, usual, result.warnings);
  require_same_device(hints_for(trace, trace.activities.front().device), trace.is_cpu, deployment.machine);
  refuse_if(deployment.parallel.pipeline > 1 || deployment.speculation,
            "a trace of a pipeline, or with a draft, cannot be mapped",
            "give a benchmark's result, or use `tierline inspect`");
  const Setup setup = set_up(deployment);
  const KernelMap map = map_kernels(trace, setup.stages.front());
  const std::vector<KnownStep> all = known_steps(trace, map, claim, deployment, result.notes);
  add_coverage(result, trace, map);
  for (const PhaseKind phase : {PhaseKind::prefill, PhaseKind::decode}) {
    std::vector<KnownStep> steps = all;
    std::erase_if(steps, [&](const KnownStep& each) { return each.phase != phase; });
    if (steps.empty()) continue;
    Comparison comparison{.tool = tool,
                          .phase = phase,
                          .stated = stated,
                          .deployment = deployment,
                          .repeats = std::ssize(steps),
                          .has_wall_clock = counted.empty()};
    auto [workload, is_fixed] = workload_of(steps);
    workload.batch *= deployment.parallel.data * deployment.parallel.attention_data;
    comparison.deployment.workload = workload;
    for (const auto& [flag, value] :
         {std::pair("--batch", workload.batch), std::pair("--input", workload.input),
          std::pair("--output", workload.output), std::pair("--prefix", workload.prefix)})
      comparison.stated[flag] = std::to_string(value);
    const bool are_alike = is_fixed || steps.size() == 1;
    comparison.label = are_alike ? label_of(workload, phase) : count_of(std::ssize(steps), "mixed step");
    comparison.capacity = capacity_for(setup, deployment, workload);
    StepComparer(trace, map, steps, comparison).compare(setup.stages.front(), counted);
    result.comparisons.push_back(std::move(comparison));
  }
}

}  // namespace

void compare(Compared& result, const DeviceTrace& trace, Tool tool, const Claim& claim) {
  compare_steps(result, trace, tool, claim, {});
  add_once(result.notes, "Tracing slows the host, so a run without it has shorter gaps.");
}

void compare(Compared& result, const KernelProfile& profile, const Claim& claim) {
  DeviceTrace trace;
  trace.devices[0] = profile.device;
  const std::uint32_t shape = shape_id(trace, {});
  Nanoseconds clock = 0;
  for (const ProfiledLaunch& launch : profile.order) {
    const Nanoseconds start =
        std::exchange(clock, clock + std::llround(std::min(launch.time.value, 1e3) * 1e9));
    trace.activities.push_back(
        {.start = start, .end = clock, .name = trace.names.id_of(launch.name), .shape = shape});
  }
  compare_steps(result, trace, Tool::ncu, claim, profile.order);
  add_once(result.notes,
           "Nsight Compute runs each kernel alone, and by default at fixed clocks, so it has no wall clock. "
           "The estimate beside it leaves the host out.");
}

}  // namespace tierline
