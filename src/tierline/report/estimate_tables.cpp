#include "tierline/report/estimate_tables.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/vectors.hpp"
#include "tierline/estimate/calibration_file.hpp"

namespace tierline {
namespace {

constexpr EnumMap<Part, const char*> part_words{
    {"matrix products", "routed experts", "attention over prompts", "attention over the cache",
     "norms, activations and copies", "recurrent layers", "transfers over the link", "transfers over PCIe",
     "transfers over the network", "offload to the host", "the host, around prompts",
     "the host, between tokens", "the host, and waiting for other ranks"}};

std::string words_for(const Gap& gap) {
  switch (gap.doubt) {
    case Doubt::device: return "on " + gap.about;
    case Doubt::architecture: return "on " + gap.about + " or a chip like it";
    case Doubt::engine: return "under this release of " + gap.about;
    case Doubt::format: return "with " + gap.about + " kernels";
    case Doubt::work: return "with " + std::string(part_words[parse_name<Part>(gap.about, "work")]);
    case Doubt::host: return "over this host's PCIe (hosts differ tenfold)";
    case Doubt::technique: return "with " + gap.about;
    case Doubt::speculation: break;
  }
  return "with speculation";
}

Table cause_table(const std::string& path, const std::string& title, const Estimate& estimate,
                  Audience audience) {
  Table table{.path = path_under(path, "estimate_by_cause"),
              .title = title + ": from the floor to the estimate",
              .nesting = Nesting::by_column,
              .columns = {{"", "", Audience::people},
                          {"", "time"},
                          {"", "share", Audience::people},
                          {"", "", Audience::people},
                          {"", "", Audience::people}},
              .audience = audience};
  const auto add = [&](const char* key, const char* name, Seconds time, const char* meaning) {
    table.rows.push_back(
        {key, {name, time, Share{time / estimate.time}, Bar{time / estimate.time}, meaning}});
  };
  add("floor_s", "floor", estimate.floor, "compulsory work at peak rates");
  add("lost_efficiency_s", "lost efficiency", estimate.lost,
      "lower rates, further passes, work that takes turns");
  add("overheads_s", "overheads", estimate.overheads, "launches, latencies and the host");
  return table;
}

Table work_table(const std::string& path, const std::string& title, const Estimate& estimate,
                 Audience audience) {
  Table table{
      .path = path_under(path, "estimate_by_work"),
      .title = title + ": the estimate by kind of work",
      .columns = {{"name", "work"}, {"time_s", "time"}, {"share", "share"}, {"", "", Audience::people}},
      .audience = audience};
  auto parts = every<Part>;
  std::ranges::stable_sort(parts, std::greater(), [&](Part part) { return estimate.by_part[part].value; });
  for (const Part part : parts) {
    const Seconds time = estimate.by_part[part];
    if (time.value == 0) break;
    table.rows.push_back({"",
                          {Label{std::string(name_of(part)), part_words[part]}, time,
                           Share{time / estimate.time}, Bar{time / estimate.time}}});
  }
  if (table.rows.size() == 1) table.audience = Audience::programs;
  return table;
}

std::string what_it_is_for(const Calibration& calibration) {
  std::vector<std::string> all;
  for (const Scope& scope : own_scopes(calibration)) {
    const std::string words = fmt::format("{} on {}{}", scope.whole_model ? "whole models" : "work",
                                          scope.device.empty() ? "any device" : scope.device,
                                          scope.engine.empty() ? "" : " under " + releases_in(scope));
    add_once(all, words);
  }
  return all.empty() ? "It holds no constants." : fmt::format("It is for {}.", list_of(all, "and"));
}

}  // namespace

std::string describe(const Estimate& estimate, std::string_view per) {
  return fmt::format("{}{} ({} to {})", display(estimate.time), per, display(estimate.low),
                     display(estimate.high));
}

std::optional<std::string> describe_doubts(const Estimate& estimate) {
  if (estimate.gaps.empty()) return std::nullopt;
  std::vector<std::string> words(estimate.gaps.size());
  std::ranges::transform(estimate.gaps, words.begin(), words_for);
  return fmt::format("The range is widened: no such run was measured {}.", list_of(words, "or"));
}

Table estimate_fields(const std::string& path, const Estimate& estimate) {
  Table table = program_fields(path);
  add_field(table, "estimate_s", "", estimate.time);
  add_field(table, "low_s", "", estimate.low);
  add_field(table, "high_s", "", estimate.high);
  return table;
}

Table estimate_table(const Workload& workload, const Estimates& estimates) {
  Table table{.title = "Estimates, with 80% ranges",
              .nesting = Nesting::by_row,
              .columns = {{"", "phase", Audience::people},
                          {"estimate_s", "estimate"},
                          {"low_s", "from"},
                          {"high_s", "to"},
                          {"estimate_tokens_per_s_per_user", "tokens/s a user"},
                          {"estimate_tokens_per_s", "in all"},
                          {"", "over the floor", Audience::people}}};
  for (const PhaseKind kind : every<PhaseKind>) {
    if (!has_phase(workload, kind)) continue;
    const Estimate& estimate = estimates[kind];
    const std::string name(name_of(kind));
    table.rows.push_back(
        {name,
         {name, estimate.time, estimate.low, estimate.high, rate_per_user(workload, kind, estimate.time),
          rate_in_all(workload, kind, estimate.time), Factor{estimate.time / estimate.floor}}});
  }
  return table;
}

void add_estimate_parts(Report& report, const std::string& path, const std::string& title,
                        const Estimate& estimate, Audience audience) {
  report.sections.emplace_back(cause_table(path, title, estimate, audience));
  report.sections.emplace_back(work_table(path, title, estimate, audience));
  Table doubts{
      .path = path_under(path, "doubts"), .columns = {{"kind"}, {"about"}}, .audience = Audience::programs};
  for (const Gap& gap : estimate.gaps) doubts.rows.push_back({"", {name_value(gap.doubt), gap.about}});
  report.sections.emplace_back(doubts);
}

void note_calibration(Table& inputs, Caveats& caveats, const Calibration& calibration,
                      const Platform& platform, const Estimate& estimate) {
  const bool is_own = applies_to(calibration, platform);
  add_field(inputs, "calibration", "", is_own ? calibration.name : "built-in");
  add_field(inputs, "timed_engine", "", platform.engine ? name_value(platform.engine->kind) : Unknown{});
  caveats.assumptions.push_back(fmt::format(
      "An estimate is from the built-in constants{}. Its range comes from {} that the fit had not seen.",
      is_own ? " and " + calibration.name : "", count_of(estimate.rows, "measurement")));
  if (!calibration.name.empty() && !is_own) {
    caveats.warnings.push_back(
        fmt::format("{} changes nothing here. {}", calibration.name, what_it_is_for(calibration)));
  } else if (!calibration.base.empty() && calibration.base != built_in_calibration_id()) {
    caveats.warnings.push_back(
        fmt::format("{} was fitted on other built-in constants than this release has; run `tierline "
                    "calibrate` on its runs again.",
                    calibration.name));
  }
}

void note_calibration(Table& inputs, Caveats& caveats, const Deployment& deployment,
                      const Estimate& estimate) {
  const EngineRelease engine = timed_engine(deployment);
  note_calibration(inputs, caveats, calibration_of(deployment), platform_of(deployment), estimate);
  if (!deployment.engine) {
    caveats.assumptions.push_back(fmt::format(
        "No engine was named, so estimates take the kernels and the overheads of {}; see --engine.",
        name_of(engine.kind)));
  }
}

}  // namespace tierline
