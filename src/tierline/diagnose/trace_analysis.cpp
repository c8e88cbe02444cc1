#include "tierline/diagnose/trace_analysis.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"
#include "tierline/diagnose/torch_operators.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

/// Getting going after a wait takes the host some hundreds of microseconds.
constexpr Nanoseconds longest_restart = 1'000'000;
/// A shorter kernel is mostly latency, whatever its grid.
constexpr Nanoseconds least_filling_time = 20'000;

Nanoseconds length_of(const Activity& activity) { return activity.end - activity.start; }

/// Of intervals that come in order of their starts.
class IntervalUnion {
 public:
  void add(const Activity& activity) {
    m_length += std::max(activity.end, m_end) - std::max(activity.start, m_end);
    m_end = std::max(m_end, activity.end);
  }
  void skip_to(Nanoseconds time) { m_end = std::max(m_end, time); }
  [[nodiscard]] Nanoseconds length() const { return m_length; }
  [[nodiscard]] Nanoseconds end() const { return m_end; }

 private:
  Nanoseconds m_length = 0;
  Nanoseconds m_end = 0;
};

void tally(Tallied& tallied, Seconds time, const std::string& cause) {
  ++tallied.count;
  tallied.time += time;
  if (!cause.empty()) tallied.by_cause[cause] += time;
}

/// Element-wise kernels and reductions that follow each other on a stream.
struct Chain {
  Count kernels = 0;
  Nanoseconds time = 0;
  Nanoseconds longest = 0;
  std::vector<std::uint32_t> first_names;
};

/// Goes once through the activities of one device, in order.
class TraceWalk {
 public:
  TraceWalk(const DeviceTrace& trace, TraceAnalysis& result)
      : m_trace(trace), m_result(result), m_is_counted(trace.ops.size()) {
    for (std::uint32_t name = 0; name < trace.names.size(); ++name)
      m_kinds.push_back(kind_of_work(trace.names[name]));
    for (auto next = trace.ops.begin(); next != trace.ops.end();) {
      m_threads.push_back(next->thread);
      next = std::ranges::upper_bound(next, trace.ops.end(), next->thread, {}, &HostOp::thread);
    }
  }

  void skip_to(Nanoseconds time) {
    m_skipped += std::max<Nanoseconds>(time - m_busy.end(), 0);
    m_busy.skip_to(time);
  }

  void add(const Activity& activity) {
    if (activity.start > m_busy.end()) add_pause(m_busy.end(), activity);
    const KernelKind kind = kind_of(activity);
    const bool is_host_copy = activity.kind == Activity::Kind::host_copy;
    m_busy.add(activity);
    if (!is_host_copy) m_on_device.add(activity);
    if (!is_host_copy && kind != KernelKind::collective) m_computing.add(activity);
    m_result.by_kind[kind] += as_seconds(length_of(activity));
    if (is_host_copy) {
      tally(m_result.host_copies, as_seconds(length_of(activity)), m_trace.names[activity.name]);
      m_result.host_copy_bytes += as_traffic({m_trace.shapes[activity.shape].bytes});
    } else {
      add_to_operator(activity, kind);
    }
    if (activity.kind == Activity::Kind::kernel) add_kernel(activity, kind);
  }

  void finish() {
    m_result.span = as_seconds(m_busy.end() - m_skipped);
    m_result.busy = as_seconds(m_busy.length());
    m_result.computing = as_seconds(m_computing.length());
    m_result.exposed_collectives = as_seconds(m_on_device.length() - m_computing.length());
    m_result.exposed_copies = as_seconds(m_busy.length() - m_on_device.length());
    for (auto& [id, stream] : m_streams) end_chain(stream.chain);
    for (auto& [key, calls] : m_operators) m_result.operators.push_back(std::move(calls));
    std::ranges::stable_sort(m_result.operators, std::greater{},
                             [](const OperatorCalls& calls) { return calls.time.value; });
    list_kernels();
  }

 private:
  struct StreamState {
    Nanoseconds end = 0;
    Chain chain;
  };

  [[nodiscard]] std::span<const TensorNote> inputs_of(const HostOp& op) const {
    return op.inputs == no_index ? std::span<const TensorNote>{} : m_trace.inputs[op.inputs];
  }

