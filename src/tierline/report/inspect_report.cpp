#include "tierline/report/inspect_report.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/report/inspect_tables.hpp"
#include "tierline/report/profile_charts.hpp"

namespace tierline {
namespace {

constexpr EnumMap<Tool, const char*> tool_titles{
    {"Nsight Compute", "PyTorch trace", "Nsight Systems", "rocprof", "ptxas", "PyTorch memory snapshot",
     "PyTorch out-of-memory message", "Serving benchmark", "llama-bench", "nccl-tests", "nvbandwidth",
     "deviceQuery", "nvidia-smi", "vLLM metrics", "Trace of requests"}};

std::string stake_text(const Stake& stake) {
  if (!stake.time && !stake.memory) return "";
  return fmt::format(" ({}{})", stake.time ? display(*stake.time) : display(stake.memory.value_or(Bytes{})),
                     stake.share ? ", " + display(*stake.share) : "");
}

Prose verdict_on(const Diagnosis& diagnosis) {
  Prose verdict = verdict_lines({diagnosis.headline});
  if (diagnosis.findings.empty()) {
    verdict.sentences.emplace_back("No fault is found in what the file shows.");
  } else if (const Finding& first = diagnosis.findings.front();
             !diagnosis.headline.starts_with(first.summary)) {
    verdict.sentences.push_back(
        fmt::format("Look first at this: {}{}.", first.summary, stake_text(first.stake)));
  }
  return verdict;
}

void add_findings(Report& report, const std::vector<Finding>& findings, std::size_t most) {
  Table table{.path = "findings", .audience = Audience::programs};
  for (const Finding& finding : findings) {
    const RowMaker row(table);
    row("kind", "", name_value(finding.problem));
    row("summary", "", finding.summary);
    row("kernel", "", text_or_unknown(finding.kernel));
    row("time_at_stake_s", "", finding.stake.time);
    row("bytes_at_stake", "", finding.stake.memory);
    row("share_at_stake", "", finding.stake.share);
    row("evidence", "", finding.evidence);
    row("remedy", "", finding.remedy);
    row("gain", "", finding.gain);
    if (table.rows.size() > most) continue;
    report.sections.emplace_back(
        Prose{.title = fmt::format("{}. {}{}", table.rows.size(), finding.summary, stake_text(finding.stake)),
              .sentences = {"Evidence: " + finding.evidence, "Remedy: " + finding.remedy,
                            "Gain: " + finding.gain}});
  }
  if (findings.size() > most) {
    report.sections.emplace_back(Prose{
        .style = Prose::Style::verdict,
        .sentences = {fmt::format("{} more have less at stake; --top shows them.", findings.size() - most)}});
  }
  report.sections.emplace_back(std::move(table));
}

void add_open_questions(Report& report, const std::vector<OpenQuestion>& questions) {
  Table table{.path = "unknown", .audience = Audience::programs};
  for (const auto& [what, command] : questions) {
    const RowMaker row(table);
    row("what", "", what);
    row("command", "", command);
    report.sections.emplace_back(Prose{"", "Unknown: " + what, Prose::Style::command, {command}});
  }
  report.sections.emplace_back(std::move(table));
}

}  // namespace

void InspectTables::sum_up(const char* key, const char* label, Value value) {
  const bool is_shown = *label != '\0' && !std::holds_alternative<Unknown>(value);
  add_field(m_summary, key, label, std::move(value), is_shown ? Audience::all : Audience::programs);
}

void InspectTables::add(Table table) {
  const auto shown = std::span(table.rows).first(std::min(table.rows.size(), m_most_rows));
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const auto is_unknown = [&](const Row& row) { return std::holds_alternative<Unknown>(row.cells[i]); };
    if (table.columns[i].audience == Audience::all && std::ranges::all_of(shown, is_unknown))
      table.columns[i].audience = Audience::programs;
  }
  for (Row& row : std::span(table.rows).subspan(shown.size())) row.audience = Audience::programs;
  if (shown.size() < table.rows.size())
    table.note += fmt::format("{}The first {} of {}; see --top.", table.note.empty() ? "" : " ", shown.size(),
                              display(std::ssize(table.rows)));
  if (table.title.empty()) table.audience = Audience::programs;
  if (table.path.empty()) table.audience = Audience::people;
  m_tables.push_back(std::move(table));
}

void InspectTables::add_to(Report& report) && {
  report.sections.emplace_back(std::move(m_summary));
  for (Table& table : m_tables) report.sections.emplace_back(std::move(table));
}

Report inspect_report(const Inspection& inspection, std::size_t most_rows) {
  const Diagnosis& diagnosis = inspection.diagnosis;
  const auto& machine = inspection.machine;
  std::string title = tool_titles[inspection.tool];
  if (machine || !inspection.device_name.empty())
    title += ", on " + (machine ? machine->name : inspection.device_name);
  Table fields = program_fields("");
  add_field(fields, "format", "", name_value(inspection.tool));
  add_field(fields, "limit", "", name_value(diagnosis.limit));
  add_field(fields, "device_name", "", text_or_unknown(inspection.device_name));
  add_field(fields, "inputs.device", "", text_or_unknown(machine ? machine->id : ""));
  Report report{"inspect", {title_line(title), verdict_on(diagnosis), fields}, inspection.warnings};
  add_findings(report, diagnosis.findings, most_rows);
  InspectTables tables(most_rows);
  std::visit([&](const auto& subject) { tabulate(tables, subject); }, inspection.subject);
  std::move(tables).add_to(report);
  add_open_questions(report, diagnosis.unknown);
  add_charts(report, inspection);
  report.sections.emplace_back(Prose{"assumptions", "Assumed", Prose::Style::list, diagnosis.assumptions});
  return report;
}

}  // namespace tierline
