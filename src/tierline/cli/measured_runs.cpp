#include "tierline/cli/measured_runs.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "tierline/cli/deployment_flags.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"

namespace tierline::cli {
namespace {

enum class Metric : std::uint8_t {
  e2e_s,
  ttft_s,
  tpot_s,
  e2e_ms,
  ttft_ms,
  tpot_ms,
  output_tok_s,
  prefill_tok_s,
  decode_tok_s
};
constexpr auto names_of(Metric /*tag*/) {
  return make_names("e2e_s", "ttft_s", "tpot_s", "e2e_ms", "ttft_ms", "tpot_ms", "output_tok_s",
                    "prefill_tok_s", "decode_tok_s");
}

PhaseKind phase_of(Metric metric) {
  const std::string_view name = name_of(metric);
  if (name.starts_with("ttft") || metric == Metric::prefill_tok_s) return PhaseKind::prefill;
  return name.starts_with("tpot") || metric == Metric::decode_tok_s ? PhaseKind::decode : PhaseKind::request;
}

/// Rates are of the whole batch.
Seconds time_for(Metric metric, double value, const Workload& workload) {
  if (name_of(metric).ends_with("tok_s")) return {rate_in_all(workload, phase_of(metric), {1}).value / value};
  return {name_of(metric).ends_with("_ms") ? value / 1000 : value};
}

/// What a column stands for: a parameter of `explain`, one of the few words below, or nothing.
std::string meaning_of(const std::string& column, std::span<const Parameter> parameters) {
  constexpr auto own = make_names("metric", "value", "engine-version", "config", "mode", "note", "source");
  if (const auto found = find_name(column, own)) return std::string(own[*found]);
  constexpr auto aliases = make_names("input-tokens", "output-tokens", "kv-dtype", "batch-size");
  if (const auto found = find_name(column, aliases))
    return std::array{"--input", "--output", "--kv", "--batch"}[*found];
  const auto found = find_name(column, names_in(parameters, &Parameter::name));
  return found && parameters[*found].name != "--calibration" ? parameters[*found].name : "";
}

using Cells = std::map<std::string, std::string>;

Arguments arguments_for(Cells cells, Arguments arguments, const std::filesystem::path& folder) {
  if (cells.contains("config")) cells["MODEL"] = cells["config"];
  for (const auto& [name, text] : cells) {
    const bool is_file =
        (name == "MODEL" || name == "--device" || name == "--draft") && path_exists(folder / text);
    arguments.set(name, {is_file ? (folder / text).string() : text});
  }
  if (cells.contains("engine-version") && arguments.has("--engine"))
    arguments.set("--engine", {std::string(split(arguments.text("--engine"), '@').front()) + "@" +
                               cells["engine-version"]});
  // llama-bench times decoding from no prompt, and a prompt with no output.
  for (const char* length : {"--input", "--output"}) {
    if (arguments.text(length) == "0") arguments.set(length, {"1"});
  }
  return arguments;
}

void require_cell(const Arguments& arguments, const std::string& name, std::string_view example) {
  const std::string column = lower_case(name.substr(name.find_first_not_of('-')));
  refuse_if(!arguments.has(name), fmt::format("it has no {}", column),
            fmt::format("put a value such as {1} in a column named {0}", column, example));
}

MeasuredRun run_of(const Arguments& arguments, const std::string& place, bool has_decimal_commas) {
  require_cell(arguments, "metric", "ttft_s or decode_tok_s");
  require_cell(arguments, "value", "0.25");
  require_cell(arguments, "--device", "h100-sxm");
  refuse_if(arguments.has("mode") && lower_case(arguments.text("mode")) != "static",
            fmt::format("its mode is {}", in_quotes(arguments.text("mode"))),
            "keep only runs of a fixed batch, whose mode is static");
  const Metric metric =
      within("metric", [&] { return parse_name<Metric>(arguments.text("metric"), "metric"); });
  const PhaseKind phase = phase_of(metric);
  // A default length would be a silent guess at what was run.
  require_cell(arguments, "--input", "1024");
  if (phase != PhaseKind::prefill) require_cell(arguments, "--output", "128");
  if (!arguments.has("--from")) {
    require_cell(arguments, "MODEL", "llama-3.1-8b");
    require_cell(arguments, "--engine", "vllm@0.19");
  }
  std::string text = arguments.text("value");
  if (has_decimal_commas && text.find('.') == std::string::npos) std::ranges::replace(text, ',', '.');
  const double value = within("value", [&] { return parse_positive(text); });

  MeasuredRun run{.place = place, .deployment = read_deployment(arguments).deployment, .phase = phase};
  validate(run.deployment);
  refuse_if(!has_phase(run.deployment.workload, phase), "it times decoding, but its output is one token",
            "give the number of tokens that were generated");
  run.time = time_for(metric, value, run.deployment.workload);
  return run;
}

}  // namespace

RunTable read_runs(const CsvTable& table, const Arguments& defaults, const std::filesystem::path& folder) {
  RunTable result;
  const std::vector<Parameter> parameters = deployment_parameters();
  std::vector<std::string> meanings;
  for (const std::string& column : table.columns) {
    const std::string meaning = meaning_of(column, parameters);
    refuse_if(!meaning.empty() && std::ranges::count(meanings, meaning) > 0,
              fmt::format("the column {} repeats another", in_quotes(column)), "remove one of the two");
    meanings.push_back(meaning);
    if (meaning.empty() && !column.empty()) result.ignored_columns.push_back(column);
  }
  for (const CsvRow& row : table.rows) {
    Cells cells;
    for (std::size_t i = 0; i < meanings.size(); ++i) {
      if (!meanings[i].empty() && !row.cells[i].empty()) cells[meanings[i]] = row.cells[i];
    }
    result.runs.push_back(within(row.place, [&] {
      return run_of(arguments_for(cells, defaults, folder), row.place, table.separator == ';');
    }));
  }
  return result;
}

}  // namespace tierline::cli
