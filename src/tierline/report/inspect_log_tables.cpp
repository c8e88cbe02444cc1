#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "tierline/diagnose/benchmark_findings.hpp"
#include "tierline/diagnose/hardware_findings.hpp"
#include "tierline/profile/log_text.hpp"
#include "tierline/report/inspect_tables.hpp"

namespace tierline {
namespace {

void sum_up_gap(InspectTables& tables, std::optional<Bytes> reserved, std::optional<Bytes> allocated) {
  tables.sum_up("reserved_bytes", "reserved", reserved);
  tables.sum_up("allocated_bytes", "allocated", allocated);
  const auto gap = reserved && allocated ? std::optional(*reserved - *allocated) : std::nullopt;
  tables.sum_up("unallocated_bytes", "reserved, not allocated", gap);
  tables.sum_up("unallocated_share", "",
                gap && reserved > Bytes{} ? Value(Share{*gap / reserved.value_or(*gap)}) : Unknown{});
}

/// Those that differ between runs.
std::string telling_settings(const LlamaBench& bench, const LlamaBenchRun& run) {
  std::string text;
  for (const auto& setting : run.settings) {
    const auto has_it = [&](const LlamaBenchRun& other) {
      return std::ranges::count(other.settings, setting) > 0;
    };
    if (!has_it(bench.runs.front()) || !has_it(bench.runs.back()))
      text += fmt::format(" {}={}", setting.first, setting.second);
  }
  return text.erase(0, 1);
}

}  // namespace

void tabulate(InspectTables& tables, const InspectedMemory& seen) {
  const AllocatorState& state = seen.state;
  sum_up_gap(tables, state.reserved, state.allocated);
  tables.sum_up("reusable_bytes", "  wholly free segments", state.reusable);
  if (state.in_private_pools.value > 0)
    tables.sum_up("private_pool_bytes", "  kept for graphs", state.in_private_pools);
  tables.sum_up("fragmented_bytes", "  fragments", state.fragmented);
  tables.sum_up("awaiting_free_bytes", state.awaiting_free.value > 0 ? "  awaiting another stream" : "",
                state.awaiting_free);
  tables.sum_up("requested_bytes", "requested, before rounding", state.requested);
  tables.sum_up("largest_free_block_bytes", "largest free block", state.largest_free);
  tables.sum_up("peak_allocated_bytes", "most allocated", state.peak_allocated);
  tables.sum_up("peak_reserved_bytes", "most reserved", state.peak_reserved);
  tables.sum_up("segments", "segments", std::ssize(seen.segments));
  tables.sum_up("allocations", "recorded allocations", state.replay.allocations);
  tables.list("holders", "Who holds it", state.holders, [&](const RowMaker& row, const MemoryHolder& holder) {
    row("place", "allocated at", holder.place);
    row("bytes", "at the dump", holder.at_dump);
    row("peak_bytes", "at the peak", state.peak_allocated ? Value(holder.at_peak) : Unknown{});
  });
  const Replay& replay = state.replay;
  tables.sum_up("replay_obstacle", "no replay, since", text_or_unknown(replay.obstacle));
  tables.list(
      "replay", "Replayed through a model of the allocator", replay.outcomes,
      [](const RowMaker& row, const Replayed& outcome) {
        row("setting", "setting", outcome.setting);
        row("peak_needed_bytes", "needed at the peak", outcome.peak_pinned);
        row("peak_reserved_bytes", "most reserved", outcome.peak_reserved);
        row("final_reserved_bytes", "reserved at the end", outcome.final_reserved);
      },
      fmt::format(
          "These are estimates. The model ends with the snapshot's own reserved bytes, and puts {} of the "
          "allocations at their recorded addresses. What is needed is what could not be given back to the "
          "driver.",
          share_text(static_cast<double>(replay.at_same_address), static_cast<double>(replay.allocations))));
}

void tabulate(InspectTables& tables, const OutOfMemory& failure) {
  tables.sum_up("requested_bytes", "asked for", failure.requested);
  tables.sum_up("capacity_bytes", "capacity", failure.capacity);
  tables.sum_up("free_bytes", "free", failure.free);
  sum_up_gap(tables, failure.reserved, failure.allocated);
  tables.sum_up("private_pool_bytes", "in private pools", failure.in_private_pools);
  tables.sum_up("messages", failure.messages > 1 ? "messages, of which this is the first" : "",
                failure.messages);
}

void tabulate(InspectTables& tables, const ServingRuns& all) {
  tables.sum_up("runs", "", std::ssize(all.runs));
  tables.list(
      "runs", "Measured runs", all.runs,
      [&](const RowMaker& row, const ServingRun& run) {
        row("", "run", &run - all.runs.data() + 1);
        row("model", "", text_or_unknown(run.model));
        row("completed", "requests", run.completed);
        row("failed", "", run.failed);
        row("concurrency", "clients", run.concurrency);
        row("offered_requests_per_s", "offered/s", run.offered);
        row("requests_per_s", "served/s", run.served);
        row("duration_s", "", run.duration);
        row("input_tokens", "", run.input_tokens);
        row("output_tokens", "", run.output_tokens);
        row("output_tokens_per_s", "tokens/s", run.output_rate);
        row("mean_ttft_s", "first token", run.mean_ttft);
        row("median_ttft_s", "", run.median_ttft);
        row("p99_ttft_s", "its p99", run.p99_ttft);
        row("mean_tpot_s", "each later", run.mean_tpot);
        row("median_itl_s", "", run.median_itl);
        row("p99_itl_s", "", run.p99_itl);
        row("mean_latency_s", "latency", run.mean_latency);
        row("p99_latency_s", "", run.p99_latency);
      },
      "Times are means, but for the p99.");
}

void tabulate(InspectTables& tables, const LlamaBench& bench) {
  tables.sum_up("runs", "", std::ssize(bench.runs));
  tables.list("runs", "Measured runs", bench.runs, [&](const RowMaker& row, const LlamaBenchRun& run) {
    row("model", "model", run.model);
    row("model_size_bytes", "size", run.size);
    row("parameters", "", run.parameters);
    row("test", "test", test_name(run));
    row("input", "", run.prompt);
    row("output", "", run.generated);
    row("depth", "", run.depth);
    row("tokens_per_s", "tokens/s", run.rate);
    row("deviation_tokens_per_s", "deviation", run.deviation);
    std::string settings;
    for (const auto& [flag, value] : run.settings) settings += fmt::format(" {}={}", flag, value);
    row("settings", "", settings.erase(0, 1));
    row("", "", telling_settings(bench, run));
  });
}

void tabulate(InspectTables& tables, const CollectiveLog& log) {
  const CollectiveRow& best = fastest_row(log);
  std::vector<CollectiveRow> rows = log.rows;
  std::erase_if(rows, [](const CollectiveRow& row) { return row.size.value == 0; });
  std::ranges::stable_sort(rows, {},
                           [](const CollectiveRow& row) { return std::pair(row.test, -row.size.value); });
  const auto known = [](Count count) { return count > 0 ? std::optional(count) : std::nullopt; };
  const auto half = std::ranges::find_if(log.rows, [&](const CollectiveRow& row) {
    return row.test == best.test && row.bus_rate >= best.bus_rate / 2;
  });
  tables.sum_up("ranks", "ranks", known(log.ranks));
  tables.sum_up("hosts", "hosts", known(log.hosts));
  tables.sum_up("peak_bus_bytes_per_s", "highest bus bandwidth", best.bus_rate);
  tables.sum_up("half_peak_bytes", "half of that from", half->size);
  tables.sum_up("least_time_s", "least time",
                rows.empty() ? Value(Unknown{}) : std::ranges::min(rows, {}, &CollectiveRow::time).time);
  tables.sum_up("has_wrong_results", "", log.has_failed);
  tables.list("sizes", "Sizes, the largest first", rows, [&](const RowMaker& row, const CollectiveRow& each) {
    row("collective", "collective", text_or_unknown(log.tests[each.test]));
    row("bytes", "size", each.size);
    row("time_s", "time", each.time);
    row("bus_bytes_per_s", "bus bandwidth", each.bus_rate);
    row("is_wrong", log.has_failed ? "wrong" : "", each.is_wrong);
  });
}

void tabulate(InspectTables& tables, const CopyLog& log) {
  tables.sum_up("tests", "", std::ssize(log.tests));
  tables.sum_up("devices", "devices", log.devices);
  tables.list("tests", "Tests", log.tests, [](const RowMaker& row, const CopyTest& test) {
    const auto [least, most] = std::ranges::minmax(test.cells);
    const auto rate = [&](double value) { return test.is_latency ? Value(Unknown{}) : ByteRate{value}; };
    row("name", "test", test.name);
    row("min_bytes_per_s", "slowest", rate(least));
    row("max_bytes_per_s", "fastest", rate(most));
    row("latency_s", "least latency", test.is_latency ? Value(Seconds{least}) : Unknown{});
  });
}

void tabulate(InspectTables& tables, const DeviceQuery& query) {
  tables.sum_up("devices", "", std::ssize(query.devices));
  tables.list(
      "devices", "Devices", query.devices,
      [](const RowMaker& row, const QueriedDevice& each) {
        row("name", "name", each.device.name);
        row("compute_capability", "capability", each.device.architecture);
        row("sm_count", "SMs", each.device.units);
        row("cores", "", each.cores);
        row("clock_mhz", "MHz", each.clock_mhz);
        row("l2_bytes", "L2", each.l2);
        row("memory_bytes", "memory", each.device.memory);
        row("memory_bytes_per_s", "peak bandwidth", each.bandwidth);
      },
      "--save writes one as a device file.");
}

void tabulate(InspectTables& tables, const MonitorLog& log) {
  tables.sum_up("gpus", "", std::ssize(log.gpus));
  tables.sum_up("samples", "samples of each", log.gpus.front().samples);
  tables.sum_up("span_s", "over", log.gpus.front().span);
  tables.list("gpus", "GPUs", log.gpus, [](const RowMaker& row, const MonitoredGpu& gpu) {
    const auto mean = [&](SmiField gauge) { return mean_of(gpu.gauges[gauge]); };
    row("index", "GPU", gpu.index);
    row("name", "", text_or_unknown(gpu.name));
    row("utilization", "utilization", as_unit<Share>(mean(SmiField::utilization)));
    row("memory_activity", "memory active", as_unit<Share>(mean(SmiField::memory_activity)));
    row("max_used_bytes", "most used", as_bytes(most_of(gpu.gauges[SmiField::memory_used])));
    row("memory_bytes", "of", as_bytes(mean(SmiField::memory_total)));
    row("power_watts", "watts", as_unit<Amount>(mean(SmiField::power)));
    row("power_limit_watts", "of", as_unit<Amount>(mean(SmiField::power_limit)));
    row("clock_mhz", "MHz", as_unit<Amount>(mean(SmiField::clock)));
    row("max_clock_mhz", "of", as_unit<Amount>(mean(SmiField::most_clock)));
    row("max_celsius", "hottest", as_count(most_of(gpu.gauges[SmiField::temperature])));
    row("power_throttled_share", "", as_unit<Share>(mean_of(gpu.throttles[Throttle::power])));
    row("thermal_throttled_share", "", as_unit<Share>(mean_of(gpu.throttles[Throttle::thermal])));
    row("hardware_throttled_share", "", as_unit<Share>(mean_of(gpu.throttles[Throttle::hardware])));
  });
}

void tabulate(InspectTables& tables, const ServerMetrics& metrics) {
  tables.sum_up("scrapes", "scrapes", metrics.scrapes);
  tables.sum_up("kv_cache_use", "KV cache in use", metrics.cache_use);
  tables.sum_up("running", "running", metrics.running);
  tables.sum_up("waiting", "waiting", metrics.waiting);
  tables.sum_up("preemptions", "preemptions", metrics.preemptions);
  tables.sum_up("requests", "finished requests", metrics.requests);
  tables.sum_up("input_tokens", "tokens in", metrics.input_tokens);
  tables.sum_up("output_tokens", "tokens out", metrics.output_tokens);
  tables.sum_up("prefix_hit_rate", "prefix cache hits", metrics.prefix_hit_rate);
  tables.sum_up("mean_queue_s", "mean time in the queue", metrics.mean_queueing);
  tables.sum_up("mean_ttft_s", "to a first token", metrics.mean_ttft);
  tables.sum_up("mean_tpot_s", "for each later one", metrics.mean_tpot);
  tables.sum_up("mean_latency_s", "for a request", metrics.mean_latency);
}

void tabulate(InspectTables& tables, const RequestTrace& trace) {
  const RequestTotals totals = totals_of(trace);
  tables.sum_up("requests", "requests", totals.requests);
  tables.sum_up("failed_requests", trace.failed > 0 ? "  without input or output" : "", trace.failed);
  tables.sum_up("input_tokens", "tokens in", totals.input_tokens);
  tables.sum_up("output_tokens", "tokens out", totals.output_tokens);
  tables.sum_up("max_input_tokens", "longest prompt", totals.longest_input);
  tables.sum_up("span_s", "span", totals.span);
  tables.sum_up("requests_per_s", "requests a second", totals.mean_rate);
  tables.sum_up("peak_requests_per_s", "  in the busiest minute", totals.peak_rate);
  tables.sum_up("shared_input_share", "input that repeats a prefix", totals.shared_input);
}

}  // namespace tierline
