// The only file that includes CLI11, which is slow to compile.
#include "tierline/cli/parser.hpp"

#include <algorithm>
#include <map>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "tierline/core/text.hpp"

namespace tierline::cli {
namespace {

using Arity = Parameter::Arity;

bool is_flag(const Parameter& parameter) { return parameter.name.starts_with("--"); }

bool is_required(const Parameter& parameter) {
  return parameter.arity == Arity::required || parameter.arity == Arity::one_or_more;
}

std::string example_lines(std::span<const std::string> examples) {
  std::string text = "Examples:";
  for (const std::string& example : examples) text += "\n  tierline " + example;
  return text;
}

/// Shows a flag as "--batch N", without CLI11's notes on types.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(28); }

  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string placeholder = option->get_type_name();
    return placeholder.empty() ? "" : " " + placeholder;
  }
};

void declare(CLI::App& app, const Parameter& parameter) {
  if (parameter.arity == Arity::no_value) {
    CLI::Option* flag = app.add_flag(parameter.name)->description(parameter.help);
    if (!parameter.group.empty()) flag->group(parameter.group);

    return;
  }
  const bool needs_note = is_flag(parameter) && is_required(parameter);
  CLI::Option* option =
      app.add_option(parameter.name)->description(parameter.help + (needs_note ? " (required)" : ""));
  // A later flag wins over an earlier one, so that a line of advice can be pasted at the end.
  option->type_name(parameter.placeholder)->required(is_required(parameter));
  if (!parameter.group.empty()) option->group(parameter.group);
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (parameter.arity == Arity::one_or_more) option->expected(-1)->allow_extra_args();
}

std::string help_hint(const Command* command) {
  return fmt::format("see `tierline {}--help`", command == nullptr ? "" : command->name + " ");
}

/// The names that may follow `parent`: its flags, or the commands under it.
std::vector<std::string_view> names_under(std::span<const Command> commands, const Command* parent) {
  if (parent != nullptr && parent->run) return names_in(parent->parameters, &Parameter::name);
  const std::string prefix = parent == nullptr ? "" : parent->name + " ";
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    const std::string_view name = command.name;
    if (name.starts_with(prefix) && name.find(' ', prefix.size()) == std::string_view::npos)
      names.push_back(name.substr(prefix.size()));
  }
  return names;
}

[[noreturn]] void refuse_word(std::span<const Command> commands, const Command* command,
                              std::string_view word) {
  const auto names = names_under(commands, command);
  if (command == nullptr || !command->run) {
    if (word.starts_with('-'))
      throw InputError(fmt::format("{} stands before the command", in_quotes(word)), help_hint(command));
    throw InputError("unknown command " + in_quotes(word), suggest_or_list(word, names));
  }
  if (!word.starts_with('-')) throw InputError("unexpected argument " + in_quotes(word), help_hint(command));
  const std::string_view flag = word.substr(0, word.find('='));
  if (std::ranges::count(names, flag) > 0)
    throw InputError(fmt::format("{} stands before the command", in_quotes(flag)),
                     "put it after " + command->name);
  throw InputError(fmt::format("{} has no flag {}", command->name, in_quotes(flag)),
                   suggest(flag, names).value_or(help_hint(command)));
}

}  // namespace

std::variant<Invocation, std::string> parse(std::span<const Command> commands,
                                            std::span<const std::string> words) {
  CLI::App root("tierline: why a model is slow, whether it fits, and what to change.", "tierline");
  root.formatter(std::make_shared<HelpFormatter>());
  root.set_version_flag("--version", "tierline " TIERLINE_VERSION);
  root.allow_extras()->require_subcommand(0, 1);
  std::vector<std::string> first_examples;
  std::map<std::string, CLI::App*> apps{{"", &root}};
  for (const Command& command : commands) {
    const std::size_t space = command.name.find(' ');
    const bool is_nested = space != std::string::npos;
    CLI::App* parent = apps.at(is_nested ? command.name.substr(0, space) : "");
    CLI::App* app = apps[command.name] =
        parent->add_subcommand(command.name.substr(space + 1), command.summary);
    app->footer(example_lines(command.examples));
    for (const Parameter& parameter : command.parameters) declare(*app, parameter);
    if (!is_nested) first_examples.push_back(command.examples.front());
  }
  root.footer(example_lines(first_examples));

  std::optional<std::string> complaint;
  try {
    root.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return root.help();
  } catch (const CLI::CallForVersion& version) {
    return std::string(version.what()) + "\n";
  } catch (const CLI::ParseError& error) {
    complaint = error.what();
  }

  Invocation invocation;
  for (const Command& command : commands) {
    if (apps.at(command.name)->parsed()) invocation.command = &command;
  }
  const Command* command = invocation.command;
  // A misspelt flag also leaves a required one missing: name the cause, not that.
  for (const std::string& word : root.remaining(true)) {
    if (word != "--") refuse_word(commands, command, word);
  }
  if (complaint) throw InputError(*complaint, help_hint(command));
  if (command == nullptr) return root.help();
  if (!command->run)
    throw InputError(command->name + " needs a command after it",
                     suggest_or_list("", names_under(commands, command)));

  for (const Parameter& parameter : command->parameters) {
    const CLI::Option* option = apps.at(command->name)->get_option(parameter.name);
    if (option->count() > 0) invocation.arguments.set(parameter.name, option->results());
  }
  return invocation;
}

}  // namespace tierline::cli
