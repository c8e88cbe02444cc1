// nvidia-smi's CSV logs, and vLLM's metrics.
#include <charconv>

#include "tierline/core/text.hpp"
#include "tierline/io/json_cursor.hpp"
#include "tierline/profile/readers.hpp"
#include "tierline/profile/table_reader.hpp"

namespace tierline {
namespace {

void add_sample(Samples& samples, double value) {
  ++samples.count;
  samples.sum += value;
  samples.most = std::max(samples.most, value);
}

class SmiTable {
 public:
  using Column = TableReader::Column;

  explicit SmiTable(TableReader& table) : m_table(table) {}

  MonitorLog read() {
    MonitorLog log;
    std::map<std::string, std::size_t, std::less<>> places;
    std::vector<Billionths> first_times;
    for (const Column last = std::ranges::max(m_gauges.values); m_table.next(last);) {
      const auto [place, is_new] = places.try_emplace(std::string(m_table.text(m_id)), log.gpus.size());
      const auto time = parse_date_time(m_table.text(m_time));
      if (is_new) {
        log.gpus.push_back(
            {std::to_string(m_table.count(m_table.find({"index"})).value_or(std::ssize(log.gpus))),
             std::string(m_table.text(m_name))});
        first_times.push_back(time.value_or(DateTime{}).unix_seconds);
      }
      MonitoredGpu& gpu = log.gpus[place->second];
      if (const Billionths first = first_times[place->second];
          time && first > 0 && time->unix_seconds > first)
        gpu.span = Seconds{static_cast<double>(time->unix_seconds - first) / billionths_in_one};
      add_row(gpu);
    }
    return log;
  }

 private:
  [[nodiscard]] Column reason(const std::string& name) const {
    return m_table.find({"clockseventreasons" + name, "clocksthrottlereasons" + name});
  }

  /// From NVML's mask of reasons, or from a column for each.
  [[nodiscard]] std::optional<bool> is_throttled(Throttle throttle) const {
    constexpr EnumMap<Throttle, std::uint64_t> bits{{0x4, 0x20 | 0x40, 0x8 | 0x80}};
    const std::string_view digits = text_after(m_table.text(m_mask), "0x");
    if (std::uint64_t mask = 0; std::from_chars(digits.begin(), digits.end(), mask, 16).ec == std::errc())
      return (mask & bits[throttle]) != 0;
    std::optional<bool> is_active;
    for (const Column column : m_reasons[throttle]) {
      if (const std::string word = column_key(m_table.text(column)); word.ends_with("active"))
        is_active = is_active.value_or(false) || word == "active";
    }
    return is_active;
  }

  void add_row(MonitoredGpu& gpu) {
    constexpr double busy_percent = 50;
    const bool is_busy = m_table.number(m_gauges[SmiField::utilization]).value_or(100) >= busy_percent;
    ++gpu.samples;
    gpu.busy_samples += is_busy ? 1 : 0;
    for (const SmiField gauge : every<SmiField>) {
      const bool is_share = gauge == SmiField::utilization || gauge == SmiField::memory_activity;
      const bool is_size = gauge == SmiField::memory_used || gauge == SmiField::memory_total;
      const double factor = is_size ? 1024 * 1024 : 1;
      if (const auto value = m_table.number(m_gauges[gauge]);
          value && (is_busy || gauge < SmiField::memory_activity))
        add_sample(gpu.gauges[gauge], is_share ? *value / 100 : *value * factor);
    }
    for (const Throttle throttle : every<Throttle>) {
      if (const auto is_active = is_throttled(throttle); is_active && is_busy)
        add_sample(gpu.throttles[throttle], *is_active ? 1 : 0);
    }
  }