  /// The operator that asked for a contiguous tensor, if this copy is for one.
  [[nodiscard]] const HostOp* asks_for_layout(const HostOp& copy) const {
    const HostOp* asking = nullptr;
    for (const HostOp* op = &copy; op->parent != no_index && asking == nullptr;) {
      op = &m_trace.ops[op->parent];
      const std::string& name = m_trace.names[op->name];
      if (name == "aten::contiguous" || name == "aten::reshape") asking = op;
      if (name != "aten::clone") break;
    }
    return asking;
  }

  [[nodiscard]] KernelKind kind_of(const Activity& activity) const {
    if (activity.kind != Activity::Kind::kernel) return KernelKind::copy;
    if (activity.op != no_index && m_kinds[activity.name] == KernelKind::elementwise) {
      const HostOp& op = m_trace.ops[activity.op];
      if (m_trace.names[op.name] == "aten::copy_" &&
          (changes_layout(inputs_of(op)) || asks_for_layout(op) != nullptr))
        return KernelKind::layout;
    }
    return m_kinds[activity.name];
  }

  /// The outermost operator that some thread was in.
  [[nodiscard]] std::string host_at(Nanoseconds time) const {
    constexpr std::size_t most_threads = 64;
    const std::deque<HostOp>& ops = m_trace.ops;
    for (const std::uint32_t thread : m_threads | std::views::take(most_threads)) {
      const auto later = std::ranges::upper_bound(
          ops, std::pair(thread, time), {}, [](const HostOp& op) { return std::pair(op.thread, op.start); });
      if (later == ops.begin() || later[-1].thread != thread) continue;
      const HostOp* op = &later[-1];
      while (op->parent != no_index) op = &ops[op->parent];
      if (op->end >= time) return m_trace.names[op->name];
    }
    return "code outside PyTorch's operators";
  }

  void add_pause(Nanoseconds since, const Activity& next) {
    const Nanoseconds length = next.start - since;
    const auto wait = std::ranges::lower_bound(m_trace.waits_ended, since);
    const auto add_as = [&](Pause pause, const std::string& cause = {}) {
      tally(m_result.pauses[pause], as_seconds(length), cause);
    };
    if (next.launched == Activity::never) {
      add_as(Pause::unexplained);
    } else if (next.launched <= since) {
      add_as(Pause::queued);
    } else if (wait != m_trace.waits_ended.end() && *wait <= next.launched && length < longest_restart) {
      add_as(Pause::synchronized, host_at(*wait));
    } else if (length < longest_launch) {
      add_as(Pause::launching);
    } else {
      add_as(Pause::host_work, host_at(since + (length / 2)));
    }
  }

  void add_to_operator(const Activity& activity, KernelKind kind) {
    if (activity.op == no_index || m_trace.ops[activity.op].inputs == no_index) return;
    const HostOp& op = m_trace.ops[activity.op];
    OperatorCalls& calls = m_operators[{op.name, op.inputs}];
    if (calls.calls == 0) {
      calls.name = m_trace.names[op.name];
      calls.inputs = m_trace.inputs[op.inputs];
    }
    calls.calls += m_is_counted[activity.op] ? 0 : 1;
    m_is_counted[activity.op] = true;
    calls.time += as_seconds(length_of(activity));
    calls.is_layout_copy = kind == KernelKind::layout;
    if (calls.calls == 1) calls.avoids_tensor_cores |= avoids_tensor_cores(m_trace.names[activity.name]);
  }

  const std::string& layout_cause(const Activity& activity) {
    const HostOp* op = activity.op == no_index ? nullptr : &m_trace.ops[activity.op];
    const HostOp* asking = op != nullptr ? asks_for_layout(*op) : nullptr;
    const std::uint32_t name = asking != nullptr ? asking->name : activity.name;
    const std::uint32_t inputs =
        op != nullptr && m_trace.names[op->name] == "aten::copy_" ? op->inputs : no_index;
    std::string& cause = m_layout_causes[{name, inputs}];
    if (!cause.empty()) return cause;
    cause = short_name(m_trace.names[name]);
    if (inputs != no_index && m_trace.inputs[inputs].size() > 1)
      cause += " of " + shapes_text(std::span(m_trace.inputs[inputs]).subspan(1, 1), true);
    return cause;
  }

