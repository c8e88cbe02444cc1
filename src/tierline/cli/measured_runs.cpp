#include "tierline/cli/measured_runs.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "tierline/cli/deployment_flags.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/parse.hpp"
#include "tierline/core/text.hpp"
#include "tierline/core/vectors.hpp"
#include "tierline/io/cell_values.hpp"
#include "tierline/io/file.hpp"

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
  constexpr auto own =
      make_names("metric", "value", "engine-version", "config", "mode", "note", "source", "format-version");
  if (const auto found = find_name(column, own)) return std::string(own[*found]);
  constexpr auto aliases = make_names("input-tokens", "output-tokens", "kv-dtype", "batch-size");
  if (const auto found = find_name(column, aliases))
    return std::array{"--input", "--output", "--kv", "--batch"}[*found];
  const auto found = find_name(column, names_in(parameters, &Parameter::name));
  return found && parameters[*found].name != "--calibration" ? parameters[*found].name : "";
}

using Cells = std::map<std::string, std::string>;

/// A number as a flag takes it, however a spreadsheet wrote it. Other text stays as it is.
std::string plain_cell(const std::string& text, const std::string& meaning,
                       std::span<const Parameter> parameters, TableNumbers& numbers, Count line) {
  const auto flag = std::ranges::find(parameters, meaning, &Parameter::name);
  const std::string kind = flag == parameters.end() ? meaning : flag->placeholder;
  if (kind != "value" && kind != "SHARE" && kind != "N") return text;
  const auto number = numbers.read(text, kind == "N", line);
  return number ? fmt::format("{}", static_cast<double>(*number) / billionths_in_one) : text;
}

Arguments arguments_for(Cells cells, Arguments arguments, const std::filesystem::path& folder) {
  if (cells.contains("config")) cells["MODEL"] = cells["config"];
  for (const auto& [name, text] : cells) arguments.set(name, {beside(folder, name, text)});
  if (cells.contains("engine-version") && arguments.has("--engine"))
    arguments.set("--engine", {std::string(split(arguments.text("--engine"), '@').front()) + "@" +
                               cells["engine-version"]});
  // llama-bench times decoding from no prompt, and a prompt with no output.
  for (const char* length : {"--input", "--output"}) {
    if (arguments.text(length) == "0") arguments.set(length, {"1"});
  }
  return arguments;
}

/// A path that a spreadsheet would run is made to start with a point.
std::string csv_line(const std::vector<std::string>& cells, char separator) {
  std::string line;
  for (const std::string& cell : cells) {
    const bool needs_quotes = cell.find_first_of("\",;\t\n#") != std::string::npos;
    const char* quote = needs_quotes ? "\"" : "";
    line.append(&cell == cells.data() ? 0 : 1, separator)
        .append(quote)
        .append(cell.find_first_of("=+-@") == 0 ? "./" : "");
    for (const char letter : cell) line.append(letter == '"' ? 2 : 1, letter);
    line += quote;
  }
  return line + "\n";
}

void require_cell(const Arguments& arguments, const std::string& name, std::string_view example) {
  const std::string column = lower_case(name.substr(name.find_first_not_of('-')));
  refuse_if(!arguments.has(name), fmt::format("it has no {}", column),
            fmt::format("put a value such as {1} in a column named {0}", column, example));
}

MeasuredRun run_of(const Arguments& arguments, const std::string& place) {
  refuse_if(arguments.count("format-version", max_count) > 1,
            "its format-version is later than this release reads", "upgrade tierline");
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
  const double value = within("value", [&] { return parse_positive(arguments.text("value")); });

  MeasuredRun run{.place = place, .deployment = read_deployment(arguments).deployment, .phase = phase};
  validate(run.deployment);
  refuse_if(!has_phase(run.deployment.workload, phase), "it times decoding, but its output is one token",
            "give the number of tokens that were generated");
  run.time = time_for(metric, value, run.deployment.workload);
  return run;
}

}  // namespace

