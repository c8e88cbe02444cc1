#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tierline/cli/command.hpp"
#include "tierline/io/csv.hpp"
#include "tierline/study/calibrate.hpp"

namespace tierline::cli {

struct RunTable {
  std::vector<MeasuredRun> runs;
  std::vector<std::string> warnings;
};

/// Adds a row for each run that the file lacks, and gives their number. The keys are flags, "metric" and
/// "value".
Count append_runs(const std::filesystem::path& path,
                  const std::vector<std::map<std::string, std::string>>& runs);

/// One run for each row, whose columns are `explain`'s flags, a metric and its value. `defaults` stand in for
/// empty cells. A file that a cell names is looked for in `folder` first.
RunTable read_runs(const CsvTable& table, const Arguments& defaults, const std::filesystem::path& folder);

}  // namespace tierline::cli
