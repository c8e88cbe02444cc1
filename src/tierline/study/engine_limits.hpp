#pragma once

#include <optional>

#include "tierline/core/error.hpp"
#include "tierline/study/deployment.hpp"

namespace tierline {

/// Why the deployment's engine cannot run it under `parallel`, if it cannot.
std::optional<InputError> objection_to_split(const Deployment& deployment, const Parallelism& parallel);

/// Throws InputError for settings that need an engine, or that the one named does not have.
void validate_engine(const Deployment& deployment);

/// The most sequences that a replica runs at a time, if there is a limit.
std::optional<Count> most_sequences(const Deployment& deployment);

}  // namespace tierline
