#pragma once

#include "tierline/cli/command.hpp"
#include "tierline/reconcile/comparison.hpp"

namespace tierline::cli {

/// The flags of a deployment that were given. Those with several values keep the last.
FlagValues deployment_flags_in(const Arguments& arguments);

/// MODEL and those flags, but for the batch and the lengths, as a shell takes them.
std::string deployment_words(const Arguments& arguments);

Claim read_claim(const Arguments& arguments);

}  // namespace tierline::cli
