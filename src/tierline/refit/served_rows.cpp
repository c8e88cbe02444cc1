#include <fmt/core.h>

#include "tierline/cli/deployment_flags.hpp"
#include "tierline/cli/load_flags.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/refit/measurement.hpp"
#include "tierline/serve/serving.hpp"
#include "tierline/study/calibrate.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline::refit {
namespace {

/// Without a batch, all the requests were queued at once. A benchmark sends ten for each client.
ServingQuestion question_of(const CsvTable& table, const CsvRow& row, const std::filesystem::path& models,
                            cli::Loaders& loaders) {
  const auto cell = [&](std::string_view column) { return cell_of(table, row, column); };
  cli::Arguments arguments;
  for (const auto& [flag, column] :
       std::to_array<std::pair<const char*, const char*>>({{"--device", "device"},
                                                           {"--weights", "weights"},
                                                           {"--kv", "kv_dtype"},
                                                           {"--tp", "tp"},
                                                           {"--pp", "pp"},
                                                           {"--ep", "ep"},
                                                           {"--input", "input_tokens"},
                                                           {"--output", "output_tokens"},
                                                           {"--length-spread", "length_spread"},
                                                           {"--requests", "requests"},
                                                           {"--concurrency", "requests"},
                                                           {"--concurrency", "batch"}})) {
    if (!cell(column).empty()) arguments.set(flag, {cell(column)});
  }
  arguments.set("MODEL", {(models / cell("config")).string()});
  arguments.set("--engine",
                {cell("engine") + (cell("engine_version").empty() ? "" : "@" + cell("engine_version"))});
  ServingQuestion question{.deployment = cli::read_deployment(arguments, loaders).deployment};
  Load& load = question.load = cli::read_load(arguments, question.deployment.workload, false);
  load.requests = load.requests.value_or(10 * load.concurrency.value_or(1));
  return question;
}

Job simulated_job(ServingQuestion question, Measure measure, const Calibration& calibration) {
  question.deployment.calibration = std::make_shared<Calibration>(calibration);
  const Requests requests = requests_of(question.load);
  const Service service = start_service(question, requests);
  if (const auto obstacle = obstacle_to(service))
    throw InputError("the model cannot load: " + *obstacle, "check the row");
  const Simulation simulation = simulate(service, requests, {.concurrency = question.load.concurrency});
  auto job = job_for(measure, service, simulation, summarize(simulation, requests));
  if (!job) throw InputError("no request has this metric", "check the row");
  forget_own_device(*job);
  return *std::move(job);
}

Measurement served_measurement(const CsvTable& table, const CsvRow& row, const ServingQuestion& question) {
  const auto cell = [&](std::string_view column) { return cell_of(table, row, column); };
  const auto measure = static_cast<Measure>(
      require_name(cell("metric"), make_names("ttft_s", "tpot_s", "output_tok_s"), "metric"));
  const Load& load = question.load;
  const double value = parse_positive(cell("value"));
  const auto tokens = static_cast<double>(request_count(load) * load.mean.output);
  // Runs that differ only in their clients share their errors. A first token depends on the client and on the
  // front end as well, which no row describes.
  constexpr EnumMap<Measure, double> weights{{0.3, 0.6, 0.6}};
  constexpr EnumMap<Measure, const char*> headings{
      {"Serving, first token", "Serving, time per token", "Serving, throughput"}};
  const Deployment& deployment = question.deployment;
  return {
      {.measured = {measure == Measure::duration ? tokens / value : value},
       .weight = weights[measure],
       .source = cell("source"),
       .relist =
           [question, measure, place = row.place](const Calibration& calibration) {
             return within(place, [&] { return simulated_job(question, measure, calibration); });
           }},
      std::string(group_of(timed_engine(deployment).kind)),
      headings[measure],
      cell("source"),
      shape_of(deployment.model),
      cell("weights"),
      fmt::format("{} {}@{} {} {} {} kv={} tp={} ep={} clients={} input={} output={}", cell("source"),
                  cell("engine"), cell("engine_version"), deployment.machine.id, cell("model"),
                  cell("weights"), cell("kv_dtype"), deployment.parallel.tensor, deployment.parallel.expert,
                  load.concurrency.value_or(1), load.mean.input, load.mean.output)};
}

}  // namespace

std::vector<Measurement> read_served_rows(const CsvTable& table, const std::filesystem::path& models) {
  cli::Loaders loaders;
  std::vector<Measurement> all;
  all.reserve(table.rows.size());
  for (const CsvRow& row : table.rows) {
    all.push_back(within(
        row.place, [&] { return served_measurement(table, row, question_of(table, row, models, loaders)); }));
  }
  return all;
}

}  // namespace tierline::refit
