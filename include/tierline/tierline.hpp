#pragma once

#include <string>
#include <vector>

namespace tierline {

/// What the program `tierline` would have printed and returned.
struct Reply {
  int exit_code = 0;
  std::string output;
  std::string messages;  ///< warnings, or the error
};

/// Runs a command line in this process: {"explain", "llama-3.1-8b", "--device", "h200", "--format", "json"}.
/// Any thread may call it. Bad input gives an exit code of 2, and no exception.
Reply ask(const std::vector<std::string>& words);

}  // namespace tierline
