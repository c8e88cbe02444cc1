#pragma once

#include <variant>

#include "tierline/study/caveats.hpp"
#include "tierline/study/estimation.hpp"
#include "tierline/study/launch_settings.hpp"

namespace tierline {

/// What one reading should be.
struct Expectation {
  using Figure = std::variant<Seconds, TokenRate, Traffic, Bytes, Count>;

  std::string reading;
  Figure expected;
  std::optional<std::pair<Figure, Figure>> range;
  std::string refuted_by;
};

struct PlannedRun {
  std::string id;
  std::string title;
  std::vector<std::string> commands;  ///< the last reconciles what the others wrote
  std::vector<Expectation> expectations;
};

/// One of the workloads around the user's.
struct MatrixCell {
  Workload workload;
  bool has_clients = false;  ///< its batch is then their number
  bool is_cold = false;      ///< then only its floors hold
  bool fits = false;
  EnumMap<PhaseKind, std::optional<Estimate>> estimates;
  std::string command;
};

struct MeasurementPlan {
  Deployment deployment;
  Evaluation evaluation;
  Estimates estimates;
  std::vector<PlannedRun> runs;
  std::vector<MatrixCell> matrix;
  Caveats caveats;
};

/// The deployment has an engine. `flags` name it to tierline, without its workload.
MeasurementPlan plan_measurements(const Deployment& deployment, const ServedNames& names,
                                  const std::string& flags);

/// The Python program that a plan for transformers runs.
std::string measuring_script();

}  // namespace tierline
