#pragma once

#include <ostream>
#include <span>
#include <string>

namespace tierline {

/// tierline-gpu-check: does what the command line `words` asks, and returns the exit code.
int run_gpu_check(std::span<const std::string> words, std::ostream& out, std::ostream& err);

}  // namespace tierline
