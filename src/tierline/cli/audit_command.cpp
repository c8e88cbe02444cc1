#include <algorithm>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/ledger/declared_file.hpp"
#include "tierline/report/audit_report.hpp"

namespace tierline::cli {
namespace {

/// A budget is a ceiling, so it is rounded down.
Count parse_budget_us(std::string_view text) { return parse_picoseconds(text) / 1'000'000; }

Outcome run_audit(const Arguments& arguments) {
  const Overlap overlap = read_overlap(arguments);
  const auto budget = arguments.parsed("--latency-budget", parse_budget_us);
  const declared::Contract contract = declared::read_contract(read_document(arguments.text("CONTRACT")));
  std::vector<declared::Audit> audits;
  for (const std::string& path : arguments.all("WORKLOAD")) {
    const Document document = read_document(path);
    declared::Workload::Terms terms = declared::read_workload(document).terms();
    if (budget) terms.latency_budget_us = budget;
    within(document.name, [&] {
      if (std::ranges::any_of(
              audits, [&](const auto& earlier) { return earlier.workload.terms().phase == terms.phase; })) {
        throw InputError("phase: the name " + in_quotes(terms.phase) + " is used twice",
                         "give each workload its own phase = \"...\"");
      }
      audits.push_back(declared::audit(contract, declared::Workload(terms), overlap));
    });
  }
  return {audit_report(contract, audits, overlap), !std::ranges::all_of(audits, declared::passes)};
}

}  // namespace

Command audit_command() {
  return {
      .name = "audit",
      .summary = "Check a ledger that you declare; exit 1 if it does not hold",
      .parameters = {{"CONTRACT", "", "What the device delivers (docs/audit.md has the format)",
                      Parameter::Arity::required},
                     {"WORKLOAD", "", "What a token needs: one file for each phase",
                      Parameter::Arity::one_or_more},
                     overlap_flag(),
                     {"--latency-budget", "TIME", "For a token, as 10ms; replaces the workloads' own"}},
      .examples = {"audit examples/contract.toml examples/decode.toml",
                   "audit examples/contract.toml examples/prefill.toml examples/decode.toml --overlap none"},
      .run = run_audit};
}

}  // namespace tierline::cli
