#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "tierline/engine/engine.hpp"
#include "tierline/engine/shell.hpp"

namespace tierline {

using ShellVariables = std::map<std::string, ShellWord, std::less<>>;

/// An engine's program, freed of whatever starts it.
struct EngineCall {
  EngineKind engine = EngineKind::vllm;
  bool is_server = true;
  ShellCommand arguments;    ///< those after the program and its subcommand
  ShellVariables variables;  ///< those that the text sets for it
  std::string version;       ///< of its container image
};

/// The one command in `text` that starts an engine. Throws InputError for none, or for several.
EngineCall find_engine_call(std::string_view text);

}  // namespace tierline