  TableReader& m_table;
  Column m_id = m_table.find({"index", "pcibusid", "uuid", "serial", "name"});
  Column m_name = m_table.find({"name"});
  Column m_time = m_table.find({"timestamp"});
  Column m_mask = reason("active");
  EnumMap<Throttle, std::array<Column, 2>> m_reasons{
      {{{reason("swpowercap")},
        {reason("swthermalslowdown"), reason("hwthermalslowdown")},
        {reason("hwslowdown"), reason("hwpowerbrakeslowdown")}}}};
  EnumMap<SmiField, Column> m_gauges{
      {m_table.find({"utilizationgpu"}), m_table.find({"memoryused"}), m_table.find({"memorytotal"}),
       m_table.find({"temperaturegpu"}), m_table.find({"utilizationmemory"}),
       m_table.find({"powerdraw", "powerdrawaverage", "powerdrawinstant"}),
       m_table.find({"enforcedpowerlimit", "powerlimit"}),
       m_table.find({"clockscurrentsm", "clockssm", "clockscurrentgraphics"}),
       m_table.find({"clocksmaxsm", "clocksmaxgraphics"}), m_table.find({"pcielinkwidthcurrent"}),
       m_table.find({"pcielinkwidthmax"})}};
};

/// Of each metric, by its labels, which tell engines and models apart and are never shown.
using MetricSeries = std::map<std::string, std::map<std::string, Samples>, std::less<>>;

/// A total only rises, so its highest value is its last.
std::optional<double> over_series(const MetricSeries& metrics, Markers names, bool adds = true) {
  for (const std::string_view name : names) {
    const auto found = metrics.find(name);
    if (found == metrics.end()) continue;
    double all = 0;
    for (const auto& [labels, samples] : found->second)
      all = adds ? all + samples.most : std::max(all, samples.most);
    return all;
  }
  return std::nullopt;
}

std::optional<double> ratio_of_totals(std::optional<double> part, std::optional<double> whole) {
  return part && whole && *whole > 0 ? std::optional(*part / *whole) : std::nullopt;
}

}  // namespace

// Prose and command lines name these fields too.
bool starts_smi_log(std::string_view line) {
  std::string text = lower_case(line);
  if (!mentions_any(text, {"utilization.gpu", "memory.used", "power.draw", "clocks.current."})) return false;
  std::ranges::replace_if(text, [](char letter) { return letter == ';' || letter == '\t'; }, ',');
  return !mentions(text, "query-gpu") && std::ranges::all_of(split(text, ','), [](std::string_view cell) {
    return words_of(cell.substr(0, cell.find('['))).size() <= 2;
  });
}

MonitorLog read_smi_log(LineReader& lines, Warnings& warnings) {
  TableReader table(lines, warnings);
  if (!table.find({"index", "pcibusid", "uuid", "serial"}))
    warnings.emplace_back("The log has no index column, so GPUs of one name are taken together.");
  return SmiTable(table).read();
}

bool starts_server_metric(std::string_view line) {
  return line.starts_with("vllm:") || line.starts_with("vllm_num_") || line.starts_with("# HELP vllm:");
}

ServerMetrics read_server_metrics(LineReader& lines) {
  MetricSeries metrics;
  ServerMetrics result;
  while (const auto line = lines.next()) {
    if (!line->starts_with("vllm")) continue;
    const std::string_view text = std::string_view(*line).substr(std::min<std::size_t>(5, line->size()));
    const std::string_view name = text.substr(0, text.find_first_of("{ "));
    const std::size_t labels_end = mentions(text, "}") ? text.rfind('}') + 1 : name.size();
    const auto words = words_of(text.substr(labels_end));
    const auto value = words.empty() ? std::nullopt : number_in({.text = words.front()});
    if (!value || *value < 0 || *value > 1e15 || name.ends_with("_bucket")) continue;
    Samples& samples = metrics[std::string(name)][std::string(text.substr(0, labels_end))];
    add_sample(samples, *value);
    result.scrapes = std::max(result.scrapes, samples.count);
  }
  const auto total = [&](Markers names) { return over_series(metrics, names); };
  const auto mean = [&](const std::string& name) {
    return as_unit<Seconds>(
        ratio_of_totals(total({name + "_seconds_sum"}), total({name + "_seconds_count"})));
  };
  result.cache_use =
      as_unit<Share>(over_series(metrics, {"kv_cache_usage_perc", "gpu_cache_usage_perc"}, false));
  result.running = as_count(total({"num_requests_running"}));
  result.waiting = as_count(total({"num_requests_waiting"}));
  result.preemptions = as_count(total({"num_preemptions_total", "num_preemptions"}));
  result.requests = as_count(total({"request_success_total", "e2e_request_latency_seconds_count"}));
  result.input_tokens = as_count(total({"prompt_tokens_total"}));
  result.output_tokens = as_count(total({"generation_tokens_total"}));
  result.prefix_hit_rate = as_unit<Share>(
      ratio_of_totals(total({"prefix_cache_hits_total", "gpu_prefix_cache_hits_total"}),
                      total({"prefix_cache_queries_total", "gpu_prefix_cache_queries_total"})));
  result.mean_ttft = mean("time_to_first_token");
  result.mean_tpot =
      mean("inter_token_latency") ? mean("inter_token_latency") : mean("time_per_output_token");
  result.mean_queueing = mean("request_queue_time");
  result.mean_latency = mean("e2e_request_latency");
  return result;
}

}  // namespace tierline
