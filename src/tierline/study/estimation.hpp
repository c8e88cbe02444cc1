#pragma once

#include "tierline/estimate/estimate.hpp"
#include "tierline/lower/single_operator.hpp"
#include "tierline/study/evaluation.hpp"

namespace tierline {

/// If no engine was named: under the latest release of the usual one for these formats and this device.
Deployment with_engine(Deployment deployment);

/// The one that is named, or else the latest release of the usual one.
EngineRelease timed_engine(const Deployment& deployment);
Platform platform_of(const Deployment& deployment);

/// The user's, or else the built-in one.
const Calibration& calibration_of(const Deployment& deployment);

Estimator estimator_for(const Deployment& deployment);

/// Those that no evidence can close.
std::vector<Gap> gaps_of(const Deployment& deployment, PhaseKind kind);

/// For the phases that the workload has.
EnumMap<PhaseKind, Job> jobs_of(const Deployment& deployment, const Evaluation& evaluation);
using Estimates = EnumMap<PhaseKind, Estimate>;

/// `floors` are those of full overlap. One `estimator` serves every workload of a deployment.
Estimates estimates_of(const Deployment& deployment, const Setup& setup, const Floors& floors,
                       Estimator& estimator);
Estimates estimates_of(const Deployment& deployment, const Evaluation& evaluation);

/// Weights in one of llama.cpp's formats need no engine to be named.
Job job_of(const SingleOperator& op, const Machine& machine, std::optional<EngineRelease> engine,
           const Storage& storage);

}  // namespace tierline
