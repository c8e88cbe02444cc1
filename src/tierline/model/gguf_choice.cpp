#include "tierline/model/gguf_choice.hpp"

#include <algorithm>
#include <map>

#include "tierline/core/text.hpp"

namespace tierline {
namespace {

constexpr std::string_view variant_separators = "-./";

/// The stem of a GGUF file's path, and how many files make up its set.
std::pair<std::string, int> stem_and_parts(std::string_view file) {
  file.remove_suffix(std::string_view(".gguf").size());
  constexpr std::string_view pattern = "-#####-of-#####";
  const std::size_t start = file.size() - std::min(file.size(), pattern.size());
  const bool is_split = std::ranges::equal(file.substr(start), pattern, [](char letter, char wanted) {
    return wanted == '#' ? is_digit(letter) : letter == wanted;
  });
  if (!is_split) return {std::string(file), 1};
  return {std::string(file.substr(0, start)), std::stoi(std::string(file.substr(file.size() - 5)))};
}

bool holds_a_model(const std::string& file) {
  const std::string name = lower_case(split(file, '/').back());
  // A model made with an importance matrix may say "imatrix" too, but then beside a type such as Q4_0.
  const auto starts_type = [](char letter, char next) { return letter == 'q' && is_digit(next); };
  const bool is_matrix = name.find("imatrix") != std::string::npos &&
                         std::ranges::adjacent_find(name, starts_type) == name.end();
  return name.ends_with(".gguf") && !name.starts_with('.') && name.find("mmproj") == std::string::npos &&
         !is_matrix;
}

bool ends_with_variant(const std::string& stem, const std::string& variant) {
  if (!stem.ends_with(variant)) return false;
  const std::size_t start = stem.size() - variant.size();
  return start == 0 || stem[start - 1] == '_' ||
         variant_separators.find(stem[start - 1]) != std::string_view::npos;
}

bool has_variant_inside(const std::string& stem, const std::string& variant) {
  for (std::size_t end = 0; (end = stem.find_first_of(variant_separators, end + 1)) != std::string::npos;) {
    if (ends_with_variant(stem.substr(0, end), variant)) return true;
  }
  return false;
}

}  // namespace

std::vector<GgufChoice> gguf_choices(const std::vector<std::string>& files) {
  std::map<std::pair<std::string, int>, std::vector<std::string>> sets;
  for (const std::string& file : files) {
    if (holds_a_model(file)) sets[stem_and_parts(file)].push_back(file);
  }
  std::vector<GgufChoice> choices;
  for (const auto& [key, parts] : sets) {
    // A large model is often published both whole and split, which is no choice to put to the user.
    const GgufChoice choice{parts.front(), key.first, std::ssize(parts) == key.second};
    if (choices.empty() || choices.back().stem != choice.stem) choices.push_back(choice);
  }
  return choices;
}

std::vector<GgufChoice> choices_named(const std::vector<GgufChoice>& choices, std::string_view variant) {
  if (variant.empty()) return choices;
  const std::string wanted = lower_case(variant);
  std::vector<GgufChoice> by_file;
  std::vector<GgufChoice> by_ending;
  std::vector<GgufChoice> by_middle;
  for (const GgufChoice& choice : choices) {
    const std::string stem = lower_case(choice.stem);
    if (choice.file == variant) by_file.push_back(choice);
    if (ends_with_variant(stem, wanted)) by_ending.push_back(choice);
    if (has_variant_inside(stem, wanted)) by_middle.push_back(choice);
  }
  if (!by_file.empty()) return by_file;
  return by_ending.empty() ? by_middle : by_ending;
}

std::vector<std::string> variant_names(const std::vector<GgufChoice>& choices) {
  std::vector<std::string> names;
  for (const GgufChoice& choice : choices) {
    std::string name = choice.file;
    for (std::size_t start = choice.stem.size(); start-- > 1;) {
      if (variant_separators.find(choice.stem[start - 1]) == std::string_view::npos) continue;
      if (choices_named(choices, choice.stem.substr(start)).size() != 1) continue;
      name = choice.stem.substr(start);
      break;
    }
    names.push_back(printable(name));
  }
  return names;
}

}  // namespace tierline
