#include "tierline/diagnose/hardware_findings.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/machine/topology.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

/// Sound links and memories give 70% to 95% of their peak.
constexpr double slow_share_of_peak = 0.6;

Finding slow_transfer(std::string summary, std::string evidence, std::string remedy, double share_of_sound) {
  return {Problem::slow_link,
          std::move(summary),
          std::move(evidence),
          std::move(remedy),
          fmt::format("Up to {} for such transfers.", display(Factor{1 / std::max(share_of_sound, 1e-3)})),
          {.share = Share{1 - share_of_sound}}};
}

/// Where a size is far slower than a smaller one of its test.
void check_dips(std::vector<Finding>& findings, const CollectiveLog& log) {
  constexpr Bytes least_size{Count{1} << 20U};
  const CollectiveRow* best = &log.rows.front();
  std::pair<const CollectiveRow*, const CollectiveRow*> dip{best, best};
  const auto depth = [](const auto& pair) {
    return pair.first->bus_rate.value > 0 ? pair.second->bus_rate / pair.first->bus_rate : 1;
  };
  for (const CollectiveRow& row : log.rows) {
    if (row.test != best->test || row.bus_rate > best->bus_rate || row.size < best->size) best = &row;
    if (row.size >= least_size && depth(std::pair(best, &row)) < depth(dip)) dip = {best, &row};
  }
  if (depth(dip) > 0.7) return;
  findings.push_back(slow_transfer(
      "A larger message is slower",
      fmt::format("{} run at {}, and {} at only {}.", display(dip.first->size), display(dip.first->bus_rate),
                  display(dip.second->size), display(dip.second->bus_rate)),
      "NCCL changes its algorithm or protocol there: try NCCL_ALGO and NCCL_PROTO, and run it again to rule "
      "out noise.",
      depth(dip)));
}

void check_copy_test(std::vector<Finding>& findings, const CopyTest& test,
                     const std::optional<Machine>& machine) {
  const auto [least, most] = std::ranges::minmax(test.cells);
  if (!test.is_latency && least < slow_share_of_peak * most) {
    findings.push_back(slow_transfer("Devices differ in " + test.name,
                                     fmt::format("The slowest copies at {}, and the fastest at {}.",
                                                 display(ByteRate{least}), display(ByteRate{most})),
                                     "See nvidia-smi topo -m, and each device's pcie.link.width.current. "
                                     "Keep ranks that talk much on the fast paths.",
                                     least / most));
  }
  const auto resource = machine ? resource_of(test, *machine) : std::nullopt;
  const auto roof = machine && resource ? bandwidth(*machine, *resource) : std::nullopt;
  if (!roof || best_rate(test) > *roof * slow_share_of_peak) return;
  findings.push_back(slow_transfer(
      fmt::format("{} is far from its peak in {}", capitalized(resource_name(*machine, *resource)),
                  test.name),
      fmt::format("It moves {}, and the peak is {}.", display(best_rate(test)), display(*roof)),
      resource == Resource::memory
          ? "A small buffer, or the copy engine, may be the limit: raise --bufferSize, or run `tierline "
            "probe`."
          : "Check the link's generation and width, and that the host's memory is on the near NUMA node.",
      best_rate(test) / *roof));
}

class GpuExaminer {
 public:
  GpuExaminer(const MonitoredGpu& gpu, std::string name, Diagnosis& diagnosis)
      : m_gpu(gpu), m_name(std::move(name)), m_diagnosis(diagnosis) {}

  void examine() {
    check_clocks();
    const auto utilization = mean(SmiField::utilization);
    if (utilization.value_or(1) < 0.8) {
      add(Problem::idle, " is often idle",
          fmt::format("A kernel runs in {} of the time.", share_text(utilization.value_or(0))),
          "If a job ran throughout, the host or its data holds it back: trace it with torch.profiler.",
          1 - utilization.value_or(0));
    }
    check_memory();
    const auto width = most_of(m_gpu.gauges[SmiField::link_width]);
    if (const auto most = most_of(m_gpu.gauges[SmiField::most_link_width]); width && most && *width < *most) {
      add(Problem::slow_link, " has a narrow link to its host",
          fmt::format("Under load it has {:g} of its {:g} PCIe lanes.", *width, *most),
          "Move it to a full slot, or check its riser.", std::nullopt,
          "Copies with the host, in proportion.");
    }
  }

 private:
  [[nodiscard]] std::optional<double> mean(SmiField gauge) const { return mean_of(m_gpu.gauges[gauge]); }
  [[nodiscard]] std::optional<double> ratio(SmiField part, SmiField whole) const {
    return mean(part) && mean(whole) > 0 ? std::optional(mean(part).value_or(0) / mean(whole).value_or(1))
                                         : std::nullopt;
  }

