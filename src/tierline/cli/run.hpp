#pragma once

#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "tierline/cli/exit_code.hpp"
#include "tierline/cli/probe_command.hpp"

namespace tierline::cli {

struct Console {
  std::ostream& out;
  std::ostream& err;
  bool colour = false;
  bool shows_progress = false;  ///< `err` is a terminal
};

/// Standard output and standard error, as the terminal and the environment have them.
Console standard_console();

std::vector<Command> all_commands(const Progress& progress = ignore_progress,
                                  const Prober& prober = probe_machine);

/// For a host that renders it. It prints nothing, and throws InputError for bad input.
Outcome outcome_of(std::span<const std::string> words);

/// Does what the command line `words` asks, and returns the exit code.
int run(std::span<const std::string> words, const Console& console, const Prober& prober = probe_machine);

}  // namespace tierline::cli
