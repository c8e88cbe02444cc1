#include "tierline/cpu/survey.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/core.h>
#include <sys/utsname.h>

#include "tierline/core/error.hpp"
#include "tierline/cpu/allowance.hpp"
#include "tierline/cpu/cache_levels.hpp"
#include "tierline/cpu/rig.hpp"
#include "tierline/cpu/sensors.hpp"
#include "tierline/cpu/working_sets.hpp"

namespace tierline::cpu {
namespace {

constexpr Bytes least_working_set{6144};
/// A quick probe looks closely at working sets up to this.
constexpr Bytes quick_detail{Count{32} << 20U};

std::string kernel_release() {
  utsname names{};
  return uname(&names) == 0 ? fmt::format("{} {}", names.sysname, names.release) : "";
}

/// One survey under way. Only one rig exists at a time, so memory is never held twice and no idle thread
/// spins beside a busy one.
class Surveyor {
 public:
  explicit Surveyor(const SurveyScope& scope) : m_scope(scope) {
    const Allowance allowance = read_allowance();
    m_survey.levels = {{.name = "DRAM", .capacity = allowance.memory}};
    choose_processors(allowance);
    m_caches = m_topology.caches_of(m_processors);
    choose_budget(allowance);
    m_survey.units = std::ssize(m_processors);
    m_survey.environment = {.processor = m_topology.model(),
                            .driver = kernel_release(),
                            .runtime = fmt::format("Highway {} for {}, hwloc {}", highway_version(),
                                                   m_kernels.instruction_set, hwloc_version()),
                            .compiler = TIERLINE_COMPILER};
  }

  Survey run(const Progress& progress) {
    std::vector<Counters> history{read_counters(m_processors)};
    std::vector<Task> tasks = m_scope.depth == Depth::brief ? std::vector<Task>() : tasks_of_fewer_threads();
    const std::vector<Task> round{{"stores in each cache", [&] { store_in_caches(); }},
                                  {"reads at each level", [&] { read_each_level(); }},
                                  {"arithmetic", [&] {
                                     measure_peaks();
                                     history.push_back(read_counters(m_processors));
                                   }}};
    for (Task& task : with_rounds(round, tasks_of_all_threads(), m_scope.depth))
      tasks.push_back(std::move(task));
    m_survey.checks = run_tasks(tasks, progress);
    m_rig.reset();
    record_counters(m_survey, history);
    if (!m_is_pinned) m_survey.noise.emplace_back("threads could not be pinned");
    note_unsteady(m_survey);
    return m_survey;
  }

 private:
  void choose_processors(const Allowance& allowance) {
    m_processors = m_topology.processors();
    const auto limit = [&](Count threads, Count of, const char* cause) {
      if (threads >= of) return;
      m_processors.resize(threads);
      m_survey.limits.push_back(fmt::format("{} allows {} of {} hardware threads", cause, threads, of));
    };
    limit(std::ssize(m_processors), m_topology.installed_processors(), "the affinity");
    limit(usable_threads(allowance, std::ssize(m_processors)), std::ssize(m_processors),
          "the cgroup's quota");
    limit(m_scope.threads.value_or(max_count), std::ssize(m_processors), "--threads");
  }

  void choose_budget(const Allowance& allowance) {
    m_budget = memory_budget(m_scope, allowance.free_memory);
    refuse_if(m_budget < least_probe_memory, "a probe may use only " + display(m_budget) + " of memory here",
              "free some, or raise the limit: it takes at most half of what is free");
    const WorkingSet set = beyond_caches(m_caches, m_budget);
    Level& memory = m_survey.levels.back();
    memory.is_affected_by_cache = set.is_affected_by_cache;
    if (set.is_affected_by_cache) m_survey.limits.push_back(describe_cramped(set.size, memory));
  }

  [[nodiscard]] bool is_full() const { return m_scope.depth == Depth::full; }

  Rig& new_rig(std::span<const Processor> processors, std::optional<Count> node = std::nullopt) {
    m_rig.reset();
    m_rig.emplace(m_topology, processors, beyond_caches(m_topology.caches_of(processors), m_budget).size,
                  node);
    m_is_pinned = m_is_pinned && m_rig->is_pinned();
    m_rig_threads = node ? 0 : m_rig->threads();
    return *m_rig;
  }

  /// Of the first `threads` processors.
  Rig& rig(Count threads) {
    return m_rig && m_rig_threads == threads ? *m_rig : new_rig(std::span(m_processors).first(threads));
  }

  Rig& whole_rig() { return rig(m_survey.units); }

  /// A chase leaves pointers where the streams expect numbers.
  Reading chase(Rig& on, Bytes size) {
    m_rig_threads = 0;
    return on.chase(size, m_caches.empty() ? Cache{}.line : m_caches.front().line, m_scope.effort);
  }

