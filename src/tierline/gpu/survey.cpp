#include "tierline/gpu/survey.hpp"

#include <algorithm>

#include "tierline/core/error.hpp"
#include "tierline/gpu/monitor.hpp"
#include "tierline/gpu/rig.hpp"
#include "tierline/gpu/tensor_trial.hpp"
#include "tierline/measure/curve_fits.hpp"

namespace tierline::gpu {
namespace {

constexpr Bytes vector_size{16};
constexpr Bytes least_shared_set{4096};

Bytes in_whole_chunks(Bytes size) { return in_whole(chunk_size, size); }

/// Each of the rig's two buffers: a gibibyte, or more on a GPU whose L2 would hold much of that.
Bytes choose_buffer_size(const Properties& gpu, const SurveyScope& scope) {
  const Bytes budget = memory_budget(scope, free_memory());
  refuse_if(budget < least_probe_memory, "a probe may use only " + display(budget) + " of " + gpu.name,
            "end the programs that nvidia-smi lists, or use --on cpu");
  const Bytes wanted = std::clamp(gpu.l2 * 16, scaled(largest_buffer, 0.5), largest_buffer);
  return in_whole_chunks(std::min(wanted, scaled(budget, 0.5)));
}

/// One survey under way.
class Surveyor {
 public:
  Surveyor(int gpu, Properties properties, const SurveyScope& scope)
      : m_index(gpu),
        m_gpu(std::move(properties)),
        m_scope(scope),
        m_rig(m_gpu, choose_buffer_size(m_gpu, scope), scope.effort) {
    m_survey.environment = {
        .processor = m_gpu.name, .runtime = runtime_version(), .compiler = compiler_version()};
    m_survey.units = m_gpu.sms;
    m_survey.compute_capability = std::to_string(m_gpu.major) + "." + std::to_string(m_gpu.minor);
    m_survey.bus_id = m_gpu.bus_id;
    m_survey.gpus_in_host = take_census().gpus;
    m_survey.shares_host_memory = m_gpu.is_integrated;
    m_survey.levels = {
        {Resource::sram, "shared memory", m_gpu.shared_memory * m_gpu.sms, m_gpu.shared_memory},
        {Resource::l2, "L2", m_gpu.l2, m_gpu.l2},
        {.name = "GPU memory",
         .capacity = m_gpu.memory,
         .is_affected_by_cache = m_rig.buffer_size() < m_gpu.l2 * 4}};
    if (memory().is_affected_by_cache)
      m_survey.limits.push_back(describe_cramped(m_rig.buffer_size(), memory()));
    if (product_side(m_gpu, m_rig.buffer_size()) < product_side(m_gpu, largest_buffer))
      m_survey.limits.emplace_back(
          "there is too little memory for matrices that reach the tensor cores' peak");
  }

  Survey run(const Progress& progress) {
    const std::vector<Task> round{
        {"reads at each level", [&] { read_each_level(); }},
        {"fp32 peak", [&] { m_survey.peaks[Precision::fp32].rounds.push_back(m_rig.vector_peak()); }}};
    m_survey.checks = run_tasks(with_rounds(round, other_tasks(), m_scope.depth), progress);
    return m_survey;
  }

 private:
  Level& shared() { return m_survey.levels[0]; }
  Level& l2() { return m_survey.levels[1]; }
  Level& memory() { return m_survey.levels[2]; }
  [[nodiscard]] bool is_full() const { return m_scope.depth == Depth::full; }

  /// A quarter: an L2 in two halves keeps a line in both.
  [[nodiscard]] Bytes set_in_l2() const {
    return in_whole_chunks(std::min(scaled(m_gpu.l2, 0.25), m_rig.buffer_size()));
  }

  void read_each_level() {
    shared().streams[Stream::read].rounds.push_back(m_rig.shared_read(vector_size, shared_tile, 1));
    l2().streams[Stream::read].rounds.push_back(m_rig.read(set_in_l2()));
    memory().streams[Stream::read].rounds.push_back(m_rig.read(m_rig.buffer_size()));
  }

  void store_at_each_level() {
    for (const auto& [level, size] :
         {std::pair(&l2(), set_in_l2()), std::pair(&memory(), m_rig.buffer_size())}) {
      level->streams[Stream::write].rounds.push_back(m_rig.write(size));
      level->streams[Stream::copy].rounds.push_back(
          m_rig.copy_within(level == &l2() ? in_whole_chunks(scaled(size, 0.5)) : size));
    }
  }

  const Curve& add_curve(Sweep sweep, std::string name, std::span<const Bytes> sizes,
                         const std::function<Reading(Bytes)>& measure_at) {
    return m_survey.curves.emplace_back(trace(sweep, std::move(name), sizes, measure_at));
  }

  [[nodiscard]] std::vector<Bytes> working_sets() const {
    return sizes_between(in_whole_chunks(scaled(m_gpu.l2, 1.0 / 16)), m_rig.buffer_size(), is_full() ? 4 : 2,
                         chunk_size);
  }

  /// The last edge: an L2 in two halves shows one for the near half too.
  static std::optional<Bytes> l2_edge(const Curve& curve) {
    const std::vector<FoundCache> found = find_caches(curve.points);
    return found.empty() ? std::nullopt : std::optional(found.back().size);
  }

  void trace_bandwidth() {
    add_curve(Sweep::bandwidth, "read, shared memory", sizes_between(least_shared_set, shared_tile, 1),
              [&](Bytes working_set) { return m_rig.shared_read(vector_size, working_set, 1); });
    l2().size_by_bandwidth = l2_edge(add_curve(Sweep::bandwidth, "read, past L1", working_sets(),
                                               [&](Bytes size) { return m_rig.read(size); }));
  }

