#include "tierline/report/bench_report.hpp"

#include <fmt/core.h>

#include "tierline/core/text.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/machine/achieved.hpp"
#include "tierline/report/ledger_charts.hpp"
#include "tierline/report/phase_tables.hpp"

namespace tierline {
namespace {

using bench::Measured;

/// A steady machine keeps the middle half of its samples closer than this.
constexpr Share unsteady_spread{0.15};
constexpr Share unsteady_jitter{0.1};
constexpr const char* unsteady_times =
    "the times varied too much to trust. Run it again when the machine is quiet.";

const char* roof_of(const BenchSite& site) {
  return has_probed_peaks(site.machine) ? "measured roof" : "datasheet's roof";
}

Table site_fields(const BenchSite& site) {
  Table inputs = program_fields("inputs");
  add_field(inputs, "on", "", site.traits.is_gpu ? "gpu" : "cpu");
  add_field(inputs, "processor", "", site.traits.name);
  add_device_inputs(inputs, site.machine);
  return inputs;
}

Prose bench_title(const std::string& what, const BenchSite& site) {
  return title_line(fmt::format("{}, run on {}", what, site.traits.name));
}

std::string describe_roofs(const BenchSite& site, const Totals& totals) {
  const Machine& machine = site.machine;
  const std::string rates =
      fmt::format("{} at {} and arithmetic at {}", resource_name(machine, Resource::memory),
                  display(memory_bandwidth(machine)), display(or_unknown(peak_for(totals, machine))));
  if (!has_probed_peaks(machine))
    return fmt::format("Floors are at the peak rates of {}: {}.", machine.name, rates);
  return fmt::format("Floors are at the rates that {} achieved, so a kernel can beat one: {}.",
                     site.was_probed_now ? "a quick probe just before" : "the probe of " + machine.name,
                     rates);
}

void add_method(Report& report, const BenchSite& site, std::vector<std::string> sentences) {
  report.sections.emplace_back(Prose{.path = "method", .title = "Method", .sentences = std::move(sentences)});
  report.warnings.insert(report.warnings.end(), site.doubts.begin(), site.doubts.end());
}

Share share_of_roof(const Measured& variant) { return {variant.phase.floor.time / variant.time.median}; }
Seconds time_for_each(const Measured& variant) {
  return variant.time.median / static_cast<double>(variant.items);
}

std::string compare(std::span<const Measured> variants, const std::string& item) {
  const auto [fastest, slowest] = std::ranges::minmax_element(
      variants, {}, [](const Measured& each) { return time_for_each(each).value; });
  return fmt::format("{} is {} as fast as {}{}.", fastest->name,
                     display(Factor{time_for_each(*slowest) / time_for_each(*fastest)}), slowest->name,
                     item.empty() ? "" : " for each " + item);
}

Prose experiment_verdict(const ExperimentResult& result, const BenchSite& site) {
  std::vector<Measured> variants = result.variants;
  std::erase_if(variants, [&](const Measured& each) { return each.name == result.design.yardstick; });
  if (variants.empty()) variants = result.variants;
  const Measured& nearest =
      *std::ranges::max_element(variants, {}, [](const Measured& each) { return share_of_roof(each).value; });
  Prose verdict = verdict_lines({fmt::format("Measured: {} {} {} of the {}, which {} sets.", nearest.name,
                                             variants.size() > 1 ? "comes nearest its floor, at" : "runs at",
                                             display(share_of_roof(nearest)), roof_of(site),
                                             resource_name(site.machine, limit_of(nearest.phase.floor)))});
  for (auto first = variants.begin(), end = first; first != variants.end(); first = end) {
    end =
        std::find_if(first, variants.end(), [&](const Measured& each) { return each.group != first->group; });
    if (end - first > 1) verdict.sentences.push_back(compare({first, end}, result.design.item));
  }
  if (variants.size() < result.variants.size()) {
    const Measured& yardstick = *std::ranges::find(result.variants, result.design.yardstick, &Measured::name);
    verdict.sentences.push_back(fmt::format("{} reaches {} of the rate of a {}.", nearest.name,
                                            display(Share{yardstick.time.median / nearest.time.median}),
                                            yardstick.name));
  }
  return verdict;
}

Table traffic_table(const ExperimentResult& result, const Machine& machine) {
  const Resource tiles = bench::tile_boundary(machine);
  const std::string memory = resource_name(machine, Resource::memory);
  Table table{.title = "Bytes, predicted",
              .columns = {{"", "variant"}, {"", memory + ", compulsory"}, {"", "scheduled"}},
              .audience = Audience::people};
  if (result.design.is_tiled) {
    table.columns.insert(table.columns.end(), {{"", "tiles"}, {"", "moved by tiles"}, {"", "counted"}});
    table.note = "What the tiles move is the ledger's scheduled traffic at " + resource_name(machine, tiles) +
                 ". A tiled kernel counted its own as it ran.";
  }
  for (const Measured& variant : result.variants) {
    const Totals& totals = variant.phase.totals;
    Row& row = table.rows.emplace_back(
        Row{variant.name,
            {variant.name, totals.compulsory[Resource::memory], totals.scheduled[Resource::memory]}});
    if (!result.design.is_tiled) continue;
    const Tile tile = variant.schedule.block;
    row.cells.insert(
        row.cells.end(),
        {variant.counted ? Value(fmt::format("{}x{}", tile.rows, tile.columns)) : Value(Blank{}),
         totals.scheduled[tiles], variant.counted ? Value(as_traffic(*variant.counted)) : Value(Blank{})});
  }
  return table;
}

Table variant_table(const ExperimentResult& result, const Machine& machine) {
  constexpr Audience people = Audience::people;
  constexpr Audience programs = Audience::programs;
  const std::string& item = result.design.item;
  Table table{.path = "variants",
              .title = "Time",
              .columns = {{"name", "variant"},
                          {"floor_s", "floor"},
                          {"limit", "limit"},
                          {"measured_s", "measured"},
                          {"spread", "spread"},
                          {"", "rate", people},
                          {"", "a " + item, people},
                          {"share_of_roof", "of roof"},
                          {"", "", people},
                          {"bytes", "", programs},
                          {"scheduled_bytes", "", programs},
                          {"tile_bytes", "", programs},
                          {"counted_tile_bytes", "", programs},
                          {"flops", "", programs},
                          {"items", "", programs},
                          {"memory_bytes", "", programs},
                          {"samples", "", programs}}};
  if (item.empty()) table.columns[6] = {.audience = programs};
  for (const Measured& variant : result.variants) {
    const Totals& totals = variant.phase.totals;
    const Resource limit = limit_of(variant.phase.floor);
    const Seconds time = variant.time.median;
    const Flops work = useful_work(totals);
    table.rows.push_back(
        {variant.name,
         {variant.name, variant.phase.floor.time, label_of(machine, limit), time, variant.time.spread,
          limit == Resource::compute ? Value(work / time) : Value(totals.compulsory[limit] / time),
          item.empty() ? Value(Blank{}) : Value(time_for_each(variant)), share_of_roof(variant),
          Bar{std::min(share_of_roof(variant).value, 1.0)}, totals.compulsory[Resource::memory],
          totals.scheduled[Resource::memory], totals.scheduled[bench::tile_boundary(machine)],
          or_unknown(variant.counted), totals.matrix, variant.items, variant.memory, variant.time.samples}});
  }
  return table;
}

void warn_of(Report& report, const std::vector<std::string>& names, std::string_view fault) {
  if (!names.empty()) report.warnings.push_back(fmt::format("{}: {}", list_of(names, "and"), fault));
}

bool may_stay_in_caches(const Phase& phase, Bytes memory, const Machine& machine) {
  return limit_of(phase.floor) == Resource::memory && memory < bench::cache_size(machine) * 3;
}

Table stage_table(const bench::TimedPhase& timed, const PhaseView& view) {
  Table table{.path = view.path + ".by_operator",
              .title = view.title + ", by operator",
              .columns = {{"name", "operators"},
                          {"bytes", "bytes"},
                          {"flops", "", Audience::programs},
                          {"floor_s", "floor"},
                          {"limit", "limit"},
                          {"measured_s", "measured"},
                          {"share_of_roof", "of roof"}}};
  for (const auto& [name, totals, floor, measured] : timed.stages) {
    const bool has_floor = floor.time.value > 0;
    table.rows.push_back({name,
                          {name, totals.compulsory[Resource::memory], totals.matrix, floor.time,
                           has_floor ? Value(label_of(view.machine, limit_of(floor))) : Value(Blank{}),
                           measured, has_floor ? Value(Share{floor.time / measured}) : Value(Blank{})}});
  }
  return table;
}

RooflineEntry timed_entry(const std::string& name, const Totals& totals, const Floor& floor,
                          Seconds measured) {
  return {name, useful_work(totals), totals.compulsory[Resource::memory], floor.time, {}, measured};
}

void add_timed_phase(Report& report, const bench::TimedPhase& timed, const PhaseView& view, TokenRate rate) {
  Table fields = summary_fields(view);
  add_field(fields, "measured_s", "", timed.measured);
  add_field(fields, "share_of_roof", "", Share{timed.phase.floor.time / timed.measured});
  add_field(fields, "measured_tokens_per_s", "", rate);
  add_field(fields, "spread", "", timed.samples > 1 ? Value(timed.spread) : Value(Unknown{}));
  add_field(fields, "samples", "", timed.samples);
  add_field(fields, "launches", "", timed.launches);
  add_field(fields, "unfused_bytes", "", timed.unfused);
  report.sections.insert(report.sections.end(),
                         {fields, resource_table(view, Audience::programs), stage_table(timed, view)});
  std::vector<RooflineEntry> entries;
  entries.reserve(timed.stages.size());
  for (const bench::TimedStage& stage : timed.stages)
    entries.push_back(timed_entry(stage.name, stage.totals, stage.floor, stage.measured));
  report.charts.push_back(
      roofline_chart(view.title, view.machine, peak_for(timed.phase.totals, view.machine), entries));
  report.charts.back().name += "-" + view.path;
}

std::string describe_weights(const bench::ModelJob& job, const bench::ModelRun& run) {
  const std::string& format = run.storage.weights.name;
  if (!job.checkpoint) return fmt::format("random {} weights", format);
  return job.deployment.weights ? "its own weights, as " + format : fmt::format("its own {} weights", format);
}

/// The layers' matrices that a format in blocks could not take.
std::vector<std::string> left_unquantized(const bench::ModelRun& run) {
  const Program& program = run.prefill.program;
  std::vector<std::string> names;
  for (const Tensor& tensor : program.tensors) {
    const bool is_matrix =
        tensor.role == Role::weights && tensor.rows.factor > 1 && program.blocks[tensor.block].is_layer;
    if (is_matrix && tensor.format == run.storage.plain && tensor.format.name != run.storage.weights.name)
      add_once(names, tensor.name);
  }
  return names;
}

/// How the run departs from the Program's kernels.
std::string describe_launches(const bench::ModelRun& run) {
  const std::string launches =
      fmt::format("A step took {} launches where the program has {}", display(run.prefill.launches),
                  count_of(kernel_count(run.prefill.program), "kernel"));
  if (run.prefill.unfused == Bytes{}) return launches + ".";
  return fmt::format("{}. So prefill stored and reread {} that the floors leave out.", launches,
                     display(as_traffic(run.prefill.unfused)));
}

}  // namespace

Report experiment_report(const ExperimentResult& result, const BenchSite& site) {
  Table inputs = site_fields(site);
  add_field(inputs, "size", "", result.size);
  Report report{
      .command = "bench " + result.name,
      .sections = {bench_title(capitalized(result.design.work), site), experiment_verdict(result, site),
                   inputs, variant_table(result, site.machine), traffic_table(result, site.machine)}};
  std::vector<std::string> unsteady;
  std::vector<std::string> cached;
  BarChart bars{{"", Seconds{}}, {"floor", "measured beyond it"}};
  for (const Measured& variant : result.variants) {
    const Seconds floor = std::min(variant.phase.floor.time, variant.time.median);
    BarChart::Lane& lane =
        bars.lanes.emplace_back(BarChart::Lane{variant.name, {}, display(variant.time.median)});
    stack(lane, 0, floor.value, "floor: " + display(variant.phase.floor.time));
    stack(lane, 1, (variant.time.median - floor).value, "measured: " + display(variant.time.median));
    if (variant.time.spread > unsteady_spread) unsteady.push_back(variant.name);
    if (may_stay_in_caches(variant.phase, variant.memory, site.machine)) cached.push_back(variant.name);
  }
  report.charts.push_back({"variants", "Each variant beside its floor", bars});
  warn_of(report, unsteady, unsteady_times);
  warn_of(report, cached,
          "the caches can keep the data between runs, while the floor starts cold. Use a larger --size.");
  add_method(
      report, site,
      {"Each time is a median, and each result was checked at sampled places against double precision.",
       describe_roofs(site, result.variants.front().phase.totals)});
  return report;
}

Report model_run_report(const bench::ModelJob& job, const bench::ModelRun& run, const BenchSite& site) {
  const Deployment& deployment = job.deployment;
  const Workload& workload = deployment.workload;
  const Model& model = deployment.model;
  const auto rate_of = [&](const bench::TimedPhase& timed, Count tokens) {
    return TokenRate{static_cast<double>(workload.batch * tokens) / timed.measured.value};
  };
  const auto describe = [&](const char* lead, const bench::TimedPhase& timed, Count tokens, const char* per) {
    return fmt::format(
        "{} takes {}{}, or {} tokens/s{}. That is {} of the {}: {} sets a floor of {}.", lead,
        display(timed.measured), per, display(rate_of(timed, tokens)), workload.batch > 1 ? " in all" : "",
        display(Share{timed.phase.floor.time / timed.measured}), roof_of(site),
        resource_name(site.machine, limit_of(timed.phase.floor)), display(timed.phase.floor.time));
  };
  Prose verdict = verdict_lines();
  if (run.decode) verdict.sentences.push_back(describe("Measured: decode", *run.decode, 1, " a step"));
  verdict.sentences.push_back(
      describe(run.decode ? "Prefill" : "Measured: prefill", run.prefill, workload.input, ""));

  Table inputs = site_fields(site);
  for (const auto& [key, value] :
       std::initializer_list<std::pair<const char*, Value>>{{"model", model.name},
                                                            {"weights", run.storage.weights.name},
                                                            {"kv", std::string(run.storage.kv.name)},
                                                            {"random_weights", !job.checkpoint},
                                                            {"batch", workload.batch},
                                                            {"input", workload.input},
                                                            {"output", workload.output},
                                                            {"fusion", name_value(deployment.fusion)}})
    add_field(inputs, key, "", value);
  Table whole = program_fields("");
  add_field(whole, "memory_bytes", "", run.memory);
  if (!run.decode) add_field(whole, "decode", "", Unknown{});

  const std::string what = fmt::format(
      "{} ({}, {} cache), batch {}, {} in, {} out", model.name, describe_weights(job, run),
      run.storage.kv.name, display(workload.batch), display(workload.input), display(workload.output));
  Report report{.command = "bench model", .sections = {bench_title(what, site), verdict, inputs, whole}};
  const auto add = [&](const char* path, const char* title, const bench::TimedPhase& timed, Count tokens) {
    add_timed_phase(report, timed, {path, title, timed.phase, timed.program, site.machine, Overlap::full},
                    rate_of(timed, tokens));
    if (timed.jitter > unsteady_jitter) warn_of(report, {title}, unsteady_times);
  };
  if (run.decode) add("decode", "Decode step", *run.decode, 1);
  add("prefill", "Prefill", run.prefill, workload.input);

  for (const std::string& warning :
       caveats_for(model, run.storage, run.prefill.program, workload.input + workload.output).warnings)
    report.warnings.push_back(warning);
  if (deployment.weights) {
    warn_of(report, left_unquantized(run),
            fmt::format("these stay {}, since their rows are not whole blocks.", run.storage.plain.name));
  }
  if (run.decode && may_stay_in_caches(run.decode->phase, run.memory, site.machine))
    report.warnings.emplace_back(
        "The caches can keep much of so small a model between steps, while the floor starts cold.");
  std::vector<std::string> method{
      fmt::format("This ran the program that `explain` prices, in {} of memory. A row is one kernel over all "
                  "layers; its bytes are compulsory {} traffic, and its floor overlaps with no other's.",
                  display(run.memory), resource_name(site.machine, Resource::memory)),
      describe_launches(run), "Decode is the mean of its steps, and prefill the median of up to nine runs.",
      describe_roofs(site, run.prefill.phase.totals)};
  if (site.traits.is_gpu)
    method.emplace_back(
        "A step is timed as a graph. Its rows are timed launch by launch, and add up to more.");
  add_method(report, site, std::move(method));
  return report;
}

}  // namespace tierline
