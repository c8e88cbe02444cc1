#include "tierline/cli/claim.hpp"

#include <memory>

#include "tierline/cli/deployment_flags.hpp"
#include "tierline/core/text.hpp"

namespace tierline::cli {

FlagValues deployment_flags_in(const Arguments& arguments) {
  FlagValues flags;
  for (const Parameter& parameter : deployment_parameters()) {
    if (arguments.has(parameter.name)) flags[parameter.name] = arguments.text(parameter.name);
  }
  return flags;
}

std::string deployment_words(const Arguments& arguments) {
  std::string words;
  for (const Parameter& parameter : deployment_parameters()) {
    const std::string& name = parameter.name;
    if (name == "--batch" || name == "--input" || name == "--output" || name == "--prefix") continue;
    for (const std::string& value : arguments.all(name))
      words += (name == "MODEL" ? " " : " " + name + " ") + shell_word(value);
  }
  return words.erase(0, 1);
}

Claim read_claim(const Arguments& arguments) {
  const auto deployment = [arguments, loaders = std::make_shared<Loaders>()](const FlagValues& flags) {
    Arguments changed = arguments;
    for (const auto& [flag, value] : flags) changed.set(flag, {value});
    return read_deployment(changed, *loaders).deployment;
  };
  // The user's own mistakes are named before any file is.
  deployment({});
  return {deployment, deployment_flags_in(arguments), arguments.choice<PhaseKind>("--phase")};
}

}  // namespace tierline::cli