  void trace_latency() {
    shared().latency =
        add_curve(Sweep::latency, "shared memory", sizes_between(least_shared_set, shared_tile, 1),
                  [&](Bytes size) { return m_rig.shared_latency(size); })
            .points.back();
    const Curve& curve =
        add_curve(Sweep::latency, "past L1", working_sets(), [&](Bytes size) { return m_rig.latency(size); });
    l2().size_by_latency = l2_edge(curve);
    l2().latency = curve.points.front();
    memory().latency = curve.points.back();
  }

  void sweep_strides() {
    add_curve(Sweep::stride, "4-byte loads, cold", sizes_between(word_size, {512}, 1),
              [&](Bytes stride) { return m_rig.strided(stride); });
  }

  /// A stride of 33 words is the usual padding, which spreads a column over all the banks again.
  void sweep_banks() {
    std::vector<Bytes> strides = sizes_between(word_size, word_size * warp_threads, 1);
    strides.push_back(word_size * (warp_threads + 1));
    add_curve(Sweep::banks, "4-byte loads", strides, [&](Bytes stride) {
      return m_rig.shared_read(word_size, least_shared_set, stride.value / word_size.value);
    });
  }

  void measure_tensor_peak(Precision precision) {
    m_survey.peaks[precision].rounds.push_back(
        time_product(precision, m_gpu, m_rig.scratch(), is_full() ? 4 : 1, m_scope.effort));
  }

  [[nodiscard]] Bytes largest_message() const {
    return std::min(Bytes{Count{is_full() ? 256 : 32} << 20U}, m_rig.buffer_size());
  }
  [[nodiscard]] std::vector<Bytes> message_sizes() const {
    return sizes_between({1024}, largest_message(), is_full() ? 0.5 : 0.2, word_size);
  }

  void trace_host_transfers(const std::string& kind, Word* host) {
    add_curve(Sweep::transfer, kind + " to device", message_sizes(),
              [&](Bytes size) { return m_rig.fetch(host, size); });
    add_curve(Sweep::transfer, "device to " + kind, message_sizes(),
              [&](Bytes size) { return m_rig.send(host, size); });
  }

  void trace_peer(int peer) {
    const auto [there, is_direct] = reach(peer);
    add_curve(Sweep::transfer,
              (is_direct ? std::string(peer_prefix) : "through the host to GPU ") + std::to_string(peer),
              message_sizes(), [&, &there = there](Bytes size) { return m_rig.send(there.as(), size); });
  }

  /// A buffer on that GPU, and whether copies go straight there.
  [[nodiscard]] std::pair<Buffer, bool> reach(int peer) const {
    try {
      select(peer);
      const Buffer buffer(largest_message());
      select(m_index);
      return {buffer, enable_peer(peer)};
    } catch (const InputError& error) {
      select(m_index);
      throw Skipped(error.cause());  // that GPU may be someone else's
    }
  }

  void add_link_tasks(std::vector<Task>& tasks) {
    tasks.push_back({"pinned transfers", [this] {
                       trace_host_transfers("pinned", Buffer(largest_message(), Space::pinned_host).as());
                     }});
    tasks.push_back({"pageable transfers", [this] {
                       trace_host_transfers(
                           "pageable", std::vector<Word>(largest_message().value / word_size.value).data());
                     }});
    // Opening a GPU takes up to a second.
    const auto gpus = static_cast<int>(m_survey.gpus_in_host);
    for (int step = 1; step < (is_full() ? gpus : std::min(gpus, 2)); ++step) {
      const int peer = (m_index + step) % gpus;
      tasks.push_back({"transfers to GPU " + std::to_string(peer), [this, peer] { trace_peer(peer); }});
    }
  }

  std::vector<Task> other_tasks() {
    std::vector<Task> tasks;
    if (m_scope.depth != Depth::brief) {
      tasks = {
          {"bandwidth against working set", [this] { trace_bandwidth(); }},
          {"write and copy", [this] { store_at_each_level(); }},
          {"cudaMemcpy", [this] { m_survey.driver_copy = m_rig.copy_within(m_rig.buffer_size(), true); }},
          {"latency", [this] { trace_latency(); }},
          {"strides", [this] { sweep_strides(); }},
          {"bank conflicts", [this] { sweep_banks(); }},
          {"launches", [this] { m_survey.launch = m_rig.launches(false); }},
          {"graph launches", [this] { m_survey.graph_launch = m_rig.launches(true); }}};
      add_link_tasks(tasks);
    }
    for (const Precision precision : tensor_precisions(m_gpu)) {
      if (m_scope.depth == Depth::brief && precision != Precision::fp16) continue;
      tasks.push_back(
          {std::string(name_of(precision)) + " peak", [this, precision] { measure_tensor_peak(precision); }});
    }
    return tasks;
  }

  int m_index;
  Properties m_gpu;
  SurveyScope m_scope;
  Rig m_rig;
  Survey m_survey;
};

}  // namespace

Survey survey(int gpu, const SurveyScope& scope, const Progress& progress) {
  const Properties properties = properties_of(gpu);
  Monitor monitor(properties.bus_id);
  select(gpu);
  Survey result = Surveyor(gpu, properties, scope).run(progress);
  monitor.record(result);
  note_unsteady(result);
  return result;
}

}  // namespace tierline::gpu
