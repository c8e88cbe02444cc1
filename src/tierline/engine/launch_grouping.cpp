#include <algorithm>
#include <utility>

#include "tierline/core/text.hpp"
#include "tierline/engine/launch_flags.hpp"

namespace tierline {
namespace {

/// A flag without an entry is taken for a switch if the first word of its name is one of these.
constexpr std::string_view switch_verbs = "enable disable no skip trust use enforce";
/// With one of these in its name, a flag may well take a value that has a slash.
constexpr std::string_view path_nouns =
    "dir path file folder tokenizer template model name url endpoint plugin config certs certfile keyfile "
    "dataset json revision cls class";
constexpr std::string_view secret_nouns = "key keys token secret password hft";

bool is_flag_word(const ShellWord& word) {
  const std::string name = word.text.substr(0, word.text.find('='));
  return name.size() > 1 && name[0] == '-' && !is_digit(name[1]) && name[1] != '.' &&
         name.find_first_of(" \n") == std::string::npos;
}

std::string with_letter_replaced(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

/// The words of a flag's name: "api" and "key" for --api_key.
std::vector<std::string> name_words(const std::string& name) {
  const std::string plain = with_letter_replaced(with_letter_replaced(lower_case(name), '_', '-'), '.', '-');
  std::vector<std::string> words;
  for (const std::string_view word : split(plain, '-')) {
    if (!word.empty()) words.emplace_back(word);
  }
  if (words.empty()) words.emplace_back();
  return words;
}

bool names_a_secret(const GivenFlag& flag) { return is_listed(name_words(flag.name).back(), secret_nouns); }

/// Credentials also travel inside JSON and URLs.
bool holds_a_secret(const ShellWord& value) {
  const std::string text = lower_case(value.text);
  const auto has = [&](std::string_view part) { return text.find(part) != std::string::npos; };
  return std::ranges::any_of(make_names("secret", "password", "key\"", "key=", "token\"", "token="), has) ||
         (has("://") && has("@"));
}

/// The only flag that has a name starting with `start`.
const EngineFlag* completed_flag(const std::string& start, std::span<const EngineFlag> flags) {
  if (!start.starts_with("--") || start.size() < 4) return nullptr;
  const auto completes = [&](const EngineFlag& flag) {
    return std::ranges::any_of(split(flag.names, ' '), [&](auto name) { return name.starts_with(start); });
  };
  return std::ranges::count_if(flags, completes) == 1 ? &*std::ranges::find_if(flags, completes) : nullptr;
}

GivenFlag identify_flag(const ShellWord& word, const FlagGrammar& grammar) {
  const std::size_t equals = word.text.find('=');
  GivenFlag given{.name = word.text.substr(0, equals), .is_joined = equals != std::string::npos};
  if (given.is_joined) {
    const std::string value = word.text.substr(equals + 1);
    const bool is_plain = word.typed.starts_with(given.name + "=");
    given.values.push_back(
        {value, is_plain ? word.typed.substr(equals + 1) : shell_word(value), word.is_unknown});
  }
  const std::size_t dot = grammar.is_argparse ? given.name.find('.') : std::string::npos;
  if (dot != std::string::npos) given.key = with_letter_replaced(given.name.substr(dot + 1), '-', '_');
  const std::string name = with_letter_replaced(given.name.substr(0, dot), '_', '-');
  for (const EngineFlag& flag : grammar.flags) {
    given.is_negated = is_listed(name, flag.opposites) ||
                       (name.starts_with("--no-") && is_listed("--" + name.substr(5), flag.names));
    if (given.is_negated || is_listed(name, flag.names)) {
      given.known = &flag;
      return given;
    }
  }
  if (grammar.is_argparse) given.known = completed_flag(name, grammar.flags);
  return given;
}

bool may_be_a_model(const ShellWord& word) {
  return word.text.find('/') != std::string::npos && word.text.find_first_of("={[") == std::string::npos;
}

/// Whether `word`, which is no flag, is a value of the flag before it.
bool takes_word(const GivenFlag& flag, const ShellWord& word, bool lacks_model) {
  if (flag.name.empty() || flag.is_variable || flag.is_joined || flag.is_negated) return false;
  if (flag.known == nullptr) {
    // An unquoted variable after a complete flag may hold further flags, and deserves its own note.
    const bool is_complete = !flag.values.empty() || is_listed(name_words(flag.name)[0], switch_verbs);
    return !is_complete || !(lacks_model || word.is_unknown);
  }
  if (flag.known->values == FlagValues::none) return false;
  if (flag.values.empty()) return true;
  return flag.known->values == FlagValues::several && !(lacks_model && may_be_a_model(word));
}

/// Takes the model back from a flag without an entry, which must then have been a switch.
std::optional<ShellWord> reclaim_model(std::vector<GivenFlag>& flags) {
  for (GivenFlag& flag : flags) {
    if (flag.known != nullptr || flag.is_joined || flag.values.empty() || !may_be_a_model(flag.values[0]))
      continue;
    const auto is_path_noun = [](const std::string& word) { return is_listed(word, path_nouns); };
    if (names_a_secret(flag) || std::ranges::any_of(name_words(flag.name), is_path_noun)) continue;
    return std::exchange(flag.values, {})[0];
  }
  return std::nullopt;
}

std::vector<GivenFlag> flags_from_variables(const ShellVariables& variables, const FlagGrammar& grammar) {
  std::vector<GivenFlag> given;
  for (const EngineFlag& flag : grammar.flags) {
    for (const auto& [name, value] : variables) {
      if (!is_listed(name, flag.variable)) continue;
      given.push_back({.known = &flag, .name = name, .values = {value}, .is_variable = true});
    }
  }
  return given;
}

}  // namespace

bool is_listed(std::string_view word, std::string_view list) {
  const auto items = split(list, ' ');
  return !word.empty() && std::ranges::find(items, word) != items.end();
}

std::vector<GivenFlag> group_flags(const EngineCall& call, const FlagGrammar& grammar) {
  const EngineFlag* const model_flag = identify_flag({.text = "--model"}, grammar).known;
  bool lacks_model = grammar.is_argparse && std::ranges::none_of(call.arguments, [&](const ShellWord& word) {
                       return identify_flag(word, grammar).known == model_flag;
                     });
  std::vector<GivenFlag> given = flags_from_variables(call.variables, grammar);
  const auto add_model = [&](const ShellWord& word) {
    given.push_back({.known = model_flag, .name = "the model", .values = {word}});
    lacks_model = false;
  };
  for (const ShellWord& word : call.arguments) {
    if (word.text == "--") continue;
    GivenFlag flag = identify_flag(word, grammar);
    // A random key may start with a dash.
    const bool is_key = !given.empty() && names_a_secret(given.back()) && given.back().values.empty() &&
                        flag.known == nullptr && !word.text.starts_with("--");
    if (is_flag_word(word) && !is_key) {
      given.push_back(std::move(flag));
    } else if (!given.empty() && takes_word(given.back(), word, lacks_model)) {
      given.back().values.push_back(word);
    } else if (lacks_model) {
      add_model(word);
    } else {
      given.push_back({.values = {word}});
    }
  }
  if (const auto model = lacks_model ? reclaim_model(given) : std::nullopt) add_model(*model);
  return given;
}

std::string shown_flag(const GivenFlag& flag) {
  std::string shown = flag.name;
  if (flag.is_variable) return shown;
  for (const ShellWord& value : flag.values) {
    if (!shown.empty()) shown += flag.is_joined ? '=' : ' ';
    shown += names_a_secret(flag) || holds_a_secret(value) ? "***" : value.typed;
  }
  return printable(shown);
}

}  // namespace tierline
