// The scripts only hand the line back, so that they know no command or flag of their own.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/cli/commands.hpp"
#include "tierline/cli/run.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/embedded.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"
#include "tierline/report/render.hpp"
#include "tierline/study/evaluation.hpp"

namespace tierline::cli {
namespace {

enum class Shell : std::uint8_t { bash, zsh, fish };
constexpr auto names_of(Shell /*tag*/) { return make_names("bash", "zsh", "fish"); }

template <class Names>
std::vector<std::string> strings_of(const Names& names) {
  return {names.begin(), names.end()};
}

std::vector<std::string> values_of(const Parameter& parameter) {
  const std::string& name = parameter.name;
  if (name == "MODEL" || name == "--model" || name == "--draft") return strings_of(preset_names());
  if (parameter.placeholder == "DEVICE" || name == "DEVICE")
    return strings_of(names_in(catalogue(), &Machine::id));
  if (name == "--weights") return strings_of(names_in(weight_schemes(), &WeightScheme::name));
  if (name == "--kv") return strings_of(names_in(kv_formats(), &Format::name));
  if (name == "--engine") return strings_of(enum_names<EngineKind>);
  if (name == "--format") return strings_of(enum_names<OutputFormat>);
  if (name == "SHELL") return strings_of(enum_names<Shell>);
  return parameter.placeholder.find('|') == std::string::npos ? std::vector<std::string>{}
                                                              : strings_of(split(parameter.placeholder, '|'));
}

/// What may follow `words`, which start with the command. Where it knows nothing, a shell offers files.
std::vector<std::string> candidates_after(std::span<const std::string_view> words, bool wants_flag) {
  std::vector<std::string> found;
  const std::string typed = fmt::format("{}{}", fmt::join(words, " "), words.empty() ? "" : " ");
  for (const Command& command : all_commands()) {
    if (command.name.starts_with(typed) && command.name.find(' ', typed.size()) == std::string::npos)
      found.push_back(command.name.substr(typed.size()));
    if (!command.run || !typed.starts_with(command.name + " ")) continue;
    const auto flag = std::ranges::find(command.parameters, words.back(), &Parameter::name);
    if (flag != command.parameters.end() && flag->arity != Parameter::Arity::no_value)
      return values_of(*flag);
    if (wants_flag) return strings_of(names_in(command.parameters, &Parameter::name));
    if (typed == command.name + " " && !command.parameters.front().name.starts_with("--"))
      return values_of(command.parameters.front());
  }
  return found;
}

Outcome run_completion(const Arguments& arguments) {
  const Shell shell = arguments.choice<Shell>("SHELL").value_or(Shell::bash);
  if (!arguments.has("--line"))
    return {
        std::string(std::ranges::find(embedded_completions(), name_of(shell), &EmbeddedFile::name)->text)};
  const std::string line = arguments.text("--line");
  std::vector<std::string_view> words = split(line, ' ');
  const std::string_view start = words.back();
  words.pop_back();
  std::erase(words, "");
  std::string text;
  if (words.empty()) return {text};
  const std::string listed(start.substr(0, start.rfind(',') + 1));  // a sweep takes lists
  for (const std::string& candidate : candidates_after(std::span(words).subspan(1), start.starts_with('-'))) {
    if (candidate.starts_with(start.substr(listed.size()))) text += listed + candidate + "\n";
  }
  return {text};
}

}  // namespace

Command completion_command() {
  return {.name = "completion",
          .summary = "The script that makes a shell complete commands, flags, models and devices",
          .parameters = {{"SHELL", "", "bash, zsh or fish", Parameter::Arity::required},
                         {"--line", "TEXT", "List what completes this line instead, as the script asks"}},
          .examples = {"completion bash"},
          .run = run_completion};
}

}  // namespace tierline::cli
