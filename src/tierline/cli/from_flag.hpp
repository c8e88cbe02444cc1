#pragma once

#include "tierline/cli/deployment_flags.hpp"

namespace tierline::cli {

/// Turns the command line of --from into the flags that the user has not given, records what it left unused,
/// and loads the model.
Model apply_from(Arguments& arguments, StatedDeployment& stated);

}  // namespace tierline::cli
