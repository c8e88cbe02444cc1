#include "tierline/profile/ncu_launch.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

struct MetricName {
  Counter counter;
  std::string_view name;
};

/// In lower case, and of each counter the best first. "#" stands for .avg.pct_of_peak_sustained_elapsed.
constexpr auto metric_names = [] {
  using enum Counter;
  return std::to_array<MetricName>({
      {time, "gpu__time_duration.sum"},
      {time, "duration"},
      {time, "gpu__time_duration.avg"},
      {time, "gpu__time_active.sum"},
      {time, "gpu__time_active.avg"},
      {dram_bytes, "dram__bytes.sum"},
      {l2_bytes, "lts__t_bytes.sum"},
      {l1_bytes, "l1tex__t_bytes.sum"},
      {tensor_instructions, "sm__inst_executed_pipe_tensor.sum"},
      {load_requests, "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"},
      {store_requests, "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum"},
      {load_sectors, "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"},
      {store_sectors, "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum"},
      {shared_load_conflicts, "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum"},
      {shared_store_conflicts, "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum"},
      {shared_load_wavefronts, "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum"},
      {shared_store_wavefronts, "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum"},

      {spill_requests, "local memory spilling requests"},
      {spill_requests, "derived__local_spilling_requests"},
      {dram_share, "gpu__dram_throughput#"},
      {dram_share, "dram__throughput#"},
      {dram_share, "dram throughput"},
      {dram_share, "sol dram"},
      {dram_share, "sol fb"},
      {l2_share, "lts__throughput#"},
      {l2_share, "l2 cache throughput"},
      {l2_share, "sol l2 cache"},
      {l2_share, "sol l2"},
      {l1_share, "l1tex__throughput#"},
      {l1_share, "l1tex__throughput.avg.pct_of_peak_sustained_active"},
      {l1_share, "l1/tex cache throughput"},
      {l1_share, "sol l1/tex cache"},
      {l1_share, "sol tex"},
      {memory_share, "gpu__compute_memory_throughput#"},
      {memory_share, "memory throughput"},
      {memory_share, "memory [%]"},
      {compute_share, "sm__throughput#"},
      {compute_share, "compute (sm) throughput"},
      {compute_share, "compute (sm) [%]"},
      {compute_share, "sm [%]"},
      {tensor_share, "sm__pipe_tensor_cycles_active#"},
      {tensor_share, "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active"},
      {tensor_share, "sm__pipe_tensor_op_hmma_cycles_active#"},
      {tensor_share, "sm__pipe_tensor_op_hmma_cycles_active.avg.pct_of_peak_sustained_active"},
      {tensor_share, "busiest pipeline: tensor"},
      {l2_hit_rate, "lts__t_sector_hit_rate.pct"},
      {l2_hit_rate, "l2 hit rate"},
      {load_sectors_per_request, "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_ld.ratio"},
      {store_sectors_per_request, "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_st.ratio"},
      {load_sector_use, "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct"},
      {store_sector_use, "smsp__sass_average_data_bytes_per_sector_mem_global_op_st.pct"},
      {spill_overhead, "local memory spilling request overhead"},
      {spill_overhead, "derived__local_spilling_requests_pct"},
      {theoretical_occupancy, "sm__maximum_warps_per_active_cycle_pct"},
      {theoretical_occupancy, "theoretical occupancy"},
      {achieved_occupancy, "sm__warps_active.avg.pct_of_peak_sustained_active"},
      {achieved_occupancy, "achieved occupancy"},
      {blocks, "launch__grid_size"},
      {blocks, "grid size"},
      {threads, "launch__block_size"},
      {threads, "block size"},
      {registers, "launch__registers_per_thread"},
      {registers, "registers per thread"},
      {static_shared, "launch__shared_mem_per_block_static"},
      {static_shared, "static shared memory per block"},
      {dynamic_shared, "launch__shared_mem_per_block_dynamic"},
      {dynamic_shared, "dynamic shared memory per block"},
  });
}();

constexpr std::string_view of_elapsed_peak = ".avg.pct_of_peak_sustained_elapsed";
constexpr std::string_view stall_key = "stall ";
constexpr std::string_view tensor_ops_key = "sm__ops_path_tensor_";
constexpr double bytes_in_sector = 32;

using MetricValues = std::map<std::string, double, std::less<>>;

/// Stalls in cycles get one name, whichever page printed them.
std::string metric_key(std::string_view name) {
  std::string key = lower_case(name);
  if (key.ends_with(of_elapsed_peak)) key.replace(key.size() - of_elapsed_peak.size(), key.size(), "#");
  if (key.ends_with("_per_issue_active.ratio") && mentions(key, "_issue_stalled_")) {
    key = std::string(stall_key) + std::string(text_before(text_after(key, "_issue_stalled_"), "_per_issue"));
    std::ranges::replace(key, '_', ' ');
  }
  return key;
}