  void add_kernel(const Activity& activity, KernelKind kind) {
    const Nanoseconds length = length_of(activity);
    const Seconds time = as_seconds(length);
    auto& [launches, sum] = m_launches[{activity.name, activity.shape}];
    ++launches;
    sum += time;
    StreamState& stream = m_streams[activity.stream];
    m_result.overlap_in_streams +=
        as_seconds(std::clamp<Nanoseconds>(stream.end - activity.start, 0, length));
    stream.end = std::max(stream.end, activity.end);
    if (kind == KernelKind::layout) {
      tally(m_result.layout_copies, time, layout_cause(activity));
    } else if (is_fusible(kind)) {
      extend_chain(stream.chain, activity);
    } else {
      end_chain(stream.chain);
    }
    if (kind == KernelKind::collective) {
      if (!mentions(m_trace.names[activity.name], "SendRecv")) m_result.collectives.push_back(time);
      return;
    }
    const Count blocks = m_trace.shapes[activity.shape].blocks;
    // Kernels that run beside others, or stay resident, often leave a few units free on purpose.
    if (const Count units = m_result.device.units.value_or(0);
        blocks > 0 && 2 * blocks <= units && length >= least_filling_time) {
      tally(m_result.small_grids, time * (1 - (static_cast<double>(blocks) / static_cast<double>(units))),
            fmt::format("{}, with {} for {} SMs", short_name(m_trace.names[activity.name]),
                        count_of(blocks, "block"), units));
    }
  }

  void extend_chain(Chain& chain, const Activity& activity) const {
    constexpr std::size_t most_named = 6;
    ++chain.kernels;
    chain.time += length_of(activity);
    chain.longest = std::max(chain.longest, length_of(activity));
    if (chain.first_names.size() < most_named)
      chain.first_names.push_back(activity.op != no_index ? m_trace.ops[activity.op].name : activity.name);
  }

  /// One kernel in its place would take at least as long as its longest.
  void end_chain(Chain& chain) {
    if (chain.kernels > 1) {
      std::string& cause = m_chain_causes[chain.first_names];
      if (cause.empty()) {
        for (const std::uint32_t name : chain.first_names)
          cause += (cause.empty() ? "" : ", ") + short_name(m_trace.names[name]);
      }
      tally(m_result.chains, as_seconds(chain.time - chain.longest), cause);
      m_result.chained_kernels += chain.kernels;
    }
    chain = {};
  }

  void list_kernels() {
    using enum Counter;
    std::map<std::uint32_t, std::pair<KernelStats, Seconds>> by_name;
    for (const auto& [key, launches] : m_launches) {
      auto& [kernel, most] =
          by_name.try_emplace(key.first, KernelStats{m_trace.names[key.first], 0}, Seconds{-1}).first->second;
      KernelCounters& counters = kernel.counters;
      kernel.launches += launches.first;
      counters[time] = counters[time].value_or(0) + launches.second.value;
      if (launches.second <= most) continue;
      most = launches.second;
      const LaunchShape& shape = m_trace.shapes[key.second];
      const auto known = [](Count value, Count least) {
        return value >= least ? std::optional<double>(value) : std::nullopt;
      };
      counters[blocks] = known(shape.blocks, 1);
      counters[threads] = known(shape.threads, 1);
      counters[registers] = known(shape.registers, 1);
      counters[static_shared] = known(shape.shared, 0);
    }
    KernelMerger merger;
    for (auto& [name, kernel] : by_name) merger.add(std::move(kernel.first));
    m_result.kernels = std::move(merger).finish();
  }

  using IdPair = std::pair<std::uint32_t, std::uint32_t>;

  const DeviceTrace& m_trace;
  TraceAnalysis& m_result;
  std::vector<bool> m_is_counted;   ///< of each operator
  std::vector<KernelKind> m_kinds;  ///< of each name
  std::vector<std::uint32_t> m_threads;
  Nanoseconds m_skipped = 0;

