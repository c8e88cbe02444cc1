#include "tierline/report/probe_report.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/report/survey_evidence.hpp"

namespace tierline {
namespace {

Plot::Point point_of(Sweep sweep, const Reading& reading) {
  if (sweep == Sweep::latency) return {reading.size, time_each(reading)};
  if (sweep == Sweep::transfer) return {reading.size, reading.time.median};
  return {sweep == Sweep::stride ? reading.stride : reading.size, moved_rate(reading)};
}

Plot plot_of(std::span<const Curve> curves, Sweep sweep, std::string title) {
  Plot plot{std::move(title)};
  for (const Curve& curve : curves) {
    if (curve.sweep != sweep) continue;
    Plot::Series& series = plot.series.emplace_back(Plot::Series{curve.name});
    for (const Reading& reading : curve.points) series.points.push_back(point_of(sweep, reading));
  }
  return plot;
}

Chart chart_of(const Plot& plot) {
  CurveChart curves;
  for (const Plot::Series& series : plot.series) {
    CurveChart::Series& curve = curves.series.emplace_back(CurveChart::Series{series.name});
    for (const auto& [x, y] : series.points) {
      curves.x = {"", x, true};
      curves.y = {"", y, true};
      curve.points.push_back({number_of(x).value_or(0), number_of(y).value_or(0), "",
                              fmt::format("{}, {}: {}", series.name, display(x), display(y))});
    }
  }
  std::string name = lower_case(plot.title.substr(0, plot.title.find(" against")));
  std::ranges::replace(name, ' ', '-');
  return {name, plot.title, curves, "Measured."};
}

std::string describe_rates(const Survey& device, const Machine* datasheet) {
  const auto memory = read_rate(device, Resource::memory);
  const auto usual = {Precision::bf16, Precision::fp16, Precision::fp32};
  const Precision precision = std::ranges::max(
      usual, {}, [&](Precision other) { return peak_rate(device, other).value_or(FlopRate{}).value; });
  const auto arithmetic = peak_rate(device, precision);
  if (!memory || !arithmetic) return "The probe failed before it had measured memory and arithmetic.";
  const auto beside = [&]<class Rate>(Rate measured, std::optional<Rate> peak) {
    return display(measured) +
           (peak ? fmt::format(" ({} of the datasheet)", display(Share{measured / *peak})) : "");
  };
  const Machine sheet = datasheet != nullptr ? *datasheet : Machine{};
  return fmt::format(
      "Measured: {} reads at {}, and {} arithmetic reaches {}.",
      datasheet != nullptr ? resource_name(sheet, Resource::memory) : device.levels.back().name,
      beside(*memory, bandwidth(sheet, Resource::memory)), name_of(precision),
      beside(*arithmetic, peak(sheet, precision)));
}

std::string describe_cluster(const Cluster& cluster) {
  constexpr std::size_t most_named = 4;
  std::set<std::string> hosts;
  std::vector<std::string> slow;
  const std::vector<std::string> slowness = describe_slowness(cluster.ranks);
  for (std::size_t i = 0; i < cluster.ranks.size(); ++i) {
    hosts.insert(cluster.ranks[i].host);
    if (!slowness[i].empty()) slow.push_back(fmt::format("rank {} on {}", i, cluster.ranks[i].host));
  }
  const std::string job = fmt::format("{} on {}", count_of(std::ssize(cluster.ranks), "rank"),
                                      count_of(std::ssize(hosts), "host"));
  if (slow.empty()) return fmt::format("Of {}, none stands out as slow.", job);
  return fmt::format("Of {}, {} {} slow.", job,
                     slow.size() > most_named ? std::to_string(slow.size()) : list_of(slow, "and"),
                     slow.size() == 1 ? "is" : "are");
}

Prose probe_verdict(const Probe& probe, const Machine* datasheet, const std::optional<SavedDevice>& saved) {
  const Survey& device = device_of(probe);
  Prose verdict = verdict_lines({describe_rates(device, datasheet)});
  auto& sentences = verdict.sentences;
  if (!device.noise.empty())
    sentences.emplace_back("The machine was too noisy to trust these figures: probe again when it is quiet.");
  if (probe.cluster) sentences.push_back(describe_cluster(*probe.cluster));
  if (!probe.gpu_absence.empty())
    sentences.push_back(fmt::format("No GPU was probed: {}.", probe.gpu_absence));
  if (!saved) {
    sentences.emplace_back("No device file was written.");
  } else if (saved->is_local) {
    sentences.push_back(
        fmt::format("Any command now takes --device local, which is kept in {}", saved->path));
  } else {
    sentences.push_back(fmt::format("Any command now takes --device {}", shell_word(saved->path)));
  }
  return verdict;
}

Table probe_fields(const Probe& probe, const Machine* datasheet, const std::optional<SavedDevice>& saved) {
  Table table = program_fields("");
  add_field(table, "inputs.depth", "", name_value(probe.depth));
  add_field(table, "inputs.on", "", probe.gpu ? "gpu" : "cpu");
  add_field(table, "hostname", "", probe.host);
  add_field(table, "date", "", probe.date);
  add_field(table, "datasheet", "", datasheet != nullptr ? Value(datasheet->id) : Value(Unknown{}));
  add_field(table, "device_file", "", saved ? Value(saved->path) : Value(Unknown{}));
  if (!probe.gpu_absence.empty()) add_field(table, "gpu_absence", "", probe.gpu_absence);
  if (probe.cluster) add_field(table, "cluster.library", "", probe.cluster->library);
  return table;
}

Table rank_table(const Cluster& cluster) {
  Table table{.path = "cluster.ranks",
              .title = "Every rank's own probe",
              .columns = {{"rank", "rank"},
                          {"hostname", "host"},
                          {"processor", "", Audience::programs},
                          {"units", "threads or SMs"},
                          {"read_bytes_per_s", "memory"},
                          {"flops_per_s", "arithmetic"},
                          {"precision", ""},
                          {"link_bytes_per_s", "to rank 0"},
                          {"noisy", "noisy"},
                          {"slow", "slow"}}};
  const std::vector<std::string> slowness = describe_slowness(cluster.ranks);
  for (Count i = 0; i < std::ssize(cluster.ranks); ++i) {
    const RankSummary& rank = cluster.ranks[i];
    table.rows.push_back(
        {"",
         {i, rank.host, rank.processor, rank.units, or_unknown(rank.memory), or_unknown(rank.arithmetic),
          name_value(rank.precision), or_unknown(rank.from_first), rank.is_noisy, slowness[i]}});
  }
  return table;
}

void add_cluster(Report& report, const Cluster& cluster) {
  Table links = link_table("cluster.links", "Between ranks, measured", cluster.curves);
  links.note += " A collective's size is its whole buffer, and its rate the bus bandwidth, as in nccl-tests.";
  report.sections.insert(
      report.sections.end(),
      {rank_table(cluster), links,
       plot_of(cluster.curves, Sweep::transfer, "Time between ranks against size"),
       check_table("cluster.checks", "Steps between ranks that did not pass", cluster.checks),
       reading_table("cluster.readings", cluster.curves)});
}

}  // namespace

Report probe_report(const Probe& probe, const std::optional<SavedDevice>& saved) {
  const Survey& device = device_of(probe);
  const SurveyView view{device, datasheet_for(device)};
  const Prose title =
      title_line(fmt::format("{}: a {} probe of {}", device_name(device), name_of(probe.depth), probe.host));
  Report report{.command = "probe",
                .sections = {title, probe_verdict(probe, view.datasheet, saved),
                             probe_fields(probe, view.datasheet, saved)},
                .warnings = doubts_about(probe)};
  if (probe.cluster) add_cluster(report, *probe.cluster);
  add_findings(report, view);
  report.sections.insert(report.sections.end(),
                         {plot_of(device.curves, Sweep::bandwidth, "Bandwidth against working set"),
                          plot_of(device.curves, Sweep::latency, "Latency against working set"),
                          plot_of(device.curves, Sweep::stride, "Payload from main memory against stride"),
                          plot_of(device.curves, Sweep::transfer, "Time of a transfer against size")});
  add_evidence(report, view);
  if (probe.gpu) {
    const SurveyView host{.survey = probe.cpu, .prefix = "host.", .lead = "the host's "};
    add_findings(report, host);
    add_evidence(report, host);
  }
  for (const auto& section : report.sections) {
    if (const auto* plot = std::get_if<Plot>(&section)) report.charts.push_back(chart_of(*plot));
  }
  return report;
}

}  // namespace tierline
