#pragma once

#include "tierline/diagnose/inspection.hpp"
#include "tierline/reconcile/comparison.hpp"

namespace tierline {

/// Some files, held against what is predicted for them.
struct Reconciliation {
  Compared compared;
  std::vector<Inspection> inspections;  ///< one for each file
  Versions versions;
};

/// A file without a time of the model's is only inspected, as all are without a claim.
Reconciliation reconcile(std::span<const std::filesystem::path> paths, const std::optional<Claim>& claim,
                         const std::optional<Machine>& machine);

/// The one that decides the verdict: the most alarming; of consistent ones, decode; and then the furthest
/// from its estimate. There must be one.
const Comparison& deciding_comparison(const Compared& compared);

/// One or two sentences.
std::string next_thing_to_try(const Reconciliation& reconciliation);

}  // namespace tierline
