#include <algorithm>
#include <set>

#include "tierline/profile/log_text.hpp"
#include "tierline/report/inspect_tables.hpp"

namespace tierline {
namespace {

Label kernel_label(const std::string& name) { return {name, short_name(name)}; }

void sum_up_kernels(InspectTables& tables, const std::vector<KernelStats>& kernels) {
  Count launches = 0;
  std::set<std::string_view> names;
  for (const KernelStats& kernel : kernels) {
    launches = checked_add(launches, kernel.launches);
    names.insert(kernel.name);
  }
  tables.sum_up("kernel_launches", "launches", launches);
  tables.sum_up("distinct_kernels", "distinct kernels", std::ssize(names));
  tables.sum_up("kernel_time_s", "sum of their times", as_unit<Seconds>(total_of(kernels, Counter::time)));
  tables.sum_up("dram_bytes", "DRAM traffic", as_unit<Traffic>(total_of(kernels, Counter::dram_bytes)));
}

void list_kernels(InspectTables& tables, const std::vector<KernelReading>& kernels) {
  using enum Counter;
  Seconds whole;
  for (const KernelReading& kernel : kernels) whole.value += kernel.stats.counters[time].value_or(0);
  tables.list("kernels", "Kernels", kernels, [&](const RowMaker& row, const KernelReading& kernel) {
    const KernelCounters& counters = kernel.stats.counters;
    row("name", "kernel", kernel_label(kernel.stats.name));
    row("kind", "", name_value(kind_of_work(kernel.stats.name)));
    row("launches", "launches", kernel.stats.launches);
    row("time_s", "time", as_unit<Seconds>(counters[time]));
    row("share", "share", whole.value > 0 ? as_unit<Share>(counters[time], 1 / whole.value) : std::nullopt);
    row("theoretical_occupancy", "occupancy", as_unit<Share>(counters[theoretical_occupancy]));
    const auto limiter = kernel.residency ? std::optional(kernel.residency->occupancy.limiter) : std::nullopt;
    row("occupancy_limiter", "set by",
        limiter ? Value(Label{std::string(name_of(*limiter)), std::string(block_limit_words[*limiter])})
                : Unknown{});
    row("limit", "", name_value(kernel.limit));
    row("flops", "", kernel.flops);
    row("stalls", "", text_or_unknown(stall_text(kernel)));
    for (const Counter counter : every<Counter>) {
      if (counter != time && counter != theoretical_occupancy)
        row(name_of(counter).data(), "", as_unit<Amount>(counters[counter]));
    }
  });
}

void list_limits(InspectTables& tables, const std::vector<KernelReading>& kernels) {
  const auto has_counters = [](const KernelReading& kernel) {
    return !kernel.busiest.empty() || kernel.stats.counters[Counter::l2_hit_rate] || !kernel.stalls.empty();
  };
  if (std::ranges::none_of(kernels, has_counters)) return;
  tables.list(
      "", "What limits each", kernels,
      [](const RowMaker& row, const KernelReading& kernel) {
        const auto share = [&](const char* title, Counter counter) {
          row(title, title, as_unit<Share>(kernel.stats.counters[counter]));
        };
        row("", "kernel", kernel_label(kernel.stats.name));
        row("", "limit", name_value(kernel.limit));
        share("SM", Counter::compute_share);
        share("tensor", Counter::tensor_share);
        share("DRAM", Counter::dram_share);
        share("L2 hits", Counter::l2_hit_rate);
        share("warps", Counter::achieved_occupancy);
        row("stalls", "top stalls", text_or_unknown(stall_text(kernel)));
      },
      "Units are shown as shares of their peaks, and warps as the achieved occupancy.");
}

void list_rooflines(InspectTables& tables, const std::vector<KernelReading>& kernels) {
  std::vector<std::pair<Count, const RoofPoint*>> points;
  for (Count place = 0; place < std::ssize(kernels); ++place) {
    for (const RoofPoint& point : kernels[place].roofline) points.emplace_back(place, &point);
  }
  tables.list("roofline", "Under the roof of each tier", points,
              [&](const RowMaker& row, const auto& placed) {
                const RoofPoint& point = *placed.second;
                const KernelReading& kernel = kernels[placed.first];
                const char* cache = point.tier == Resource::l2 ? "L2" : "L1";
                row("kernel", "", placed.first);
                row("", "kernel",
                    &point == kernel.roofline.data() ? Value(kernel_label(kernel.stats.name)) : Blank{});
                row("tier", "tier",
                    Label{std::string(name_of(point.tier)), point.tier == Resource::memory ? "DRAM" : cache});
                row("bytes", "bytes", point.bytes);
                row("bytes_per_s", "rate", point.rate);
                row("share_of_peak", "of peak", point.of_peak);
                row("intensity", "FLOP/B", point.intensity);
                row("ridge", "ridge", point.ridge);
                row("reachable_share_of_peak", "compute within reach", reach_of(point));
              });
}

void list_time(InspectTables& tables, const TraceAnalysis& trace) {
  constexpr EnumMap<Pause, const char*> pause_words{
      {"idle between queued kernels", "idle until the next launch", "idle after a synchronization",
       "idle while the host works", "idle, for no known reason"}};
  std::vector<std::pair<Label, Seconds>> parts{
      {{"computing", "kernels"}, trace.computing},
      {{"exposed_collectives", "collectives, exposed"}, trace.exposed_collectives},
      {{"exposed_host_copies", "copies with the host, exposed"}, trace.exposed_copies}};
  for (const Pause pause : every<Pause>)
    parts.push_back({{std::string(name_of(pause)), pause_words[pause]}, trace.pauses[pause].time});
  std::erase_if(parts, [](const auto& part) { return part.second.value == 0; });
  const auto describe = [](Seconds whole) {
    return [whole](const RowMaker& row, const std::pair<Label, Seconds>& part) {
      row("name", " ", part.first);
      row("time_s", "time", part.second);
      row("share", "share", Share{part.second / whole});
      row("", "", Bar{part.second / whole});
    };
  };
  tables.list("time", "Where the time goes", parts, describe(trace.span));

  std::vector<std::pair<Label, Seconds>> kinds;
  Seconds all;
  for (const KernelKind kind : every<KernelKind>) {
    all += trace.by_kind[kind];
    if (trace.by_kind[kind].value > 0)
      kinds.push_back({{std::string(name_of(kind)), std::string(name_of(kind))}, trace.by_kind[kind]});
  }
  std::ranges::stable_sort(kinds, std::greater{}, [](const auto& kind) { return kind.second.value; });
  tables.list("work", "Work by kind, summed over streams", kinds, describe(all));
}

void list_operators(InspectTables& tables, const std::vector<PricedCalls>& operators) {
  constexpr std::size_t longest_shapes = 34;
  tables.list(
      "operators", "Operators, beside the ledger's floor", operators,
      [](const RowMaker& row, const PricedCalls& op) {
        const OperatorCalls& calls = op.calls;
        const auto priced = [&](auto member) {
          return op.price ? std::optional((*op.price).*member) : std::nullopt;
        };
        const std::string shapes = shapes_text(calls.inputs);
        const std::string name = short_name(calls.name);
        row("name", "operator", Label{calls.name, name.starts_with("aten::") ? name.substr(6) : name});
        row("shapes", "shapes",
            Label{shapes,
                  shapes.size() > longest_shapes ? shapes.substr(0, longest_shapes - 3) + "..." : shapes});
        row("calls", "calls", calls.calls);
        row("time_s", "a call", calls.time / static_cast<double>(calls.calls));
        row("floor_s", "floor", priced(&OperatorPrice::floor));
        row("share_of_roof", "of roof", share_of_roof(op));
        row("limit", "roof", op.price ? name_value(op.price->limit) : Unknown{});
        row("flops", "", priced(&OperatorPrice::flops));
        row("bytes", "", priced(&OperatorPrice::bytes));
      },
      "A floor starts from cold caches, so a call whose inputs are still in one can pass 100%.");
}

void list_ranks(InspectTables& tables, const InspectedTrace& seen) {
  const std::vector<Seconds> waits = waits_for_others(seen.ranks);
  tables.list(
      "ranks", seen.ranks.size() > 1 ? "Ranks" : "", seen.ranks,
      [&](const RowMaker& row, const TraceAnalysis& rank) {
        const auto place = static_cast<std::size_t>(&rank - seen.ranks.data());
        row("", "", rank_name(seen.ranks, place));
        row("rank", "", rank.rank);
        row("span_s", "span", rank.span);
        row("busy_s", "busy", rank.busy);
        row("computing_s", "kernels", rank.computing);
        row("exposed_collectives_s", "exposed collectives", rank.exposed_collectives);
        row("waiting_s", "waiting for others", waits.empty() ? Value(Unknown{}) : waits[place]);
        row("is_critical", "shown", place == seen.critical);
      },
      "Launches and their times are summed over all ranks. All else is of the rank that is shown.");
}

}  // namespace

void tabulate(InspectTables& tables, const InspectedKernels& seen) {
  std::vector<KernelStats> all;
  std::ranges::transform(seen.kernels, std::back_inserter(all), &KernelReading::stats);
  sum_up_kernels(tables, all);
  list_kernels(tables, seen.kernels);
  list_limits(tables, seen.kernels);
  list_rooflines(tables, seen.kernels);
}

void tabulate(InspectTables& tables, const InspectedTrace& seen) {
  std::vector<KernelStats> all;
  for (const TraceAnalysis& rank : seen.ranks)
    all.insert(all.end(), rank.kernels.begin(), rank.kernels.end());
  const TraceAnalysis& trace = seen.ranks[seen.critical];
  sum_up_kernels(tables, all);
  tables.sum_up("on_cpu", "", trace.is_cpu);
  tables.sum_up("steps", trace.steps > 0 ? "steps" : "", trace.steps);
  tables.sum_up("span_s", "", trace.span);
  tables.sum_up("busy_s", "", trace.busy);
  tables.sum_up("idle_s", "", trace.span - trace.busy);
  tables.sum_up("peak_allocated_bytes", "most allocated", trace.peak_allocated);
  tables.sum_up("peak_reserved_bytes", "most reserved", trace.peak_reserved);
  list_ranks(tables, seen);
  list_time(tables, trace);
  list_kernels(tables, seen.kernels);
  list_operators(tables, seen.operators);
}

void tabulate(InspectTables& tables, const CompilerLog& log) {
  const auto sum = [&](Bytes CompiledFunction::* size) {
    Bytes bytes;
    for (const CompiledFunction& function : log.functions) bytes += function.*size;
    return bytes;
  };
  const auto is_kernel = [](const CompiledFunction& function) { return function.registers.has_value(); };
  tables.sum_up("kernels", "kernels", std::ranges::count_if(log.functions, is_kernel));
  tables.sum_up("max_registers", "most registers",
                std::ranges::max(log.functions, {}, &CompiledFunction::registers).registers);
  tables.sum_up("stack_frame_bytes", "stack frames", sum(&CompiledFunction::stack));
  tables.sum_up("spill_store_bytes", "spill stores", sum(&CompiledFunction::spill_stores));
  tables.sum_up("spill_load_bytes", "spill loads", sum(&CompiledFunction::spill_loads));
  std::vector<CompiledFunction> functions = log.functions;
  std::ranges::stable_sort(functions, std::greater{}, [](const CompiledFunction& each) {
    return std::pair(each.spill_stores, each.registers);
  });
  tables.list("functions", "Functions", functions, [](const RowMaker& row, const CompiledFunction& function) {
    row("name", "function", kernel_label(function.name));
    row("arch", "for", function.architecture);
    row("registers", "registers", function.registers);
    row("shared_bytes", "shared", function.shared);
    row("stack_frame_bytes", "stack", function.stack);
    row("spill_store_bytes", "spill stores", function.spill_stores);
    row("spill_load_bytes", "loads", function.spill_loads);
    const auto sm = find_multiprocessor(function.architecture);
    const auto registers = function.registers;
    row("best_occupancy", "occupancy",
        sm && registers
            ? Value(Share{best_occupancy(*sm, {1, *registers, function.shared, function.barriers})})
            : Unknown{});
  });
}

}  // namespace tierline
