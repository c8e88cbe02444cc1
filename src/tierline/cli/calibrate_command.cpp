#include <fmt/core.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/measured_runs.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/text.hpp"
#include "tierline/estimate/calibration_file.hpp"
#include "tierline/report/calibrate_report.hpp"

namespace tierline::cli {
namespace {

bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code absent;
  return std::filesystem::equivalent(a, b, absent);
}

Outcome run_calibrate(const Arguments& arguments) {
  const std::filesystem::path path = arguments.text("RUNS");
  const std::string saved = arguments.text("--save");
  for (const char* flag : {"--save", "--out"}) {
    refuse_if(is_same_file(path, arguments.text(flag)), fmt::format("{} would replace the runs", flag),
              "name another file");
  }
  if (arguments.has("--save")) within("--save", [&] { require_writable(saved); });
  const Document document = read_document(path);
  const RunTable table = read_runs(parse_csv(document), arguments, path.parent_path());
  refuse_if(table.runs.empty(), document.name + " has no runs",
            "put one in each row, under the names of the columns");

  const Calibrated result =
      calibrate(table.runs, printable(std::filesystem::path(document.name).filename().string()));
  if (arguments.has("--save")) write_atomically(saved, calibration_text(result.layer));
  Report report = calibrate_report(result, document.name, saved);
  for (const std::string& column : table.ignored_columns)
    report.warnings.push_back(
        fmt::format("The column {} is no flag of `tierline explain`, and was ignored.", in_quotes(column)));
  return {report};
}

}  // namespace

Command calibrate_command() {
  return {.name = "calibrate",
          .summary = "Fit the estimates to your own measurements",
          .parameters = {{"RUNS", "", "A CSV file whose columns are model, explain's flags, metric and value",
                          Parameter::Arity::required},
                         {"--device", "DEVICE", "For rows that name none"},
                         set_flag(),
                         {"--engine", "NAME[@VERSION]", "For rows that name none"},
                         {"--save", "FILE", "Write the fitted constants here, for --calibration"}},
          .examples = {"calibrate examples/runs.csv --save mine.toml"},
          .run = run_calibrate};
}

}  // namespace tierline::cli
