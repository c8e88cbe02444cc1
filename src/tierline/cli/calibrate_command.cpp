#include <fmt/core.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/measured_runs.hpp"
#include "tierline/cli/shared_flags.hpp"
#include "tierline/core/text.hpp"
#include "tierline/estimate/calibration_file.hpp"
#include "tierline/io/file.hpp"
#include "tierline/report/calibrate_report.hpp"

namespace tierline::cli {
namespace {

/// Device files are TOML too, and lie beside the runs.
void save(const Calibration& layer, const std::filesystem::path& path) {
  std::error_code absent;
  refuse_if(std::filesystem::is_regular_file(path, absent) && std::filesystem::file_size(path, absent) > 0 &&
                read_document(path).text.find("constants") == std::string::npos,
            fmt::format("--save would replace {}, which is no calibration", path.string()),
            "name another file");
  write_atomically(path, calibration_text(layer));
}

Outcome run_calibrate(const Arguments& arguments) {
  const std::filesystem::path path = arguments.text("RUNS");
  const std::string saved = arguments.text("--save");
  require_apart(arguments, {"--save", "--out"}, {&path, 1});
  if (arguments.has("--save")) within("--save", [&] { require_writable(saved); });
  const Document document = read_document(path);
  const RunTable table = read_runs(parse_csv(document, "metric"), arguments, path.parent_path());
  refuse_if(table.runs.empty(), document.name + " has no runs",
            "put one in each row, under the names of the columns");

  const Calibrated result =
      calibrate(table.runs, printable(std::filesystem::path(document.name).filename().string()));
  if (arguments.has("--save")) save(result.layer, saved);
  Report report = calibrate_report(result, document.name, saved);
  report.warnings.insert(report.warnings.end(), table.warnings.begin(), table.warnings.end());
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