/// A full report has thousands of metrics for each launch.
bool is_wanted_metric(std::string_view key) {
  if (std::ranges::count(metric_names, key, &MetricName::name) > 0) return true;
  if (key.starts_with(stall_key) || key.ends_with("_per_warp_active.pct")) return true;
  if (key.ends_with(".sum"))
    return mentions_any(
        key, {"dram__", "lts__t_sectors", "_mem_shared.", "_mem_local_op_", "_pred_on", tensor_ops_key});
  return mentions_any(key, {"_pred_on.sum.per_cycle_elapsed", "cycles_elapsed.avg.per_second",
                            "cycles per issued", "latency_per_inst_issued", "bytes_per_sector_mem_global"});
}

/// Nothing unless all are there.
std::optional<double> sum_of_metrics(const MetricValues& values, Markers names, double factor = 1) {
  double sum = 0;
  for (const std::string_view name : names) {
    const auto found = values.find(name);
    if (found == values.end()) return std::nullopt;
    sum += found->second;
  }
  return sum * factor;
}

/// The sections of a full report count instructions for each cycle.
std::optional<double> instructions_in(const MetricValues& values, const std::string& op,
                                      std::optional<double> time) {
  for (const std::string unit : {"sm", "smsp"}) {
    const std::string name = fmt::format("{}__sass_thread_inst_executed_op_{}_pred_on.sum", unit, op);
    if (const auto count = sum_of_metrics(values, {name})) return count;
    const auto clock = sum_of_metrics(values, {unit + "__cycles_elapsed.avg.per_second"});
    if (clock && time && values.contains(name + ".per_cycle_elapsed"))
      return sum_of_metrics(values, {name + ".per_cycle_elapsed"}, *clock * *time);
  }
  return std::nullopt;
}

/// `kinds` has a letter for each type of number. A type counts only with all three of its operations.
std::optional<double> vector_flops_in(const MetricValues& values, std::string_view kinds,
                                      std::optional<double> time) {
  std::optional<double> flops;
  for (const char kind : kinds) {
    const auto of = [&](const char* op) { return instructions_in(values, kind + std::string(op), time); };
    if (const auto add = of("add"), multiply = of("mul"), both = of("fma"); add && multiply && both)
      flops = flops.value_or(0) + *add + *multiply + (2 * *both);
  }
  return flops;
}

/// The counters of one type of input overlap, so the largest stands for it.
void add_tensor_flops(KernelStats& kernel, const MetricValues& values) {
  std::map<std::string, double> by_type;
  for (const auto& [key, value] : values) {
    if (!key.starts_with(tensor_ops_key)) continue;
    const std::string_view source = text_after(key, "src_");
    double& most = by_type[std::string(source.substr(0, source.find_first_of("_.")))];
    most = std::max(most, value);
  }
  if (by_type.empty()) return;
  const auto most = std::ranges::max_element(by_type, {}, [](const auto& entry) { return entry.second; });
  kernel.tensor_type = most->first;
  double flops = 0;
  for (const double each : std::views::values(by_type)) flops += each;
  kernel.counters[Counter::tensor_flops] = flops;
}

void add_derived_counters(KernelCounters& counters, const MetricValues& values) {
  using enum Counter;
  const auto or_else = [&](Counter counter, Markers names, double factor = 1) {
    if (!counters[counter]) counters[counter] = sum_of_metrics(values, names, factor);
  };
  or_else(dram_bytes, {"dram__bytes_read.sum", "dram__bytes_write.sum"});
  or_else(dram_bytes, {"dram__sectors.sum"}, bytes_in_sector);
  or_else(dram_bytes, {"dram__sectors_read.sum", "dram__sectors_write.sum"}, bytes_in_sector);
  or_else(l2_bytes, {"lts__t_sectors.sum"}, bytes_in_sector);
  or_else(l2_bytes, {"lts__t_sectors_op_read.sum", "lts__t_sectors_op_write.sum"}, bytes_in_sector);
  or_else(local_sectors,
          {"l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum", "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum"});
  or_else(load_sector_use, {"smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.ratio"},
          1 / bytes_in_sector);
  or_else(store_sector_use, {"smsp__sass_average_data_bytes_per_sector_mem_global_op_st.ratio"},
          1 / bytes_in_sector);
  counters[fp32_flops] = vector_flops_in(values, "fh", counters[time]);
  counters[fp64_flops] = vector_flops_in(values, "d", counters[time]);
  for (const auto& [ratio, sectors, requests] :
       {std::tuple(load_sectors_per_request, load_sectors, load_requests),
        std::tuple(store_sectors_per_request, store_sectors, store_requests)}) {
    if (!counters[ratio] && counters[sectors] && counters[requests] > 0)
      counters[ratio] = counters[sectors].value_or(0) / counters[requests].value_or(1);
  }
}

