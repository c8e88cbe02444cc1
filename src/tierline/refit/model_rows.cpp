#include <cmath>
#include <map>

#include <fmt/core.h>

#include "tierline/cli/measured_runs.hpp"
#include "tierline/refit/measurement.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline::refit {
namespace {

std::string heading_of(const MeasuredRun& run) {
  const EngineKind engine = timed_engine(run.deployment).kind;
  if (engine == EngineKind::transformers) return "Eager transformers";
  if (engine != EngineKind::llama_cpp) return "GPU engines";
  return fmt::format("llama.cpp {}{}", name_of(run.phase), is_cpu(run.deployment.machine) ? " on a CPU" : "");
}

}  // namespace

void weigh_by_source(std::vector<Measurement>& all) {
  constexpr double weight_among_hundred = 0.6;
  std::map<std::string, double> rows;
  for (const Measurement& each : all) ++rows[each.family + each.source];
  for (Measurement& each : all)
    each.weight *= weight_among_hundred * std::pow(100 / rows[each.family + each.source], 0.6);
}

std::vector<Measurement> read_model_rows(const std::filesystem::path& table,
                                         const std::filesystem::path& models) {
  CsvTable rows = parse_csv(read_document(table));
  // With quantized weights, the time of transformers belongs to whichever package supplied the kernels.
  std::erase_if(rows.rows, [&](const CsvRow& row) {
    return cell_of(rows, row, "engine") == "transformers" && cell_of(rows, row, "weights") != "bf16";
  });
  CsvTable served = rows;
  const auto is_static = [&](const CsvRow& row) {
    const std::string& mode = cell_of(rows, row, "mode");
    return mode.empty() || mode == "static";
  };
  std::erase_if(served.rows, is_static);
  std::erase_if(rows.rows, std::not_fn(is_static));
  const std::vector<MeasuredRun> runs = cli::read_runs(rows, {}, models).runs;
  std::vector<Measurement> all;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const MeasuredRun& run = runs[i];
    const Deployment& deployment = run.deployment;
    const Workload& workload = deployment.workload;
    const auto cell = [&](std::string_view column) { return cell_of(rows, rows.rows[i], column); };
    const std::string source = is_cpu(deployment.machine) ? deployment.machine.name : cell("source");
    all.push_back({observation_of(run, source),
                   is_cpu(deployment.machine) ? "cpu" : std::string(group_of(timed_engine(deployment).kind)),
                   heading_of(run), source, shape_of(deployment.model), cell("weights"),
                   fmt::format("{} {}@{} {} {} {} kv={} tp={} pp={} batch={} input={} output={} {}", source,
                               cell("engine"), cell("engine_version"), deployment.machine.id, cell("model"),
                               cell("weights"), cell("kv_dtype"), deployment.parallel.tensor,
                               deployment.parallel.pipeline, workload.batch, workload.input, workload.output,
                               name_of(run.phase))});
    forget_own_device(all.back().job);
  }
  std::ranges::move(read_served_rows(served, models), std::back_inserter(all));
  weigh_by_source(all);
  return all;
}

}  // namespace tierline::refit
