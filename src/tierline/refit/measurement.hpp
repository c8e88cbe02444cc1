#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tierline/estimate/fitting.hpp"
#include "tierline/io/csv.hpp"

/// Makes the built-in constants from published measurements. docs/accuracy.md has the method.
namespace tierline::refit {

struct Measurement : Observation {
  std::string family;   ///< those that are fitted together
  std::string heading;  ///< of its line in the table of errors
  std::string stratum;  ///< under a heading, each weighs the same
  std::string subject;  ///< the model, or the shape without its batch
  std::string format;
  std::string label;
};

/// A published run speaks for every device of its product, and vouches for no host.
inline void forget_own_device(Job& job) { job.platform.device[Kinship::own].clear(); }

/// A source's rows share their errors, so a large one does not count in proportion.
void weigh_by_source(std::vector<Measurement>& all);

/// From gemm.csv and its like. A row from a harness other than the engines' own has that harness for the
/// device's own name, so that what it adds can be fitted and then left out.
std::vector<Measurement> read_operator_rows(const std::filesystem::path& folder);

/// A table in the form that `calibrate` reads, which may also have servers under load.
std::vector<Measurement> read_model_rows(const std::filesystem::path& table,
                                         const std::filesystem::path& models);

/// Of training runs, those whose every setting is known.
std::vector<Measurement> read_training_rows(const std::filesystem::path& table,
                                            const std::filesystem::path& models);

/// Its rows of servers under load. Each has a job once it has been relisted.
std::vector<Measurement> read_served_rows(const CsvTable& table, const std::filesystem::path& models);

}  // namespace tierline::refit