/// Cycles become shares only where their whole is known.
std::map<std::string, double> stall_shares(const MetricValues& values) {
  constexpr std::size_t nearly_all_reasons = 12;
  std::map<std::string, double> shares;
  std::map<std::string, double> cycles;
  double all_cycles = 0;
  for (const auto& [key, value] : values) {
    if (key.starts_with(stall_key)) all_cycles += cycles[key.substr(stall_key.size())] = value;
    if (!key.ends_with("_per_warp_active.pct")) continue;
    std::string reason(text_before(text_after(key, "_issue_stalled_"), "_per_warp"));
    std::ranges::replace(reason, '_', ' ');
    shares[reason] = value;
  }
  const double whole =
      sum_of_metrics(values, {"warp cycles per issued instruction"})
          .value_or(sum_of_metrics(values, {"smsp__average_warp_latency_per_inst_issued.ratio"})
                        .value_or(cycles.size() >= nearly_all_reasons ? all_cycles : 0));
  for (const auto& [reason, stalled] : cycles) {
    if (whole > 0) shares.try_emplace(reason, stalled / whole);
  }
  for (const char* no_stall : {"selected", "not selected", ""}) shares.erase(no_stall);
  return shares;
}

/// The advice describes a reason, and does not name it.
std::string_view stall_described(std::string_view description) {
  constexpr auto reasons = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"dependency on a L1TEX", "long scoreboard"},
      {"dependency on a MIO", "short scoreboard"},
      {"fixed latency", "wait"},
      {"sibling warps", "barrier"},
      {"MIO (memory input/output) instruction queue", "mio throttle"},
      {"instruction queue for texture", "tex throttle"},
      {"instruction queue", "lg throttle"},
      {"pipe to be available", "math pipe throttle"},
      {"pipeline to be available", "math pipe throttle"},
      {"instruction cache", "no instruction"},
      {"immediate constant", "imc miss"},
      {"memory barrier", "membar"},
      {"branch target", "branch resolving"},
  });
  for (const auto& [words, reason] : reasons) {
    if (mentions(description, words)) return reason;
  }
  return "";
}

/// Before 2023, the advice gave the bytes of a thread and the sectors of a request.
std::optional<double> sector_bytes_used(std::string_view advice) {
  constexpr double threads = 32;
  const auto bytes = number_before(advice, "bytes per thread per memory request");
  const auto sectors = number_before(advice, "sectors per request");
  if (bytes && sectors && *sectors > 0) return threads * *bytes / *sectors;
  return number_before(advice, "of the 32 bytes");
}

/// What is only known of loads and stores together is booked under loads.
void add_joint_counters(KernelStats& kernel, const MetricValues& values) {
  using enum Counter;
  KernelCounters& counters = kernel.counters;
  const auto of = [&](std::string_view name) { return sum_of_metrics(values, {name}); };
  for (const auto& [repeats, all] : {std::pair("l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
                                               "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"),
                                     std::pair("excessive wavefronts", "all wavefronts")}) {
    if (counters[shared_load_wavefronts] || counters[shared_store_wavefronts] || !of(repeats) || !of(all))
      continue;
    counters[shared_load_conflicts] = of(repeats);
    counters[shared_load_wavefronts] = of(all);
    kernel.joins_shared_ways = true;
  }
  const bool knows_a_way =
      counters[load_sector_use] || counters[store_sector_use] || counters[load_sectors_per_request];
  if (const auto excess = of("excessive sectors"), all = of("all sectors");
      !knows_a_way && excess && all && *all > 0) {
    counters[load_sector_use] = 1 - (*excess / *all);
    kernel.joins_global_ways = true;
  }
}

void note_device(std::string_view key, std::string_view value, DeviceHints& device) {
  if (key == "device__attribute_display_name") device.name = value;
  if (key == "device__attribute_total_memory") device.memory = as_bytes(printed_number(value));
  if (key == "# sms" || key == "launch__sm_count" || key == "device__attribute_multiprocessor_count")
    device.units = as_count(printed_number(value));
  if (key == "device__attribute_compute_capability_major") device.architecture = value;
  if (key == "device__attribute_compute_capability_minor") device.architecture += "." + std::string(value);
}

}  // namespace