  [[nodiscard]] const StreamKernel& usual_kernel(Stream stream) const {
    return *std::ranges::find(m_kernels.streams, stream, &StreamKernel::stream);
  }

  /// Tries each kernel of a kind. Stores that bypass the caches say nothing about them.
  Reading best_of_kernels(Rig& on, Stream stream, Bytes size) const {
    std::vector<Reading> readings;
    for (const StreamKernel& kernel : m_kernels.streams) {
      if (kernel.stream != stream || (kernel.bypasses_cache && size < on.slice_size())) continue;
      readings.push_back(on.stream(kernel, size, m_scope.effort));
    }
    return fastest_of(readings);
  }

  [[nodiscard]] std::vector<Bytes> working_sets(const Rig& on, double per_doubling) const {
    std::vector<Bytes> sizes = sizes_between(least_working_set, on.slice_size(),
                                             is_full() ? 2 * per_doubling : per_doubling, window_granule);
    if (is_full() || m_caches.empty()) return sizes;
    // The largest take the most time, and show the least. One just past the last cache stands for them.
    const Bytes past_cache = scaled(m_caches.back().size, 1.5);
    const bool is_vast = past_cache > quick_detail * 4;
    std::erase_if(sizes, [&](Bytes size) {
      return size < on.slice_size() && size > (is_vast ? quick_detail : past_cache);
    });
    if (is_vast && past_cache < on.slice_size()) {
      const std::vector<Bytes> few = sizes_between(scaled(past_cache, 0.25), past_cache, 1, window_granule);
      sizes.insert(sizes.end() - 1, few.begin(), few.end());
    }
    return sizes;
  }

  Curve bandwidth_curve(Rig& on, Stream stream, double per_doubling) const {
    return trace(Sweep::bandwidth, fmt::format("{}, {}", name_of(stream), count_of(on.threads(), "thread")),
                 working_sets(on, per_doubling),
                 [&](Bytes size) { return on.stream(usual_kernel(stream), size, m_scope.effort); });
  }

  void sweep_strides() {
    const std::vector<Bytes> strides = sizes_between({4}, {4096}, is_full() ? 1 : 0.5);
    m_survey.curves.push_back(trace(Sweep::stride, "4-byte loads, 1 thread", strides,
                                    [&](Bytes stride) { return rig(1).strided(stride, m_scope.effort); }));
  }

  void trace_one_thread() {
    Rig& one = rig(1);
    const Bytes retraced = is_full() ? one.slice_size() : quick_detail;
    const auto read_at = [&](Bytes size) {
      return one.stream(usual_kernel(Stream::read), size, m_scope.effort);
    };
    const auto chase_at = [&](Bytes size) { return chase(one, size); };
    Curve reads = bandwidth_curve(one, Stream::read, 2);
    retrace(reads, retraced, read_at);
    Curve latencies = trace(Sweep::latency, "pointer chase", working_sets(one, 2), chase_at);
    retrace(latencies, retraced, chase_at);
    m_survey.curves.insert(m_survey.curves.end(), {reads, latencies});

    m_survey.levels.back().latency = latencies.points.back();
    const CacheLevels found = cache_levels(m_caches, m_survey.units, reads, latencies);
    m_survey.levels.insert(m_survey.levels.begin(), found.levels.begin(), found.levels.end());
    m_caches = found.usable;
  }

  [[nodiscard]] std::vector<Count> thread_counts() const {
    std::set<Count> counts{m_topology.cores_of(m_processors), m_survey.units};
    for (Count threads = 1; threads < m_survey.units; threads *= is_full() ? 2 : 8) counts.insert(threads);
    return {counts.begin(), counts.end()};
  }

  void add_thread_count(Count threads) {
    Rig& on = rig(threads);
    for (const Stream stream : every<Stream>) {
      if (stream != Stream::read && !is_full()) continue;
      const auto is_its = [&](const Curve& curve) {
        return curve.sweep == Sweep::threads && curve.name == name_of(stream);
      };
      const Reading reading = best_of_kernels(on, stream, on.slice_size());
      if (std::ranges::none_of(m_survey.curves, is_its))
        m_survey.curves.push_back({Sweep::threads, std::string(name_of(stream))});
      std::ranges::find_if(m_survey.curves, is_its)->points.push_back(reading);
    }
  }

  /// The paths number the square of the nodes, so a quick probe or a large machine gets those from one node.
  void add_numa_tasks(std::vector<Task>& tasks) {
    constexpr std::size_t most_paths = 16;
    const std::vector<Count> nodes = m_topology.nodes();
    if (nodes.size() < 2) return;
    std::map<Count, std::vector<Processor>> by_node;
    for (const Processor processor : m_processors)
      by_node[m_topology.node_of(processor)].push_back(processor);
    for (const auto& [from, processors] : by_node) {
      for (const Count to : nodes) {
        if (!is_full() && to != nodes.front() && to != nodes.back()) continue;
        tasks.push_back(
            {"NUMA", [this, from = from, to, processors = processors] {
               Rig& on = new_rig(processors, to);
               const Reading read = on.stream(usual_kernel(Stream::read), on.slice_size(), m_scope.effort);
               m_survey.numa.push_back({from, to, read, chase(on, on.slice_size() * on.threads())});
             }});
      }
      if (!is_full() || by_node.size() * nodes.size() > most_paths) return;
    }
  }

