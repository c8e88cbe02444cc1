#pragma once

#include "tierline/report/phase_tables.hpp"
#include "tierline/study/advice.hpp"

namespace tierline {

Chart hierarchy_chart(const PhaseView& view);

/// Some work, and how long it takes by each account that there is.
struct RooflineEntry {
  std::string name;
  Flops work;
  Traffic bytes;  ///< at main memory
  std::optional<Seconds> floor;
  std::optional<Seconds> estimate;
  std::optional<Seconds> measured;
};

/// Of the operators, the longest first.
std::vector<RooflineEntry> roofline_entries(const PhaseView& view);

/// With a roof for each memory whose rate is known, up to `peak`.
Chart roofline_chart(const std::string& title, const Machine& machine, std::optional<FlopRate> peak,
                     const std::vector<RooflineEntry>& entries);

/// The hierarchy, and the roofline with the whole phase's estimate.
void add_ledger_charts(Report& report, const PhaseView& view, Seconds estimate);

Chart capacity_chart(const Deployment& deployment, const Capacity& capacity);

Chart advice_chart(const std::vector<Advice>& advice, PhaseKind focus);

}  // namespace tierline
