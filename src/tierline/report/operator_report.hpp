#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tierline/estimate/calibration.hpp"
#include "tierline/lower/single_operator.hpp"
#include "tierline/report/phase_tables.hpp"

namespace tierline {

struct OperatorQuestion {
  std::string name;         ///< "gemm"
  std::string description;  ///< "GEMM 4,096 x 4,096 x 4,096 (bf16)"
  Table inputs = program_fields("inputs");
  SingleOperator op;
  Numerics numerics;
  Machine machine;
  Overlap overlap = Overlap::full;
  Breakdown breakdown;
  std::optional<EngineRelease> engine;  ///< whose kernels are timed; if empty, those of a usual one
  std::shared_ptr<const Calibration> calibration;
};

Report operator_report(const OperatorQuestion& question);

}  // namespace tierline
