#pragma once

#include <span>
#include <string>

#include "tierline/ledger/phase.hpp"
#include "tierline/report/report.hpp"
#include "tierline/study/caveats.hpp"
#include "tierline/study/working_sets.hpp"

namespace tierline {

/// A priced phase, as `explain` and `op` both show it.
struct PhaseView {
  std::string path;  ///< of its JSON object
  std::string title;
  const Phase& phase;
  Program program;
  const Machine& machine;
  Overlap overlap;
};

/// How the user wants traffic broken down.
struct Breakdown {
  Grouping by = Grouping::role;
  Resource boundary = Resource::memory;
};

/// Matrix work; for an operator that has none, vector work.
inline Flops useful_work(const Totals& totals) {
  return totals.matrix.value > 0 ? totals.matrix : totals.vector;
}

Label label_of(const Machine& machine, Resource resource);

/// "is limited by HBM3: 70% of its traffic is weights".
std::string describe_limit(const PhaseView& view);

/// "Floor 14.7 ms a step: at most", for a rate to follow. `per` is " a step", or empty.
std::string describe_time(const PhaseView& view, std::string_view per);

/// The phase's flops, floor_s and limit, for programs.
Table summary_fields(const PhaseView& view);

Table resource_table(const PhaseView& view, Audience audience);

/// Programs always get the traffic by role and by operator. `audience` sees the grouping that was asked for.
void add_breakdowns(Report& report, const PhaseView& view, const Breakdown& breakdown, Audience audience);

Table working_set_table(std::span<const WorkingSet> sets, const Machine& machine);

void add_caveats(Report& report, const Caveats& caveats);

/// Adds the device, its main memory, and every figure that the user gave or probed, to the resolved inputs.
void add_device_inputs(Table& inputs, const Machine& machine);

}  // namespace tierline
