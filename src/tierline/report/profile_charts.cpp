#include "tierline/report/profile_charts.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/core/overloaded.hpp"
#include "tierline/report/ledger_charts.hpp"
#include "tierline/report/reconcile_report.hpp"

namespace tierline {
namespace {

constexpr std::size_t most_bars = 10;

Chart stake_chart(const std::vector<Finding>& findings) {
  BarChart bars{{"", Share{}}};
  for (const Finding& finding : findings) {
    if (!finding.stake.share || bars.lanes.size() == most_bars) continue;
    stack(bars.lanes.emplace_back(BarChart::Lane{finding.summary, {}, display(*finding.stake.share)}), 1,
          finding.stake.share->value, finding.summary + "\n" + finding.remedy);
  }
  return {"advice", "What is at stake", bars,
          "The most that each remedy could save. Two can claim the same time."};
}

Chart kernel_chart(const std::vector<KernelReading>& kernels) {
  BarChart bars{{"", Seconds{}}};
  for (const KernelReading& kernel : kernels) {
    const auto time = kernel.stats.counters[Counter::time];
    if (!time || bars.lanes.size() == most_bars) continue;
    const std::string name = short_name(kernel.stats.name);
    stack(bars.lanes.emplace_back(BarChart::Lane{name, {}, display(Seconds{*time})}), 0, *time,
          fmt::format("{}: {}", name, count_of(kernel.stats.launches, "launch", "launches")));
  }
  if (bars.lanes.size() < 2) return {};
  return {"kernels", "The longest kernels", bars, "Measured, and summed over their launches."};
}

/// The highest that 16-bit numbers have, or else that of fp32.
std::optional<FlopRate> usual_peak(const Machine& machine) {
  return std::max(
      {peak(machine, Precision::bf16), peak(machine, Precision::fp16), peak(machine, Precision::fp32)});
}

Chart counted_roofline(const std::vector<KernelReading>& kernels, const Machine& machine) {
  std::vector<RooflineEntry> entries;
  for (const KernelReading& kernel : kernels) {
    const auto bytes = kernel.stats.counters[Counter::dram_bytes];
    if (const auto time = kernel.stats.counters[Counter::time]; time && bytes && kernel.flops)
      entries.push_back({.name = short_name(kernel.stats.name),
                         .work = *kernel.flops,
                         .bytes = {*bytes},
                         .measured = Seconds{*time}});
  }
  return roofline_chart("Kernels", machine, usual_peak(machine), entries);
}

Chart priced_roofline(const std::vector<PricedCalls>& operators, const Machine& machine) {
  constexpr std::size_t most_entries = 40;
  std::vector<RooflineEntry> entries;
  for (const auto& [calls, price] : operators) {
    if (price && price->flops.value > 0 && entries.size() < most_entries)
      entries.push_back(
          {fmt::format("{} {}", calls.name.substr(calls.name.rfind(':') + 1), shapes_text(calls.inputs)),
           price->flops,
           price->bytes,
           price->floor,
           {},
           calls.time / static_cast<double>(calls.calls)});
  }
  return roofline_chart("Operators", machine, usual_peak(machine), entries);
}

/// Neighbours of one kind that would be thinner than a pixel are drawn as one.
Chart allocator_chart(const InspectedMemory& memory) {
  constexpr std::size_t most_segments = 60;
  BarChart bars{{"", Bytes{}}, {"allocated", "fragmented", "reusable", "kept for graphs"}};
  std::vector<const MemorySegment*> segments;
  segments.reserve(memory.segments.size());
  for (const MemorySegment& segment : memory.segments) segments.push_back(&segment);
  std::ranges::stable_sort(segments, std::greater{}, &MemorySegment::size);
  segments.resize(std::min(segments.size(), most_segments));
  for (const MemorySegment* segment : segments) {
    BarChart::Lane& lane = bars.lanes.emplace_back();
    for (const MemoryBlock& block : segment->blocks) {
      std::size_t kind = 0;
      if (block.state == MemoryBlock::State::free) kind = block.size == segment->size ? 2 : 1;
      if (kind > 0 && segment->pool.graph != PoolKey{}.graph) kind = 3;
      const double length = as_traffic(block.size).value;
      if (!lane.pieces.empty() && lane.pieces.back().kind == kind &&
          length < as_traffic(segments.front()->size).value / 500) {
        lane.pieces.back().length += length;
        lane.pieces.back().detail = "Several blocks, " + bars.kinds[kind];
      } else if (lane.pieces.size() < 500) {
        stack(lane, kind, length,
              fmt::format("{}, {}{}", display(block.size), bars.kinds[kind],
                          kind == 0 ? "\n" + memory.holders[block.holder] : ""));
      }
    }
  }
  return {"allocator", "The allocator's map", bars,
          fmt::format(
              "A row for each segment, as it was dumped{}.",
              memory.segments.size() > most_segments
                  ? fmt::format(": the largest {} of {}", most_segments, display(std::ssize(memory.segments)))
                  : "")};
}

Chart gap_chart(const std::vector<Comparison>& all) {
  BarChart bars{{"", Share{}}, {"floor"}};
  for (const GapPart part : every<GapPart>) bars.kinds.emplace_back(gap_words[part]);
  for (const Comparison& each : all) {
    const bool is_drawable =
        each.measured.value > 0 &&
        std::ranges::all_of(each.gap.values, [&](Seconds part) { return part >= each.measured * -0.01; });
    if (!is_drawable || !each.is_gap_measured || bars.lanes.size() == most_bars) continue;
    BarChart::Lane& lane =
        bars.lanes.emplace_back(BarChart::Lane{std::string(name_of(each.phase)), {}, display(each.measured)});
    stack(lane, 0, each.estimate.floor / each.measured, "floor: " + display(each.estimate.floor));
    for (const GapPart part : every<GapPart>)
      stack(lane, 1 + static_cast<std::size_t>(part), each.gap[part] / each.measured,
            fmt::format("{}: {}", gap_words[part], display(each.gap[part])));
  }
  return {"gap", "From the floor to the measurement", bars};
}

Chart times_chart(const std::vector<Comparison>& all) {
  BarChart bars{{"", Factor{}}, {"floor", "measured", "the estimate's range"}, {}, {{1, "estimate"}}};
  for (const Comparison& each : std::span(all).first(std::min(all.size(), most_bars))) {
    const Estimate& estimate = each.estimate;
    BarChart::Lane& predicted = bars.lanes.emplace_back(
        BarChart::Lane{fmt::format("{}, predicted", name_of(each.phase)), {}, display(estimate.time)});
    stack(predicted, 0, estimate.floor / estimate.time,
          fmt::format("{}\nfloor: {}", each.label, display(estimate.floor)));
    predicted.pieces.push_back(
        {estimate.low / estimate.time, (estimate.high - estimate.low) / estimate.time, 2,
         fmt::format("{}\nestimate: {} to {}", each.label, display(estimate.low), display(estimate.high))});
    stack(bars.lanes.emplace_back(
              BarChart::Lane{fmt::format("{}, measured", name_of(each.phase)), {}, display(each.measured)}),
          1, each.measured / estimate.time,
          fmt::format("{}\nmeasured: {}", each.label, display(each.measured)));
  }
  return {"times", "Predicted beside measured", bars};
}

}  // namespace

void add_charts(Report& report, const Inspection& inspection) {
  const auto& machine = inspection.machine;
  report.charts.push_back(stake_chart(inspection.diagnosis.findings));
  std::visit(Overloaded{[&](const InspectedKernels& seen) {
                          report.charts.push_back(kernel_chart(seen.kernels));
                          if (machine) report.charts.push_back(counted_roofline(seen.kernels, *machine));
                        },
                        [&](const InspectedTrace& seen) {
                          report.charts.push_back(kernel_chart(seen.kernels));
                          if (machine) report.charts.push_back(priced_roofline(seen.operators, *machine));
                        },
                        [&](const InspectedMemory& seen) { report.charts.push_back(allocator_chart(seen)); },
                        [](const auto&) {}},
             inspection.subject);
}

void add_charts(Report& report, const Compared& compared) {
  const std::vector<Comparison>& all = compared.comparisons;
  report.charts = {times_chart(all), gap_chart(all)};
  for (const PhaseKind phase : {PhaseKind::prefill, PhaseKind::decode}) {
    const auto each = std::ranges::find_if(
        all, [&](const Comparison& one) { return one.phase == phase && !one.operators.empty(); });
    if (each == all.end()) continue;
    std::vector<RooflineEntry> entries;
    for (const ComparedOperators& row : each->operators)
      entries.push_back({fmt::format("{}", fmt::join(row.names, " + ")),
                         row.flops,
                         row.bytes.value > 0 ? row.bytes : row.scheduled_bytes,
                         row.floor,
                         {},
                         row.measured});
    report.charts.push_back(roofline_chart(phase == PhaseKind::decode ? "Decode" : "Prefill",
                                           each->deployment.machine, each->peak, entries));
    report.charts.back().name += fmt::format("-{}", name_of(phase));
  }
}

}  // namespace tierline
