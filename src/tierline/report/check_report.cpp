#include "tierline/report/check_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/report/row_maker.hpp"

namespace tierline {
namespace {

Value typed_value(const GateCheck& check, std::optional<double> value) {
  return value && check.indicator ? as_value(quantity_of(*check.indicator, *value)) : Unknown{};
}

Prose verdict_of_gate(std::span<const GatedDeployment> deployments) {
  Count checks = 0;
  Count stale = 0;
  for (const GatedDeployment& gated : deployments) {
    checks += std::ssize(gated.checks);
    stale += gated.drifts.empty() ? 0 : 1;
  }
  const Count breaches = breaches_in(deployments);
  Prose prose{
      "summary",
      "",
      Prose::Style::verdict,
      {breaches == 0 ? fmt::format("Passed: {}.", count_of(checks, "check"))
                     : fmt::format("Failed: {} of {}.", display(breaches), count_of(checks, "check"))}};
  if (checks == 0) prose.sentences = {"No threshold applies."};
  if (stale > 0)
    prose.sentences.emplace_back(
        "The baseline is stale: it was made with other software. Once the changes are understood, save it "
        "again.");
  return prose;
}

Table checks_table(const GatedDeployment& gated, const std::string& path) {
  Table table{.path = path + ".checks", .title = gated.name + ": checks"};
  for (const GateCheck& check : gated.checks) {
    const RowMaker row(table);
    row("passes", "", check.passes);
    row("", "result", std::string(check.passes ? "ok" : "FAILED"));
    row("name", "check", check.name);
    row("value", "now", typed_value(check, check.value));
    row("baseline", "baseline", typed_value(check, check.reference));
    row("limit", "limit", typed_value(check, check.limit));
    row("against", "against", name_value(check.against));
    row("is_estimate", "", check.is_estimate);
    row("source", "source", text_or_unknown(check.of));
    row("detail", "", text_or_unknown(check.detail));
  }
  return table;
}

Table changes_table(const GatedDeployment& gated, const std::string& path) {
  constexpr std::size_t most_shown = 12;
  Table table{.path = path + ".kernels", .title = gated.name + ": kernels that changed"};
  const auto time = [](const std::optional<KernelStats>& kernel) {
    return kernel && kernel->counters[Counter::time]
               ? Value(Seconds{kernel->counters[Counter::time].value_or(0)})
               : Unknown{};
  };
  for (const KernelChange& change : gated.changes.kernels) {
    const RowMaker row(table);
    row("name", "kernel", Label{change.name, short_name(change.name)});
    row("before_s", "before", time(change.before));
    row("after_s", "after", time(change.after));
    row("why", "why", fmt::format("{}", fmt::join(change.reasons, "; ")));
    if (table.rows.size() > most_shown) table.rows.back().audience = Audience::programs;
  }
  if (table.rows.size() > most_shown)
    table.note = fmt::format("The {} largest changes of {}; JSON has all.", most_shown, table.rows.size());
  return table;
}

}  // namespace

Report check_report(std::span<const GatedDeployment> deployments, const std::string& title) {
  Table fields = program_fields("");
  add_field(fields, "verdict", "", std::string(breaches_in(deployments) == 0 ? "passed" : "failed"));
  add_field(fields, "breaches", "", breaches_in(deployments));
  Report report{"check", {title_line(title), verdict_of_gate(deployments), fields}};
  Table list{.path = "deployments", .audience = Audience::programs};
  for (const GatedDeployment& gated : deployments) {
    const RowMaker row(list);
    row("name", "", gated.name);
    row("stale", "", !gated.drifts.empty());
    Prose breaches{.title = gated.name + ": breaches"};
    for (const GateCheck& check : gated.checks) {
      if (!check.passes)
        breaches.sentences.push_back(
            fmt::format("{}{}. {}", check.name, check.of.empty() ? "" : " (" + check.of + ")", check.detail));
    }
    report.sections.emplace_back(std::move(breaches));
    for (const std::string& warning : gated.warnings)
      report.warnings.push_back(fmt::format("{}: {}", gated.name, warning));
  }
  report.sections.emplace_back(std::move(list));
  for (const GatedDeployment& gated : deployments) {
    const std::string path = fmt::format("deployments.{}", &gated - deployments.data());
    report.sections.emplace_back(
        Prose{path + ".drifts", gated.name + ": versions that drifted", Prose::Style::list, gated.drifts});
    report.sections.emplace_back(checks_table(gated, path));
    report.sections.emplace_back(changes_table(gated, path));
  }
  return report;
}

}  // namespace tierline
