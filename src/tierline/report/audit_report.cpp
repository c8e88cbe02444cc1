#include "tierline/report/audit_report.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/report/phase_tables.hpp"

namespace tierline {
namespace {

using declared::Audit;
using declared::Contract;

std::string limit_name(const Audit& audit) {
  return std::string(audit.limiting_tier ? name_of(*audit.limiting_tier) : name_of(Resource::compute));
}

const Audit& deciding(std::span<const Audit> audits) {
  const auto failed = std::ranges::find_if(audits, [](const Audit& audit) { return !passes(audit); });
  return failed != audits.end() ? *failed : *std::ranges::max_element(audits, {}, &Audit::floor_us);
}

Prose verdict_of(std::span<const Audit> audits) {
  const Audit& audit = deciding(audits);
  const auto& workload = audit.workload.terms();
  Prose verdict = verdict_lines();
  verdict.sentences.push_back(fmt::format(
      "{}: {} is limited by {}, at {} us a token and at most {} tokens/s.", name_of(decision_of(audit)),
      workload.phase, limit_name(audit), audit.floor_us, audit.tokens_per_second));
  verdict.sentences.push_back(fmt::format("{} resident bytes {} the {} that headroom leaves.",
                                          display(workload.resident.value),
                                          audit.fits ? "are within" : "exceed", display(audit.usable.value)));
  if (workload.latency_budget_us) {
    verdict.sentences.push_back(fmt::format("The floor {} the budget of {} us.",
                                            audit.meets_budget == true ? "is within" : "exceeds",
                                            *workload.latency_budget_us));
  }
  for (std::size_t i = 1; i < audits.size(); ++i) {
    if (audits[i].limiting_tier == audits[i - 1].limiting_tier) continue;
    verdict.sentences.push_back(fmt::format("The limit moves from {} in {} to {} in {}.",
                                            limit_name(audits[i - 1]), audits[i - 1].workload.terms().phase,
                                            limit_name(audits[i]), audits[i].workload.terms().phase));
  }
  return verdict;
}

Table result_table(std::span<const Audit> audits) {
  const auto hidden = Audience::programs;
  Table table{.path = "workloads",
              .title = "Workloads",
              .columns = {{"phase", "phase"},
                          {"limiting_resource", "limit"},
                          {"optimistic_token_floor_us", "floor (us)"},
                          {"optimistic_tokens_per_second_ceiling", "tokens/s"},
                          {"fits", "fits"},
                          {"latency_budget_us", "budget (us)"},
                          {"decision", "decision"},
                          {"within_latency_budget", "", hidden},
                          {"resident_bytes", "", hidden},
                          {"usable_capacity_bytes", "", hidden},
                          {"pinned", "", hidden}}};
  for (const Audit& audit : audits) {
    const auto& workload = audit.workload.terms();
    table.rows.push_back({"",
                          {workload.phase, limit_name(audit), audit.floor_us, audit.tokens_per_second,
                           audit.fits, or_unknown(workload.latency_budget_us), name_value(decision_of(audit)),
                           or_unknown(audit.meets_budget), workload.resident, audit.usable,
                           workload.contract_id.has_value()}});
  }
  return table;
}

/// The deciding workload's row of `results` again, at the top level.
Table top_level_fields(const Table& results, std::size_t row) {
  Table fields = program_fields("");
  for (std::size_t i = 0; i < results.columns.size(); ++i)
    add_field(fields, results.columns[i].key, "", results.rows[row].cells[i]);
  return fields;
}

Table floor_table(const Contract& contract, const Audit& audit, std::size_t index) {
  const auto& workload = audit.workload.terms();
  Table table{.path = fmt::format("workloads.{}.resources", index),
              .title = "Floors of " + workload.phase,
              .nesting = Nesting::by_row,
              .columns = {{"", "resource", Audience::people},
                          {"amount", "FLOPs or bytes"},
                          {"per_s", "a second"},
                          {"floor_us", "floor (us)"},
                          {.audience = Audience::people},
                          {"", "legs", Audience::people}}};
  const auto add = [&](std::string_view name, Count amount, Count rate, Count time, std::string legs) {
    const Bar bar{static_cast<double>(time) / static_cast<double>(audit.floor_us)};
    table.rows.push_back({std::string(name), {std::string(name), amount, rate, time, bar, std::move(legs)}});
  };
  add("compute", workload.flops, contract.terms().compute_flops_per_s, audit.compute_us, "");
  for (const declared::Tier tier : every<declared::Tier>) {
    std::vector<std::string> legs;
    for (const declared::Leg& leg : workload.legs) {
      if (leg.tier == tier) legs.push_back(fmt::format("{} ({})", leg.name, display(as_traffic(leg.bytes))));
    }
    add(name_of(tier), audit.workload.bytes(tier).value, contract.terms().bytes_per_s[tier],
        audit.tier_us[tier], list_of(legs, "and"));
  }
  return table;
}

Table contract_fields(const Contract& contract, Overlap overlap) {
  Table table = field_table("", "Contract");
  add_field(table, "scope", "scope", contract.terms().scope);
  add_field(table, "example", "example", or_unknown(contract.terms().example),
            contract.terms().example ? Audience::all : Audience::programs);
  add_field(table, "contract_id", "id", contract.id());
  add_field(table, "capacity_bytes", "capacity in bytes", contract.terms().capacity.value);
  add_field(table, "headroom_percent", "percent of it held back", contract.terms().headroom_percent);
  add_field(table, "inputs.overlap", "overlap", name_value(overlap));
  add_field(table, "claim", "claim", std::string(declared::claim));
  return table;
}

}  // namespace

Report audit_report(const Contract& contract, std::span<const Audit> audits, Overlap overlap) {
  const Table results = result_table(audits);
  Report report{.command = "audit",
                .sections = {verdict_of(audits), top_level_fields(results, &deciding(audits) - audits.data()),
                             results}};
  Caveats caveats{
      .assumptions = {"Every figure is declared, none measured. Floors are rounded up and ceilings down.",
                      overlap == Overlap::full
                          ? "Compute and all tiers overlap fully, so the slowest decides."
                          : "Compute and all tiers take turns: a scenario, not a bound."},
      .left_out = {"Latency, contention, and any traffic that no leg declares."}};
  for (std::size_t i = 0; i < audits.size(); ++i) {
    report.sections.emplace_back(floor_table(contract, audits[i], i));
    const auto& workload = audits[i].workload.terms();
    if (workload.contract_id) continue;
    caveats.warnings.push_back(
        fmt::format("{} is not pinned to its contract; add this line at its top: contract_id = \"{}\"",
                    workload.phase, contract.id()));
  }
  report.sections.emplace_back(contract_fields(contract, overlap));
  add_caveats(report, caveats);
  return report;
}

}  // namespace tierline
