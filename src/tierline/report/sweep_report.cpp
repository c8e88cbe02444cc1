#include "tierline/report/sweep_report.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "tierline/core/vectors.hpp"
#include "tierline/report/deployment_tables.hpp"
#include "tierline/report/estimate_tables.hpp"
#include "tierline/report/phase_tables.hpp"
#include "tierline/report/serving_tables.hpp"
#include "tierline/report/study_charts.hpp"
#include "tierline/report/sweep_tables.hpp"
#include "tierline/study/estimation.hpp"

namespace tierline {
namespace {

bool is_swept(const Grid& grid, std::string_view name) {
  return std::ranges::count(grid.flags, name, &SweptFlag::name) > 0;
}

/// What all the points have in common.
Prose sweep_title(const SweepResult& result) {
  const Grid& grid = result.grid;
  const Deployment first = whole_deployment(grid, 0);
  std::string text = is_swept(grid, "MODEL") ? "Several models" : first.model.name;
  const auto add = [&](std::string_view flag, const std::string& words) {
    text += is_swept(grid, flag) ? "" : words;
  };
  add("--device", " on " + first.machine.name);
  add("--batch", ", batch " + display(first.workload.batch));
  add("--input", fmt::format(", {} in", display(first.workload.input)));
  add("--output", fmt::format(", {} out", display(first.workload.output)));
  if (result.engine_was_named && first.engine) add("--engine", ", " + first.engine->title);
  if (!result.fixed_flags.empty()) text += ", " + result.fixed_flags;
  return title_line(text + ": " + count_of(std::ssize(result.points), "point"));
}

std::string named(const Grid& grid, std::size_t point) {
  return grid.flags.empty() ? "these flags" : flags_at(grid, point);
}

Workload workload_of_best(const SweepResult& result, std::size_t number) {
  return whole_deployment(result.grid, number * batch_count(result.grid)).workload;
}

std::string describe_best(const SweepResult& result, std::size_t number) {
  const BestPoint& best = result.best[number];
  const Workload workload = workload_of_best(result, number);
  const std::string lengths =
      result.best.size() > 1
          ? fmt::format("with {} in and {} out ", display(workload.input), display(workload.output))
          : "";
  const std::string aim =
      fmt::format("{} of requests {}", display(Share{result.slo.share}), describe(result.slo));
  if (!best.found) {
    return fmt::format(
        "No point {}{}gives {}, after {}. Try more devices, fewer clients or narrower formats.", lengths,
        best.is_exhaustive ? "" : "that was tried ", aim, count_of(best.simulations, "simulation"));
  }
  const SimulatedPoint& trial = *best.found;
  return fmt::format("The {} that gives {} is {}: in simulation, {} tokens/s a device{}.",
                     trial.cost ? "cheapest" : "best", aim, named(result.grid, trial.point),
                     display(trial.per_device),
                     trial.cost ? fmt::format(", at {} a million", display(*trial.cost)) : "");
}

/// The feasible point with the most of `merit`.
template <class Merit>
std::optional<std::size_t> best_by(const SweepResult& result, const Merit& merit) {
  std::optional<std::size_t> best;
  for (std::size_t point = 0; point < result.points.size(); ++point) {
    if (is_feasible(result.points[point]) && (!best || merit(point) > merit(*best))) best = point;
  }
  return best;
}

Prose sweep_verdict(const SweepResult& result, std::optional<std::size_t> fullest) {
  const auto& points = result.points;
  const Grid& grid = result.grid;
  Prose verdict = verdict_lines();
  if (!fullest) {
    verdict.sentences = {fmt::format("No point can run. The first: {}.", points.front().reason)};
    return verdict;
  }
  for (std::size_t i = 0; i < result.best.size(); ++i) verdict.sentences.push_back(describe_best(result, i));
  const auto range = [&](std::size_t each, TokenRate SweepPoint::* rate) {
    const SweepPoint& point = points[each];
    const auto [low, high] = range_of(point.*rate, {point.request, point.request_low, point.request_high});
    return fmt::format("an estimated {} tokens/s ({} to {}), with {}", display(point.*rate), display(low),
                       display(high), named(grid, each));
  };
  const auto cost = [&](std::size_t point) {
    return cost_of(points[point].per_device, grid.price_at(point).value_or(Amount{}));
  };
  if (grid.price_at(0)) {
    const std::size_t cheapest =
        best_by(result, [&](std::size_t point) { return -cost(point).value; }).value_or(0);
    verdict.sentences.push_back(fmt::format(
        "The least cost{} is an estimated {} a million output tokens, with {}.",
        result.best.empty() ? "" : " without the SLO", display(cost(cheapest)), named(grid, cheapest)));
  }
  const std::size_t fastest =
      best_by(result, [&](std::size_t point) { return points[point].per_user; }).value_or(0);
  verdict.sentences.push_back(
      fmt::format("The most for a device is {}.", range(*fullest, &SweepPoint::per_device)));
  if (fastest != *fullest || points[fastest].per_user != points[fastest].per_device)
    verdict.sentences.push_back(
        fmt::format("The most for a user is {}.", range(fastest, &SweepPoint::per_user)));
  return verdict;
}

std::vector<Column> simulated_columns(const Grid& grid, Audience of_flags) {
  return {
      {"point", "", Audience::programs},
      {"flags", "", of_flags},
      {"attainment", "within"},
      {"ttft_p90_s", "first token, p90"},
      {"tpot_p90_s", "each, p90"},
      {"tokens_per_s_per_device", "tokens/s a device"},
      {"tokens_per_s_per_device_low", "from"},
      {"tokens_per_s_per_device_high", "to"},
      {"cost_per_million_tokens", "cost a million", grid.price_at(0) ? Audience::all : Audience::programs}};
}

void add_simulated_cells(Row& row, const Grid& grid, const SimulatedPoint& trial) {
  const auto p90 = [](const std::optional<Latencies>& latencies) {
    return latencies ? Value(latencies->p90) : Unknown{};
  };
  const auto [low, high] = range_of(trial.per_device, trial.duration.value_or(Estimate{}));
  row.cells.insert(row.cells.end(),
                   {static_cast<Count>(trial.point), flags_at(grid, trial.point),
                    Share{trial.summary.attainment}, p90(trial.summary.first_token),
                    p90(trial.summary.per_token), trial.per_device, low, high, or_unknown(trial.cost)});
}

Table best_table(const SweepResult& result) {
  const Audience hidden = Audience::programs;
  Table table{.path = "best", .title = "The best within the SLO, as simulated"};
  for (const char* key : {"input", "output", "prefix", "found", "simulations", "exhaustive"})
    table.columns.push_back({key, "", hidden});
  for (Column& column : simulated_columns(result.grid, result.best.size() > 1 ? Audience::all : hidden))
    table.columns.push_back(std::move(column));
  table.columns.insert(table.columns.end(), {{"simulate", "", hidden}, {"command_line", "", hidden}});
  for (std::size_t i = 0; i < result.best.size(); ++i) {
    const auto& [found, simulations, is_exhaustive, by_device] = result.best[i];
    const Workload workload = workload_of_best(result, i);
    Row& row = table.rows.emplace_back(
        Row{"",
            {workload.input, workload.output, workload.prefix, found.has_value(), simulations, is_exhaustive},
            found && by_device.empty() ? Audience::all : hidden});
    if (found) {
      add_simulated_cells(row, result.grid, *found);
      row.cells.insert(row.cells.end(),
                       {result.lines[i].simulate, text_or_unknown(result.lines[i].launch.line)});
    }
    row.cells.resize(table.columns.size(), Unknown{});
  }
  return table;
}

Table best_by_device_table(const SweepResult& result) {
  Table table{.path = "best_by_device",
              .title = "The best of each device within the SLO, as simulated",
              .columns = simulated_columns(result.grid, Audience::all)};
  const auto devices = std::ranges::find(result.grid.flags, "--device", &SweptFlag::name);
  std::vector<std::string> failures;
  for (const BestPoint& best : result.best) {
    for (std::size_t i = 0; i < best.by_device.size(); ++i) {
      if (const auto& found = best.by_device[i]) {
        add_simulated_cells(table.rows.emplace_back(), result.grid, *found);
      } else {
        add_once(failures, devices->text(i));
      }
    }
  }
  if (!failures.empty())
    table.note = fmt::format("No point that was tried meets it on {}{}.", fmt::join(failures, ", "),
                             result.best.size() > 1 ? ", for some lengths" : "");
  return table;
}

void add_best_lines(Report& report, const SweepResult& result) {
  for (std::size_t i = 0; i < result.best.size(); ++i) {
    const auto& found = result.best[i].found;
    if (!found) continue;
    const auto& [simulate, launch] = result.lines[i];
    const std::string it = result.best.size() > 1 ? flags_at(result.grid, found->point) : "the best";
    report.sections.emplace_back(
        Prose{"", fmt::format("Simulate {} with", it), Prose::Style::command, {simulate}});
    report.sections.emplace_back(Prose{.title = "Before you start it", .sentences = launch.notes});
    if (!launch.line.empty())
      report.sections.emplace_back(Prose{"", "Start it with", Prose::Style::command, {launch.line}});
  }
}

/// Those of one point, less the flags that are swept.
Table sweep_inputs(const SweepResult& result, const Deployment& one, const Plan& plan) {
  Table inputs = deployment_fields("inputs", one, plan);
  std::erase_if(inputs.rows, [&](const Row& row) {
    const bool follows = row.key == "devices" || row.key == "hosts" || row.key == "stage_layers" ||
                         row.key == "device_name" || row.key.starts_with("device_figures");
    return (follows && workload_count(result.grid) < result.points.size()) ||
           std::ranges::any_of(result.grid.flags,
                               [&](const SweptFlag& flag) { return key_of(flag) == row.key; });
  });
  add_field(inputs, "phase", "", name_value(result.focus));
  add_slo_fields(inputs, result.slo);
  return inputs;
}

/// Warnings are those of the points with the longest requests and with the most tokens for a device.
Caveats sweep_caveats(const SweepResult& result, std::size_t fullest) {
  const Grid& grid = result.grid;
  Caveats caveats;
  if (!result.engine_was_named)
    caveats.assumptions.emplace_back(
        "No engine was named, so each point has the usual one: vLLM, or llama.cpp for its formats and on a "
        "CPU or a Mac.");
  caveats.assumptions.emplace_back(
      "A point is a fixed batch, as `tierline explain` estimates it with the same flags and that engine. Its "
      "tokens/s are of output over the whole request, so they and the cost pay for the prompts too. Ranges "
      "hold four runs in five.");
  if (const auto doubted = std::ranges::count_if(result.points, &SweepPoint::has_doubts); doubted > 0) {
    caveats.assumptions.push_back(
        fmt::format("For {}, no such run was measured and the range is widened; `tierline explain` says why.",
                    count_of(doubted, "point")));
  }
  if (grid.price_at(0))
    caveats.assumptions.emplace_back("Costs are in the currency of --price, for devices that never idle.");
  if (std::ranges::any_of(result.best, [](const BestPoint& best) { return !best.is_exhaustive; }))
    caveats.warnings.emplace_back(
        "The search for the best ended before it had tried every deployment that might be; sweep fewer.");
  const auto tokens_at = [&](std::size_t point) {
    Workload workload;
    set_workload(workload, grid, point);
    return workload.input + workload.output;
  };
  for (const std::size_t point : {fullest, best_by(result, tokens_at).value_or(fullest)}) {
    const Deployment deployment = whole_deployment(grid, point);
    add_new(caveats, {standing_caveats(deployment, evaluate(deployment)).warnings});
  }
  return caveats;
}

}  // namespace

Report sweep_report(const std::shared_ptr<const SweepResult>& result) {
  const Grid& grid = result->grid;
  const auto fullest = best_by(*result, [&](std::size_t point) { return result->points[point].per_device; });
  Report report{.command = "sweep",
                .sections = {sweep_title(*result), sweep_verdict(*result, fullest)},
                .listing = point_listing(result)};
  Caveats caveats;
  if (fullest) {
    const Deployment deployment = whole_deployment(grid, *fullest);
    const Evaluation evaluation = evaluate(deployment);
    Table inputs = sweep_inputs(*result, deployment, evaluation.setup.plan);
    Caveats of_constants;
    note_calibration(inputs, of_constants, deployment,
                     estimates_of(deployment, evaluation)[PhaseKind::request]);
    caveats = sweep_caveats(*result, *fullest);
    add_new(caveats, {of_constants.warnings});
    report.sections.emplace_back(inputs);
  }
  if (is_set(result->slo))
    report.sections.insert(report.sections.end(), {best_table(*result), best_by_device_table(*result)});
  for (Table& table : point_tables(*result)) report.sections.emplace_back(std::move(table));
  report.sections.insert(report.sections.end(), {front_plot(*result), change_table(*result, Audience::people),
                                                 change_table(*result, Audience::programs)});
  add_caveats(report, caveats);
  add_best_lines(report, *result);
  add_charts(report, *result);
  return report;
}

}  // namespace tierline
