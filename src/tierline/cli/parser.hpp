#pragma once

#include <span>
#include <string>
#include <variant>

#include "tierline/cli/command.hpp"

namespace tierline::cli {

struct Invocation {
  const Command* command = nullptr;
  Arguments arguments;
};

/// What `words` ask for: a command to run, or help or a version to print. Throws InputError otherwise.
std::variant<Invocation, std::string> parse(std::span<const Command> commands,
                                            std::span<const std::string> words);

}  // namespace tierline::cli