std::optional<double> ncu_unit_factor(std::string_view unit) {
  const std::string whole = lower_case(unit);
  const std::string_view name = std::string_view(whole).substr(0, whole.find('/'));
  if (name.empty()) return 1;
  if (name == "%") return 0.01;
  // A clock can be given as cycle/nsecond.
  for (const auto& [suffix, factor] : {std::pair("/n", 1e9), std::pair("/u", 1e6), std::pair("/ms", 1e3)}) {
    if (name == "cycle" && mentions(whole, suffix)) return factor;
  }
  for (const auto& [prefix, factor] :
       {std::pair("", 1.0), std::pair("m", 1e-3), std::pair("u", 1e-6), std::pair("n", 1e-9)}) {
    if (name == std::string(prefix) + "s" || name == std::string(prefix) + "second") return factor;
  }
  for (const std::string_view base : {"byte", "sector", "request", "inst", "cycle", "hz", "warp", "block",
                                      "thread", "register", "sm", "cluster", "wavefront", "flop", "op"}) {
    if (name == base) return 1;
    const std::size_t power = std::string_view("kmgtp").find(name.front());
    if (name.substr(1) == base && power != std::string_view::npos) return std::pow(1000, power + 1);
  }
  return std::nullopt;
}

void NcuLaunch::add_metric(std::string_view name, std::string_view unit, std::string_view value,
                           DeviceHints& device) {
  const std::string key = metric_key(name);
  note_device(key, value, device);
  // A second "Memory Throughput" is a rate.
  if (!is_wanted_metric(key) || (key == "memory throughput" && unit != "%")) return;
  std::string figure(trimmed(value.substr(0, value.find_first_of("{("))));
  // A time in a larger unit always has decimals, so its only point starts them.
  if (const auto factor = ncu_unit_factor(unit); mentions_any(key, {"duration", "gpu__time"}) &&
                                                 factor > 1e-9 && mentions(figure, ".") &&
                                                 !mentions(figure, ","))
    figure += "0000";
  const auto number = printed_number(figure);
  if (!number || *number < 0) return;
  const auto factor = ncu_unit_factor(unit);
  if (!factor || (unit.empty() && mentions_any(key, {"duration", "gpu__time"}))) {
    throw InputError(fmt::format("{} has the unknown unit {}", in_quotes(name), in_quotes(unit)),
                     "export it again with --print-units base");
  }
  m_values[key] = *number * *factor;
}

void NcuLaunch::add_advice(std::string_view text) {
  const auto note = [&](std::string key, std::optional<double> value, double factor = 1) {
    if (value) m_values.try_emplace(std::move(key), *value * factor);
  };
  for (const auto& [op, access] : {std::pair("ld", "loads"), std::pair("st", "stores")}) {
    if (mentions(text, fmt::format("pattern for global {}", access)) && mentions(text, "L1TEX")) {
      note(fmt::format("smsp__sass_average_data_bytes_per_sector_mem_global_op_{}.ratio", op),
           sector_bytes_used(text));
    }
    if (mentions(text, fmt::format("pattern for shared {}", access))) {
      note(fmt::format("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{}.sum", op),
           number_after(text, "results in"));
      note(fmt::format("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{}.sum", op),
           number_after(text, "of the overall"));
    }
  }
  note("excessive sectors", number_before(text, "excessive sectors"));
  note("excessive wavefronts", number_before(text, "excessive wavefronts"));
  note("all sectors", number_after(text_after(text, "excessive sectors"), "of the total"));
  note("all wavefronts", number_after(text_after(text, "excessive wavefronts"), "of the total"));
  if (mentions(text_before(text, " is the highest-utilized pipeline"), "Tensor"))
    note("busiest pipeline: tensor", number_after(text, "highest-utilized pipeline"), 0.01);
  const std::string_view description = text_after(text, "cycles being stalled");
  if (const std::string_view reason = stall_described(text_before(description, ". ")); !reason.empty())
    note(std::string(stall_key) + std::string(reason), number_before(text, "cycles being stalled"));
}

void NcuLaunch::add_shape(std::string_view grid, std::string_view block) {
  for (const auto& [key, shape] : {std::pair("grid size", grid), std::pair("block size", block)}) {
    double size = 1;
    for (const std::string_view side : split(text_before(text_after(shape, "("), ")"), ','))
      size *= printed_number(trimmed(side)).value_or(0);
    if (size > 0) m_values.try_emplace(key, size);
  }
}

KernelStats NcuLaunch::finish() const {
  KernelStats kernel{m_name, m_invocations, {}, stall_shares(m_values)};
  for (const auto& [counter, name] : metric_names) {
    if (!kernel.counters[counter]) kernel.counters[counter] = sum_of_metrics(m_values, {name});
  }
  add_derived_counters(kernel.counters, m_values);
  add_joint_counters(kernel, m_values);
  add_tensor_flops(kernel, m_values);
  for (const Counter counter : every<Counter>) {
    if (auto& value = kernel.counters[counter]; value && is_summed(counter))
      *value *= static_cast<double>(m_invocations);
  }
  return kernel;
}

}  // namespace tierline
