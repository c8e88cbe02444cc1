#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/load_flags.hpp"
#include "tierline/cli/served_names.hpp"
#include "tierline/cli/swept_flags.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/engine/launch_line.hpp"
#include "tierline/report/sweep_report.hpp"
#include "tierline/study/estimation.hpp"
#include "tierline/sweep/findings.hpp"

namespace tierline::cli {
namespace {

constexpr std::size_t most_searched_lengths = 16;
constexpr double usual_spread = 0.1;

/// The flags as typed, from which any point's deployment can be read.
struct SweepLine {
  Arguments arguments;
  Grid grid;  ///< its flags alone
  Loaders loaders;

  StatedDeployment stated_at(std::size_t point) {
    return read_deployment(arguments_at(arguments, grid, point), loaders);
  }
};

/// One for each of `devices`, or none at all.
std::vector<Amount> read_prices(const Arguments& arguments, const std::vector<std::string>& devices) {
  const std::vector<std::string_view> names(devices.begin(), devices.end());
  std::vector<Amount> prices(arguments.has("--price") ? devices.size() : 0);
  Amount for_others;
  for (const std::string& text : arguments.all("--price")) {
    const auto items = split(text, ',');
    for (const std::string_view item : items) {
      const std::size_t start = item.rfind('=') + 1;
      refuse_if(start == 0 && items.size() > 1, in_quotes(item) + " names no device",
                "write DEVICE=PRICE for each, with a point for decimals");
      std::string_view number = trimmed(item.substr(start));
      if (number.starts_with('$')) number.remove_prefix(1);
      (start == 0 ? for_others
                  : prices[require_name(trimmed(item.substr(0, start - 1)), names, "swept device")]) = {
          parse_positive(number)};
    }
  }
  for (std::size_t i = 0; i < prices.size(); ++i) {
    if (prices[i].value == 0) prices[i] = for_others;
    refuse_if(prices[i].value == 0, devices[i] + " has none", fmt::format("add --price {}=2.5", devices[i]));
  }
  return prices;
}

Grid read_grid(const std::shared_ptr<SweepLine>& line) {
  Grid grid = line->grid;
  point_count(grid);
  const auto swept = std::ranges::find(grid.flags, "--device", &SweptFlag::name);
  const auto devices =
      swept != grid.flags.end() ? swept->words : std::vector{line->arguments.text("--device")};
  const std::size_t stride = stride_of(grid, swept - grid.flags.begin());
  grid.deployment_at = [line](std::size_t point) {
    StatedDeployment stated = line->stated_at(point);
    take_scheduling_flags(stated, line->arguments);
    return with_engine(std::move(stated.deployment));
  };
  grid.price_at = [stride, prices = within("--price", [&] { return read_prices(line->arguments, devices); })](
                      std::size_t point) {
    return prices.empty() ? std::nullopt : std::optional(prices[point / stride % prices.size()]);
  };
  // A misspelt value should not wait for the points before it.
  constexpr std::size_t most_checked = 256;
  for (std::size_t flag = 0; flag < grid.flags.size(); ++flag) {
    for (std::size_t place = 0; place < std::min(grid.flags[flag].words.size(), most_checked); ++place)
      line->stated_at(place * stride_of(grid, flag));
  }
  return grid;
}

/// Those that hold for every point, and that the title does not put in words.
std::string fixed_flags_of(const SweepLine& line) {
  constexpr std::array in_words{"MODEL", "--device", "--batch", "--input", "--output", "--engine", "--from"};
  std::vector<std::string> found;
  for (const Parameter& parameter : deployment_parameters()) {
    const std::string& name = parameter.name;
    if (!line.arguments.has(name) || std::ranges::count(in_words, name) > 0) continue;
    if (parameter.arity == Parameter::Arity::no_value) {
      found.push_back(name);
    } else if (std::ranges::count(line.grid.flags, name, &SweptFlag::name) == 0) {
      for (const std::string& value : line.arguments.all(name))
        found.push_back(fmt::format("{} {}", name, value));
    }
  }
  return fmt::format("{}", fmt::join(found, " "));
}

std::string simulate_line(Arguments arguments, const SimulatedPoint& trial) {
  const Deployment& deployment = trial.question.deployment;
  const Load& load = trial.question.load;
  arguments.set("--concurrency", {std::to_string(load.mean.batch)});
  arguments.set("--warm-up", {std::to_string(load.warm_up)});
  arguments.set("--length-spread", {fmt::format("{}", load.spread)});
  if (deployment.flags.max_sequences)
    arguments.set("--max-sequences", {std::to_string(*deployment.flags.max_sequences)});

  std::string text = "tierline simulate";
  for (const Parameter& parameter : simulate_command(ignore_progress).parameters) {
    const std::string& name = parameter.name;
    if (name == "--batch" || !arguments.has(name)) continue;
    for (const std::string& value : name == "--set" ? arguments.all(name) : std::vector{arguments.text(name)})
      text += fmt::format("{} {}", name == "MODEL" ? "" : " " + name, shell_word(value));
  }
  return text;
}

BestLines lines_for(SweepLine& line, const SimulatedPoint& trial) {
  Deployment started = trial.question.deployment;
  started.workload = trial.longest;
  StatedDeployment stated = line.stated_at(trial.point);
  const std::vector<std::string> kept = take_scheduling_flags(stated, line.arguments);
  LaunchCommand launch = command_for(served_names(stated, started), started, evaluate(started));
  for (const std::string& flag : kept) add_switch(launch, flag);
  add_switch(launch, "--enable-mixed-chunk", needs_mixing_flag(started));
  return {simulate_line(arguments_at(line.arguments, line.grid, trial.point), trial), launch};
}

Outcome run_sweep(const Arguments& arguments, const Progress& progress) {
  const auto line = std::make_shared<SweepLine>();
  line->arguments = arguments;
  const Slo slo = read_slo(arguments);
  if (is_set(slo) && !arguments.has("--batch")) line->arguments.set("--batch", {"1..1024:x2,3..768:x2"});
  line->grid.flags = take_swept_flags(line->arguments, deployment_parameters());
  StatedDeployment first = line->stated_at(0);
  if (is_set(slo)) take_scheduling_flags(first, arguments);
  const auto result = std::make_shared<SweepResult>(
      SweepResult{.grid = read_grid(line),
                  .focus = arguments.choice<PhaseKind>("--phase").value_or(PhaseKind::decode),
                  .engine_was_named = first.deployment.engine.has_value(),
                  .fixed_flags = fixed_flags_of(*line),
                  .slo = slo});
  const Grid& grid = result->grid;
  const bool searches = is_set(result->slo);
  const auto spread = arguments.parsed("--length-spread", parse_fraction);
  refuse_if(spread && !searches, "--length-spread is for the simulations that an SLO calls for",
            "add --slo-ttft or --slo-tpot");
  refuse_if(searches && lengths_count(grid) > most_searched_lengths,
            fmt::format("an SLO is searched for each input and output, and there are over {}",
                        most_searched_lengths),
            "sweep fewer lengths, or leave the SLO out");

  result->points = sweep_points(grid, result->focus, progress);
  mark_fronts(result->points, grid);
  if (searches)
    result->best = best_points(result->points, grid, result->slo, spread.value_or(usual_spread), progress);
  for (const BestPoint& best : result->best)
    result->lines.push_back(best.found ? lines_for(*line, *best.found) : BestLines{});
  Report report = sweep_report(result);
  add_unused_flags(report, first);
  return {report};
}

}  // namespace

Command sweep_command(const Progress& progress) {
  std::vector<Parameter> parameters = deployment_parameters();
  parameters.insert(parameters.end(),
                    {{"--price", "PRICE", "Of a device for an hour: 2.5, or h100-sxm=2.5,h200=3.5",
                      Parameter::Arity::any_number},
                     {"--phase", "PHASE", "Whose limit and floor to show (default: decode)"}});
  add_group(parameters, "Service level", slo_flags());
  add_group(parameters, "Service level",
            {{"--length-spread", "SHARE", "Of the lengths, where the best is simulated (default: 0.1)"}});
  return {.name = "sweep",
          .summary = "Which configuration is best: any flag takes a list or a range",
          .parameters = parameters,
          .examples = {"sweep llama-3.1-70b --device h100-sxm,h200,b200 --tp 4 --batch 1,16,64",
                       "sweep qwen3-32b --device h100-sxm,h200 --tp 1,2 --batch 4..64:x2 --price "
                       "h100-sxm=2.5,h200=3.2 --slo-tpot 30ms",
                       "sweep llama-3.1-8b --device h100-sxm --kv bf16,fp8 --batch 1..512:x2 --input "
                       "1k..32k:x2 --out points.csv",
                       "sweep qwen3-32b --device rtx-4090 --weights q4_k_m --gpu-layers 40..65:5"},
          .run = [progress](const Arguments& arguments) { return run_sweep(arguments, progress); }};
}

}  // namespace tierline::cli