  void add(Problem problem, std::string_view summary, std::string evidence, std::string remedy,
           std::optional<double> share, const std::string& otherwise = "Unknown.") {
    Stake stake{.share = as_unit<Share>(share)};
    if (share && m_gpu.span) stake.time = *m_gpu.span * *share;
    m_diagnosis.findings.push_back({problem, m_name + std::string(summary), std::move(evidence),
                                    std::move(remedy), share ? gain_from(stake) : otherwise, stake});
  }

  void check_clocks() {
    constexpr EnumMap<Throttle, const char*> causes{
        {"its power limit", "its temperature", "a signal of the hardware"}};
    constexpr EnumMap<Throttle, const char*> remedies{
        {"Raise the limit with nvidia-smi -pl, if the board allows. At its default, that is normal under "
         "heavy arithmetic.",
         "Improve its cooling.", "Check its power supply, its cables and its cooling."}};
    const auto share_of = [&](Throttle throttle) { return mean_of(m_gpu.throttles[throttle]).value_or(0); };
    // The hardware's signal is set along with its reason.
    const Throttle cause =
        std::ranges::max({Throttle::thermal, Throttle::hardware, Throttle::power}, {}, share_of);
    const auto clock = ratio(SmiField::clock, SmiField::most_clock);
    const bool has_cause = share_of(cause) >= 0.05;
    if (!has_cause && clock.value_or(1) >= slow_share_of_peak) return;
    std::string evidence = has_cause ? fmt::format("In {} of its busy samples, {} holds it down.",
                                                   share_text(share_of(cause)), causes[cause])
                                     : "The log names no reason.";
    if (clock)
      evidence += fmt::format(" Its clock averages {:.0f} of {:.0f} MHz.", mean(SmiField::clock).value_or(0),
                              mean(SmiField::most_clock).value_or(0));
    const double busy = static_cast<double>(m_gpu.busy_samples) / static_cast<double>(m_gpu.samples);
    add(Problem::throttling, " is throttled", evidence,
        has_cause ? remedies[cause]
                  : "See whether its clocks are locked: nvidia-smi -q -d CLOCK,PERFORMANCE.",
        clock ? std::optional(std::max(1 - *clock, 0.0) * busy) : std::nullopt,
        "As much as its clock is held down, if arithmetic limits it.");
  }

  /// Utilization says only that some kernel runs. With little power and little traffic, that kernel waits.
  void check_memory() {
    const double total = mean(SmiField::memory_total).value_or(0);
    const bool is_full = total > 0 && m_gpu.gauges[SmiField::memory_used].most > 0.97 * total;
    const auto power = ratio(SmiField::power, SmiField::power_limit);
    if (mean(SmiField::utilization).value_or(0) < 0.9 || power.value_or(1) > 0.45 ||
        mean(SmiField::memory_activity).value_or(0) > 0.25)
      return;
    add(Problem::unhidden_latency, " counts as busy, but does little",
        fmt::format("It draws {} of its power limit{}{}.", share_text(power.value_or(0)),
                    mean(SmiField::memory_activity)
                        ? ", its memory is active for " +
                              share_text(mean(SmiField::memory_activity).value_or(0)) + " of the time"
                        : "",
                    is_full ? ", and its memory is full" : ""),
        is_full ? "Its kernels may be reading the host's memory over PCIe. Make room, or turn off the "
                  "driver's fallback to system memory; a trace will tell."
                : "Its kernels are small, or wait for another rank or for the host's memory. A trace will "
                  "tell which.",
        std::nullopt);
  }

  const MonitoredGpu& m_gpu;
  std::string m_name;
  Diagnosis& m_diagnosis;
};

}  // namespace

const CollectiveRow& fastest_row(const CollectiveLog& log) {
  return *std::ranges::max_element(log.rows, {}, &CollectiveRow::bus_rate);
}

Resource link_of(const CollectiveLog& log, const Machine& machine) {
  const bool is_in_domain = log.ranks <= value_of(machine.topology.domain).value_or(1);
  if (log.hosts > 1)
    return is_in_domain && machine.topology.link_spans_hosts ? Resource::link : Resource::network;
  return is_in_domain ? Resource::link : Resource::host_link;
}