Count append_runs(const std::filesystem::path& path,
                  const std::vector<std::map<std::string, std::string>>& runs) {
  namespace fs = std::filesystem;
  std::error_code absent;
  CsvTable table;
  std::string text;
  if (fs::is_regular_file(path, absent) && fs::file_size(path, absent) > 0) {
    const Document document = read_document(path);
    table = parse_csv(document, "metric");
    text = document.text + (document.text.ends_with('\n') ? "" : "\n");
  }
  const std::vector<Parameter> parameters = deployment_parameters();
  std::vector<std::string> meanings;
  meanings.reserve(table.columns.size());
  for (const std::string& column : table.columns) meanings.push_back(meaning_of(column, parameters));
  refuse_if(!text.empty() && std::ranges::count(meanings, "metric") == 0,
            fmt::format("{} has no column metric, so it is no file of runs", path.string()),
            "name another file");
  // A new file has room for what most runs state, so that later ones can follow it untouched.
  std::vector<std::string> wanted;
  if (text.empty())
    wanted = {"MODEL",    "--device", "--engine",     "--weights", "--kv",           "--attention",
              "--tp",     "--pp",     "--gpu-layers", "--cpu-moe", "--chunk-tokens", "--batch",
              "--prefix", "--input",  "--output",     "metric",    "value"};
  for (const Cells& run : runs) {
    for (const auto& cell : run) add_once(wanted, cell.first);
  }
  for (const std::string& name : wanted) {
    if (std::ranges::count(meanings, name) > 0 || (!text.empty() && name == "format-version")) continue;
    const std::string column = lower_case(name.substr(name.find_first_not_of('-')));
    refuse_if(!text.empty(), fmt::format("{} has no column {}", path.string(), column),
              "add it, or name another file");
    meanings.push_back(name);
    table.columns.push_back(column);
  }
  if (text.empty()) text = csv_line(table.columns, table.separator);
  Count added = 0;
  for (Cells run : runs) {
    std::vector<std::string> cells;
    for (const std::string& meaning : meanings) {
      const std::string& value = run[meaning];
      cells.push_back(may_name_file(meaning) && path_exists(value)
                          ? fs::proximate(value, fs::absolute(path).parent_path()).string()
                          : value);
    }
    if (std::ranges::count(table.rows, cells, &CsvRow::cells) > 0) continue;
    text += csv_line(cells, table.separator);
    ++added;
  }
  write_atomically(path, text);
  return added;
}

RunTable read_runs(const CsvTable& table, const Arguments& defaults, const std::filesystem::path& folder) {
  RunTable result;
  const std::vector<Parameter> parameters = deployment_parameters();
  std::vector<std::string> meanings;
  for (const std::string& column : table.columns) {
    const std::string meaning = meaning_of(column, parameters);
    refuse_if(!meaning.empty() && std::ranges::count(meanings, meaning) > 0,
              fmt::format("the column {} repeats another", in_quotes(column)), "remove one of the two");
    meanings.push_back(meaning);
    if (!meaning.empty() || column.empty()) continue;
    result.warnings.push_back(
        fmt::format("The column {} is no flag of `tierline explain`, and was ignored. If it stands for one, "
                    "rename it: the fit took that flag's default.",
                    in_quotes(column)));
  }
  TableNumbers numbers(table.separator);
  for (const CsvRow& row : table.rows) {
    result.runs.push_back(within(row.place, [&] {
      Cells cells;
      for (std::size_t i = 0; i < meanings.size(); ++i) {
        if (!meanings[i].empty() && !row.cells[i].empty())
          cells[meanings[i]] = plain_cell(row.cells[i], meanings[i], parameters, numbers, row.line);
      }
      return run_of(arguments_for(cells, defaults, folder), row.place);
    }));
  }
  if (const auto assumption = numbers.assumption(table.name); assumption && table.separator != ',')
    result.warnings.push_back(*assumption);
  return result;
}

}  // namespace tierline::cli