  std::vector<Task> tasks_of_fewer_threads() {
    std::vector<Task> tasks{{"strides", [this] { sweep_strides(); }}};
    for (const Count threads : thread_counts()) {
      if (threads == m_survey.units) add_numa_tasks(tasks);
      tasks.push_back({"bandwidth against threads", [this, threads] { add_thread_count(threads); }});
      if (threads == 1) tasks.push_back({"cache sizes and latency", [this] { trace_one_thread(); }});
    }
    return tasks;
  }

  /// For each thread.
  WorkingSet set_at(const Level& level) {
    const auto index = static_cast<std::size_t>(&level - m_survey.levels.data());
    if (level.resource != Resource::memory) return within_cache(m_caches, index, m_survey.units);
    return {whole_rig().slice_size(), level.is_affected_by_cache};
  }

  void read_each_level() {
    for (Level& level : m_survey.levels) {
      const WorkingSet set = set_at(level);
      if (set.size > whole_rig().slice_size()) continue;
      level.is_affected_by_cache = set.is_affected_by_cache;
      level.streams[Stream::read].rounds.push_back(best_of_kernels(whole_rig(), Stream::read, set.size));
    }
  }

  void store_at(Level& level, Stream stream) {
    const Bytes size = set_at(level).size;
    if (size > whole_rig().slice_size()) return;
    Reading reading = best_of_kernels(whole_rig(), stream, size);
    if (level.resource == Resource::sram) reading.work.allocated = {};
    level.streams[stream].rounds.push_back(reading);
  }

  void store_in_caches() {
    for (Level& level : std::span(m_survey.levels).first(m_survey.levels.size() - 1)) {
      for (const Stream stream : {Stream::write, Stream::copy, Stream::triad}) store_at(level, stream);
    }
  }

  void read_cold() {
    if (m_survey.levels.size() < 2 || set_at(m_survey.levels.back()).is_affected_by_cache)
      throw Skipped("there is no way to be sure of emptying the caches");
    Level& last = m_survey.levels[m_survey.levels.size() - 2];
    last.cold_read = whole_rig().stream(usual_kernel(Stream::read), set_at(last).size, m_scope.effort, true);
  }

  void measure_peaks() {
    EnumMap<Precision, std::vector<Reading>> readings;
    for (const PeakKernel& kernel : m_kernels.peaks)
      readings[kernel.precision].push_back(whole_rig().peak(kernel, m_scope.effort));
    for (const Precision precision : every<Precision>) {
      const std::vector<Reading>& tried = readings[precision];
      if (!tried.empty()) m_survey.peaks[precision].rounds.push_back(fastest_of(tried));
    }
  }

  std::vector<Task> tasks_of_all_threads() {
    std::vector<Task> tasks;
    if (m_scope.depth == Depth::brief) return tasks;
    for (const Stream stream : every<Stream>) {
      const std::string name(name_of(stream));
      // One thread's reads were traced in the search for the caches.
      if (stream == Stream::read ? m_survey.units > 1 : is_full()) {
        tasks.push_back({name + " against working set", [this, stream] {
                           m_survey.curves.push_back(bandwidth_curve(whole_rig(), stream, 1));
                         }});
      }
    }
    // Each of these costs a lap of main memory, so they get fewer rounds than reads do.
    const bool has_time = is_full() || beyond_caches(m_caches, m_budget).size <= quick_detail * 16;
    for (int round = 0; round < (has_time ? 3 : 1); ++round) {
      for (const Stream stream : {Stream::write, Stream::copy, Stream::triad})
        tasks.push_back(
            {"stores in main memory", [this, stream] { store_at(m_survey.levels.back(), stream); }});
    }
    tasks.push_back({"cold read", [this] { read_cold(); }});
    return tasks;
  }

  SurveyScope m_scope;
  Topology m_topology;
  ProbeKernels m_kernels = probe_kernels();
  std::vector<Processor> m_processors;
  std::vector<Cache> m_caches;
  Bytes m_budget;
  std::optional<Rig> m_rig;
  Count m_rig_threads = 0;  ///< none if the rig cannot be used again
  bool m_is_pinned = true;
  Survey m_survey;
};

}  // namespace

Survey survey(const SurveyScope& scope, const Progress& progress) { return Surveyor(scope).run(progress); }

}  // namespace tierline::cpu