  IntervalUnion m_busy;
  IntervalUnion m_on_device;
  IntervalUnion m_computing;
  std::map<std::uint32_t, StreamState> m_streams;
  std::map<IdPair, std::pair<Count, Seconds>> m_launches;  ///< by name and shape
  std::map<IdPair, OperatorCalls> m_operators;             ///< by name and inputs
  std::map<IdPair, std::string> m_layout_causes;
  std::map<std::vector<std::uint32_t>, std::string> m_chain_causes;
};

}  // namespace

std::pair<std::string, Seconds> main_cause(const Tallied& tallied) {
  if (tallied.by_cause.empty()) return {};
  return *std::ranges::max_element(tallied.by_cause, {},
                                   [](const auto& cause) { return cause.second.value; });
}

const TensorNote* strided_input(const OperatorCalls& calls) {
  const bool is_elementwise = kind_of_operator(calls.name) == KernelKind::elementwise;
  return is_elementwise && !calls.is_layout_copy ? strided_input(calls.inputs) : nullptr;
}

// On a CPU the work is in the outermost operators that are known, and in those that call no others.
void take_operators_for_kernels(DeviceTrace& trace) {
  if (!trace.activities.empty()) return;
  trace.is_cpu = true;
  std::vector<bool> is_work(trace.names.size());
  std::vector<bool> is_idle(trace.names.size());
  for (std::uint32_t name = 0; name < trace.names.size(); ++name) {
    is_work[name] = kind_of_operator(trace.names[name]).has_value();
    is_idle[name] = is_bookkeeping(trace.names[name]);
  }
  const std::deque<HostOp>& ops = trace.ops;
  std::vector<bool> delegates(ops.size());
  for (std::size_t i = ops.size(); i-- > 0;) {
    if (ops[i].parent != no_index && (delegates[i] || !is_idle[ops[i].name])) delegates[ops[i].parent] = true;
  }
  std::vector<bool> is_taken(ops.size());
  const std::uint32_t shape = shape_id(trace, {});
  for (std::uint32_t i = 0; i < ops.size(); ++i) {
    const HostOp& op = ops[i];
    is_taken[i] = op.parent != no_index && is_taken[op.parent];
    if (is_taken[i] || is_idle[op.name] || (delegates[i] && !is_work[op.name])) continue;
    is_taken[i] = true;
    trace.activities.push_back({op.start, op.end, op.start, op.name, shape, i, op.thread});
  }
  sort_activities(trace);
}

DeviceHints hints_for(const DeviceTrace& trace, std::uint32_t device) {
  if (trace.is_cpu || trace.devices.empty()) return {};
  // A process that sees one device can list it under another number.
  return (trace.devices.contains(device) ? trace.devices.find(device) : trace.devices.begin())->second;
}

TraceAnalysis analyze(const DeviceTrace& trace, std::span<const Stretch> stretches) {
  const std::deque<Activity>& all = trace.activities;
  TraceAnalysis analysis{trace.rank,           hints_for(trace, all[stretches.front().first].device),
                         trace.is_cpu,         trace.steps,
                         trace.peak_allocated, trace.peak_reserved};
  TraceWalk walk(trace, analysis);
  for (const auto& [first, end, has_lead_in] : stretches) {
    walk.skip_to(has_lead_in ? std::min(all[first - 1].end, all[first].start) : all[first].start);
    for (std::size_t place = first; place < end; ++place) walk.add(all[place]);
  }
  walk.finish();
  return analysis;
}

std::vector<TraceAnalysis> analyze(DeviceTrace trace) {
  constexpr std::size_t most_devices = 1024;
  take_operators_for_kernels(trace);
  const std::deque<Activity>& all = trace.activities;
  std::vector<TraceAnalysis> analyses;
  for (std::size_t first = 0; first < all.size();) {
    refuse_if(analyses.size() == most_devices, "the trace has work on over 1,024 devices",
              "give a file for each rank");
    const std::size_t end =
        std::ranges::upper_bound(all, all[first].device, {}, &Activity::device) - all.begin();
    analyses.push_back(analyze(trace, std::array{Stretch{first, end}}));
    first = end;
  }
  return analyses;
}

}  // namespace tierline
