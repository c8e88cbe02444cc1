#include <algorithm>

#include <fmt/core.h>

#include "tierline/cli/training_flags.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/refit/measurement.hpp"
#include "tierline/study/calibrate.hpp"
#include "tierline/train/layout_rules.hpp"

namespace tierline::refit {
namespace {

bool notes(const std::string& note, std::string_view words) {
  return lower_case(note).find(words) != std::string::npos;
}

/// torchtitan's rows need a known device, and the one kind of fp8 that is priced: a scale for each tensor.
bool is_usable(const CsvTable& table, const CsvRow& row) {
  const auto cell = [&](std::string_view column) { return cell_of(table, row, column); };
  if (cell("scored") == "1") return true;
  const auto is_noted = [&](std::string_view words) { return notes(cell("note"), words); };
  return cell("framework") == "torchtitan" && cell("metric") != "peak_gib" && !cell("micro_batch").empty() &&
         std::ranges::none_of(make_names("rowwise", "mxfp8", "power limited", "variant_unstated"), is_noted);
}

/// It splits the sequence wherever it splits tensors. At the time of its paper's tables it did not compile
/// the loss.
void add_torchtitan_settings(cli::Arguments& arguments, const std::string& note) {
  arguments.set("--sequence-parallel", {});
  if (notes(note, "async")) arguments.set("--tp-overlap", {"on"});
  if (notes(note, "table")) arguments.set("--loss-fusion", {"none"});
  if (note.ends_with("FSDP")) arguments.set("--fusion", {"none"});
  const std::string file = "bench/training/" + arguments.text("--device") + ".toml";
  if (std::filesystem::exists(file)) arguments.set("--device", {file});
}

cli::StatedTraining run_of(const CsvTable& table, const CsvRow& row, const std::filesystem::path& models) {
  const auto cell = [&](std::string_view column) { return cell_of(table, row, column); };
  cli::Arguments arguments;
  for (std::string column : {"device", "precision", "tp", "pp", "dp", "cp", "recompute", "micro_batch",
                             "global_batch", "attention", "virtual_stages"}) {
    const std::string value = cell(column);
    std::ranges::replace(column, '_', '-');
    arguments.set("--" + column, {value});
  }
  arguments.set("MODEL", {(models / cell("config")).string()});
  arguments.set("--zero", {cell("zero_stage")});
  arguments.set("--seq", {cell("seq_len")});
  const std::string framework = cell("framework");
  const std::string otherwise = framework == "megatron-lm" ? "megatron" : "fsdp";
  arguments.set("--engine", {framework == "torchtitan" ? framework : otherwise});
  if (framework == "torchtitan") add_torchtitan_settings(arguments, cell("note"));
  if (cell("sequence_parallel") == "1") arguments.set("--sequence-parallel", {});
  return cli::read_training(arguments);
}

}  // namespace

std::vector<Measurement> read_training_rows(const std::filesystem::path& table,
                                            const std::filesystem::path& models) {
  const CsvTable rows = parse_csv(read_document(table));
  std::vector<Measurement> all;
  for (const CsvRow& row : rows.rows) {
    const auto cell = [&](std::string_view column) { return cell_of(rows, row, column); };
    if (!is_usable(rows, row)) continue;
    const cli::StatedTraining run = run_of(rows, row, models);
    const Training& training = run.training;
    const TrainingLayout layout = plainest_layout(run.wishes);
    require_possible(training, layout);
    const double value = parse_positive(cell("value"));
    const double tokens =
        static_cast<double>(step_tokens(training)) / static_cast<double>(device_count(layout));
    StepPlanner planner(training);
    all.push_back({{.job = job_of(planner.plan(layout)),
                    .measured = {cell("metric") == "step_s" ? value : tokens / value},
                    .source = cell("source")},
                   std::string(name_of(training.engine.kind)),
                   "Training, " + training.engine.title,
                   "",
                   shape_of(training.model),
                   cell("precision"),
                   fmt::format("{} {} {} {} --seq {} --global-batch {} {}", cell("source"),
                               training.machine.id, training.model.name, cell("precision"), training.sequence,
                               training.global_batch, flags_between({}, layout))});
    forget_own_device(all.back().job);
  }
  weigh_by_source(all);
  return all;
}

}  // namespace tierline::refit