Diagnosis diagnose(const CollectiveLog& log, const std::optional<Machine>& machine) {
  constexpr Bytes large_message{Count{256} << 20U};
  const CollectiveRow& best = fastest_row(log);
  Diagnosis diagnosis{
      .headline = fmt::format("{} reach a bus bandwidth of {}, with {}.",
                              log.ranks > 0 ? count_of(log.ranks, "rank") : "The ranks",
                              display(best.bus_rate), display(best.size)),
      .assumptions = {
          "Figures are those out of place. The log's own average is over all sizes, and says little."}};
  // Between hosts, a ring spreads over all of a host's adapters, so their peak is no roof for it.
  const auto roof = machine && log.hosts == 1 && log.ranks > 1 && link_of(log, *machine) == Resource::link
                        ? link_bandwidth(*machine, log.ranks)
                        : std::nullopt;
  if (roof)
    diagnosis.headline +=
        fmt::format(" That is {} of the link's peak.", share_text(best.bus_rate.value, roof->value));
  if (std::ranges::max(log.rows, {}, &CollectiveRow::size).size < large_message) {
    diagnosis.unknown.push_back(
        {"the highest bandwidth, which takes larger messages", "all_reduce_perf -b 8 -e 4G -f 2"});
  } else if (roof && best.bus_rate < *roof * slow_share_of_peak) {
    diagnosis.findings.push_back(slow_transfer(
        "The link is far from its peak",
        fmt::format("The bus runs at {}, and the peak is {}.", display(best.bus_rate), display(*roof)),
        "Run it with NCCL_DEBUG=INFO, and see whether it goes over PCIe or through the host.",
        best.bus_rate / *roof));
  }
  check_dips(diagnosis.findings, log);
  rank(diagnosis.findings);
  if (log.has_failed) {
    diagnosis.findings.insert(
        diagnosis.findings.begin(),
        {Problem::wrong_results, "The collectives gave wrong results",
         fmt::format("The test's own check failed, at {}.",
                     count_of(std::ranges::count(log.rows, true, &CollectiveRow::is_wrong), "size")),
         "Train nothing here until it passes: check the network plugin, its settings and GPUDirect.",
         "Right answers."});
  }
  return diagnosis;
}

std::optional<Resource> resource_of(const CopyTest& test, const Machine& machine) {
  if (test.is_latency || mentions(test.name, "bidirectional")) return std::nullopt;
  if (test.name.starts_with("device_local_copy")) return Resource::memory;
  if (mentions_any(test.name, {"host_to_device", "device_to_host"})) return Resource::host_link;
  return test.name.starts_with("device_to_device") && bandwidth(machine, Resource::link)
             ? std::optional(Resource::link)
             : std::nullopt;
}

ByteRate best_rate(const CopyTest& test) {
  return {std::ranges::max(test.cells) * (test.name.starts_with("device_local_copy") ? 2 : 1)};
}

Diagnosis diagnose(const CopyLog& log, const std::optional<Machine>& machine) {
  const CopyTest& first = log.tests.front();
  const double most = std::ranges::max(first.cells);
  Diagnosis diagnosis{.headline = fmt::format(
                          "{} with results; {} gives up to {}.", count_of(std::ssize(log.tests), "test"),
                          first.name, first.is_latency ? display(Seconds{most}) : display(ByteRate{most})),
                      .assumptions = {"Rates are of bytes copied, for one device or pair. A local copy moves "
                                      "twice that through memory."}};
  for (const CopyTest& test : log.tests) check_copy_test(diagnosis.findings, test, machine);
  rank(diagnosis.findings);
  return diagnosis;
}

Diagnosis diagnose(const DeviceQuery& query) {
  const QueriedDevice& first = query.devices.front();
  return {.headline = fmt::format(
              "{}{} has {}{}.",
              query.devices.size() > 1 ? fmt::format("Of {} devices, ", query.devices.size()) : "",
              first.device.name, display(first.device.memory.value_or(Bytes{})),
              first.bandwidth ? " at a peak of " + display(*first.bandwidth) : ""),
          .unknown = {{"what it really delivers, and its tensor cores' rates", "tierline probe --on gpu"}},
          .assumptions = {"The peak bandwidth is twice the memory's clock times the width of its bus."}};
}

Diagnosis diagnose(const MonitorLog& log) {
  const MonitoredGpu& first = log.gpus.front();
  Samples all;
  Diagnosis diagnosis{
      .unknown = {{"what limits the kernels", "nsys profile --stats=true PROGRAM > nsys.txt"}},
      .assumptions = {
          "Clocks, power and throttling are over the samples with a utilization of 50% or more."}};
  for (const MonitoredGpu& gpu : log.gpus) {
    all.count += gpu.gauges[SmiField::utilization].count;
    all.sum += gpu.gauges[SmiField::utilization].sum;
    GpuExaminer(gpu, log.gpus.size() > 1 ? "GPU " + gpu.index : "The GPU", diagnosis).examine();
  }
  rank(diagnosis.findings);
  const auto utilization = mean_of(all);
  diagnosis.headline =
      utilization
          ? fmt::format(
                "Utilization averages {}. That is the time in which any kernel runs, and names no limit.",
                share_text(*utilization))
          : fmt::format("The log has {}, without utilization.", count_of(first.samples, "sample"));
  if (first.busy_samples > 0 &&
      (first.throttles[Throttle::power].count == 0 || first.gauges[SmiField::most_clock].count == 0 ||
       first.gauges[SmiField::power_limit].count == 0)) {
    diagnosis.unknown.push_back(
        {"clocks, power and throttling, in full",
         "nvidia-smi "
         "--query-gpu=timestamp,index,name,utilization.gpu,utilization.memory,memory.used,memory.total,power."
         "draw,power.limit,clocks.sm,clocks.max.sm,temperature.gpu,clocks_throttle_reasons.active "
         "--format=csv -l 1 > smi.csv"});
  }
  return diagnosis;
}

}  // namespace tierline
