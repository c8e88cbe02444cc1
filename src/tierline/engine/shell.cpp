#include "tierline/engine/shell.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

constexpr std::string_view no_break_space = "\xC2\xA0";  // web pages indent with it

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

bool is_name_letter(char letter) {
  return is_digit(letter) || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         letter == '_';
}

/// The message leaves the text out, since it may hold a secret.
[[noreturn]] void refuse_unclosed(char opener) {
  throw InputError(fmt::format("the command line has a {} that is never closed", opener),
                   "paste the whole command, and check the quotes around it");
}

/// The length of the line continuation that `rest` starts with, or 0. PowerShell's is ` and cmd's is ^.
std::size_t continuation_length(std::string_view rest) {
  if (!is_one_of(rest[0], "\\`^")) return 0;
  const std::size_t end = rest.find_first_not_of(" \t\r", 1);
  if (end == std::string_view::npos) return rest.size();
  return rest[end] == '\n' ? end + 1 : 0;
}

/// The length up to the bracket that closes the one at `start`.
std::size_t bracketed_length(std::string_view rest, std::size_t start) {
  const char closer = rest[start] == '(' ? ')' : '}';
  int depth = 0;
  for (std::size_t i = start; i < rest.size(); ++i) {
    if (rest[i] == rest[start]) ++depth;
    if (rest[i] == closer && --depth == 0) return i + 1;
  }
  refuse_unclosed(rest[start]);
}

/// The length of the expansion that `rest` starts with, or 0.
std::size_t expansion_length(std::string_view rest) {
  if (rest[0] == '`') {
    const std::size_t end = rest.find('`', 1);
    if (end == std::string_view::npos) refuse_unclosed('`');
    return end + 1;
  }
  if (rest[0] != '$' || rest.size() == 1) return 0;
  if (is_one_of(rest[1], "({")) return bracketed_length(rest, 1);
  return is_name_letter(rest[1]) || is_one_of(rest[1], "@*#?$!") ? 2 : 0;
}

/// Manuals write <model>, which a shell would take for two redirections.
std::size_t placeholder_length(std::string_view rest) {
  if (rest.size() < 3 || rest[0] != '<' || !is_name_letter(rest[1])) return 0;
  const std::size_t end = rest.find_first_of("<>\n", 1);
  return end != std::string_view::npos && rest[end] == '>' && rest[end - 1] != ' ' ? end + 1 : 0;
}

void move_letters(std::string_view& rest, std::size_t length, ShellWord& word) {
  word.text += rest.substr(0, length);
  rest.remove_prefix(length);
}

void take_double_quoted(std::string_view& rest, ShellWord& word) {
  for (rest.remove_prefix(1); !rest.starts_with('"');) {
    if (rest.empty()) refuse_unclosed('"');
    if (rest.starts_with("\\\n") || rest.starts_with("\\\r\n")) {
      rest.remove_prefix(rest.find('\n') + 1);
    } else if (rest[0] == '\\' && rest.size() > 1 && is_one_of(rest[1], "$`\"\\")) {
      rest.remove_prefix(1);
      move_letters(rest, 1, word);
    } else {
      const std::size_t length = expansion_length(rest);
      word.is_unknown = word.is_unknown || length > 0;
      move_letters(rest, std::max<std::size_t>(length, 1), word);
    }
  }
  rest.remove_prefix(1);
}

void take_single_quoted(std::string_view& rest, ShellWord& word) {
  const std::size_t end = rest.find('\'', 1);
  if (end == std::string_view::npos) refuse_unclosed('\'');
  word.text += rest.substr(1, end - 1);
  rest.remove_prefix(end + 1);
}

/// Adds the next piece of a word, and says whether there was one.
bool take_word_piece(std::string_view& rest, ShellWord& word) {
  if (rest.starts_with("\\\n")) {
    rest.remove_prefix(2);
  } else if (rest.empty() || continuation_length(rest) > 0 || rest.starts_with(no_break_space)) {
    return false;
  } else if (const std::size_t length = std::max(expansion_length(rest), placeholder_length(rest));
             length > 0) {
    word.is_unknown = true;
    move_letters(rest, length, word);
  } else if (rest[0] == '\'') {
    take_single_quoted(rest, word);
  } else if (rest[0] == '"') {
    take_double_quoted(rest, word);
  } else if (rest[0] == '(') {  // an unquoted regular expression, whose | must not cut off the flags after it
    move_letters(rest, bracketed_length(rest, 0), word);
  } else {
    if (is_one_of(rest[0], " \t\r\n;&|<>)")) return false;
    // Nobody escapes a letter, so such a backslash belongs to a Windows path.
    if (rest[0] == '\\' && is_one_of(rest[1], " \t!\"#$%&'()*+,/:;<=>?@[\\]^`{|}~-")) rest.remove_prefix(1);
    move_letters(rest, 1, word);
  }
  return true;
}

ShellWord take_shell_word(std::string_view& rest) {
  const std::string_view start = rest;
  ShellWord word;
  // Blogs and word processors turn two hyphens into a dash.
  for (const std::string_view dash : {"\u2013", "\u2014"}) {
    if (!rest.starts_with(dash)) continue;
    word.text = "--";
    rest.remove_prefix(dash.size());
  }
  std::string_view typed = start.substr(0, start.size() - rest.size());
  for (std::string_view before = rest; take_word_piece(rest, word); before = rest) {
    if (!before.starts_with("\\\n")) typed = start.substr(0, start.size() - rest.size());
  }
  word.typed = typed;
  return word;
}

/// The length of the blank, continuation or comment that `rest` starts with, or 0.
std::size_t gap_length(std::string_view rest) {
  if (const std::size_t length = continuation_length(rest); length > 0) return length;
  // A lone backslash is what is left of a continuation once the lines have been joined.
  if (is_one_of(rest[0], " \t\r") || rest.starts_with("\\ ")) return 1;
  if (rest.starts_with(no_break_space)) return no_break_space.size();
  if (rest.starts_with("`#")) return expansion_length(rest);
  return rest[0] == '#' ? std::min(rest.find('\n'), rest.size()) : 0;
}

/// Drops a redirection with its target, and says whether there was one.
bool skip_redirection(std::string_view& rest) {
  const std::size_t arrow = rest.size() > 1 && (is_digit(rest[0]) || rest[0] == '&') ? 1 : 0;
  if (!is_one_of(rest[arrow], "<>") || placeholder_length(rest.substr(arrow)) > 0) return false;
  rest.remove_prefix(std::min(rest.find_first_not_of("<>&|", arrow), rest.size()));
  if (rest.starts_with('-')) rest.remove_prefix(1);
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
  // Before a flag, ">" is the shell's prompt for a continued line.
  if (!rest.starts_with('-')) take_shell_word(rest);
  return true;
}

}  // namespace

std::vector<ShellCommand> split_commands(std::string_view text) {
  std::vector<ShellCommand> commands;
  bool is_open = false;
  while (!text.empty()) {
    if (skip_redirection(text)) continue;
    if (const std::size_t length = gap_length(text); length > 0) {
      text.remove_prefix(length);
    } else if (is_one_of(text[0], "\n;&|)") || (text[0] == '(' && !is_open)) {
      is_open = false;
      text.remove_prefix(1);
    } else {
      // No command starts with a flag: the line before has lost its backslash, or is a comment.
      if (commands.empty() || (!is_open && text[0] != '-')) commands.emplace_back();
      is_open = true;
      commands.back().push_back(take_shell_word(text));
    }
  }
  return commands;
}

}  // namespace tierline
