#include "tierline/probe/local_device.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <fmt/ranges.h>

#include "tierline/machine/device_text.hpp"
#include "tierline/measure/curve_fits.hpp"

namespace tierline {
namespace {

class DeviceFileWriter {
 public:
  explicit DeviceFileWriter(const Probe& probe) : m_probe(probe) {}

  std::string write() {
    write_identity();
    write_peaks();
    for (const Level& level : m_device.levels) write_level(level);
    if (!m_device.shares_host_memory) write_host();
    write_scale_up();
    if (m_probe.cluster && m_probe.cluster->network) {
      m_file.table("network");
      write_link(*m_probe.cluster->network);
    }
    return m_file.whole();
  }

 private:
  template <class T>
  void figure(std::string_view key, const std::optional<T>& value, std::string_view source,
              Confidence confidence = Confidence::probed) {
    m_file.figure(key, value, source, confidence);
  }

  template <class T>
  void reported(std::string_view key, const std::optional<T>& value) {
    figure(key, value, "as the system reports it", Confidence::one_source);
  }

  [[nodiscard]] const char* rate_key() const {
    return m_datasheet != nullptr ? "measured_bandwidth" : "bandwidth";
  }

  [[nodiscard]] const Curve* upload() const {
    const auto found = std::ranges::find(m_device.curves, pinned_upload, &Curve::name);
    return found == m_device.curves.end() ? nullptr : &*found;
  }

  void write_identity() {
    if (is_gpu(m_device)) m_file.text("extends", m_datasheet != nullptr ? m_datasheet->id : "nvidia-gpu");
    m_file.text("name", device_name(m_device));
    std::vector<std::string> notes = doubts_about(m_probe);
    if (m_datasheet != nullptr && !m_datasheet->note.empty()) notes.insert(notes.begin(), m_datasheet->note);
    if (m_datasheet == nullptr && is_gpu(m_device) && !peak_rate(m_device, Precision::fp16))
      notes.emplace_back("Its tensor cores were not measured, so floors for arithmetic are far too high.");
    if (!notes.empty()) m_file.text("note", fmt::format("{}", fmt::join(notes, " ")));
    m_file.count("devices_per_host", std::max<Count>(m_device.gpus_in_host, 1));
    if (m_datasheet != nullptr) return;
    m_file.table("chip");
    if (!is_gpu(m_device)) m_file.text("unit_name", cpu_unit_name);
    reported("units", std::optional(m_device.units));
    if (is_gpu(m_device)) reported("compute_capability", std::optional(m_device.compute_capability));
  }

  void write_peaks() {
    m_file.table(m_datasheet != nullptr ? "measured_peak" : "peak");
    for (const Precision precision : every<Precision>) {
      const Reading* best = m_device.peaks[precision].best();
      // A floor would use a narrow type's own instructions even where widening it is faster.
      if (best == nullptr || (!is_gpu(m_device) && flop_rate(*best) < peak_rate(m_device, Precision::fp32)))
        continue;
      figure(name_of(precision), std::optional(flop_rate(*best)), best->kernel);
    }
  }

  void write_level(const Level& level) {
    m_file.table(name_of(level.resource));
    if (m_datasheet == nullptr) m_file.text("name", level.name);
    if (m_datasheet == nullptr || level.resource == Resource::memory) reported("capacity", level.capacity);
    write_rates(level, is_on_chip(level.resource) ? "measured_bandwidth" : rate_key());
  }

  void write_rates(const Level& level, std::string_view key) {
    if (const Reading* read = level.streams[Stream::read].best())
      figure(key, std::optional(moved_rate(*read)), "reads of " + display(read->size));
    if (level.latency) figure("latency", std::optional(time_each(*level.latency)), "pointer chase");
  }

  void write_link(const Curve& curve) {
    const Reading& largest = curve.points.back();
    figure(rate_key(), std::optional(payload_rate(largest)),
           fmt::format("{}, {}", curve.name, display(largest.size)));
    if (const auto fit = fit_link(curve.points)) figure("latency", fit->latency, curve.name + ", fitted");
  }

  void write_host() {
    m_file.table("host_link");
    if (m_datasheet == nullptr) m_file.text("name", "host link");
    if (const Curve* curve = upload()) write_link(*curve);
    m_file.table("host");
    m_file.text("name", "host memory");
    reported("capacity", m_probe.cpu.levels.back().capacity);
    write_rates(m_probe.cpu.levels.back(), rate_key());
  }

  /// Peers without NVLink talk over the host link, which is written already.
  void write_scale_up() {
    if (m_device.gpus_in_host < 2 || !m_device.has_nvlink) return;
    std::vector<const Curve*> peers;
    for (const Curve& curve : m_device.curves) {
      if (curve.name.starts_with(peer_prefix)) peers.push_back(&curve);
    }
    m_file.table("link");
    if (!*m_device.has_nvlink) reported("domain", std::optional<Count>(1));
    if (!*m_device.has_nvlink || peers.empty()) return;
    const auto rate_of = [](const Curve* curve) { return payload_rate(curve->points.back()).value; };
    const Curve* best = std::ranges::max(peers, {}, rate_of);
    // GPUs may be bridged in pairs, so the one peer of a quick probe may be no nearer than the host.
    if (peers.size() == 1 && m_device.gpus_in_host > 2 && upload() != nullptr &&
        rate_of(best) < 1.25 * rate_of(upload()))
      return;
    write_link(*best);
    if (m_datasheet != nullptr) return;
    const Count fast =
        std::ranges::count_if(peers, [&](const Curve* peer) { return rate_of(peer) > rate_of(best) / 2; });
    if (std::ssize(peers) + 1 == m_device.gpus_in_host) {
      figure("domain", std::optional(fast + 1), "peers at over half the best rate");
    } else {
      figure("domain", std::optional(m_device.gpus_in_host), "every GPU in the host", Confidence::assumed);
    }
  }

  const Probe& m_probe;
  const Survey& m_device = device_of(m_probe);
  const Machine* m_datasheet = datasheet_for(m_device);
  DeviceText m_file{fmt::format("Written by a {} run of `tierline probe` on {}, {}.", name_of(m_probe.depth),
                                m_probe.host, m_probe.date)};
};

}  // namespace

std::string device_file_of(const Probe& probe) { return DeviceFileWriter(probe).write(); }

}  // namespace tierline
