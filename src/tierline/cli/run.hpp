#pragma once

#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "tierline/cli/command.hpp"

namespace tierline::cli {

struct Console {
  std::ostream& out;
  std::ostream& err;
  bool colour = false;
};

inline constexpr int exit_answered = 0;
inline constexpr int exit_gate_failed = 1;
inline constexpr int exit_bad_input = 2;
inline constexpr int exit_internal_error = 70;  ///< EX_SOFTWARE

std::vector<Command> all_commands();

/// Does what the command line `words` asks, and returns the exit code.
int run(std::span<const std::string> words, const Console& console);

}  // namespace tierline::cli
