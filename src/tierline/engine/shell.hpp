#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tierline {

struct ShellWord {
  std::string text;         ///< without its quotes
  std::string typed;        ///< with them
  bool is_unknown = false;  ///< it holds $NAME, $(...), `...` or a <placeholder>, which `text` keeps as typed
};

using ShellCommand = std::vector<ShellWord>;

/// The simple commands in `text`, less comments and redirections. Nothing is expanded. It departs from POSIX
/// only to read pasted text as it was meant: Windows paths and continuations, damaged line ends and dashes.
std::vector<ShellCommand> split_commands(std::string_view text);

}  // namespace tierline
