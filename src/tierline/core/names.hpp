#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tierline {

/// The place of `text` among `names`, ignoring case and separators. Two digits stay apart, so that
/// "qwen3-17b" is not taken for "qwen3-1.7b".
std::optional<std::size_t> find_name(std::string_view text, std::span<const std::string_view> names);

/// "did you mean a or b?" for the names nearest to `text`, or nothing if none is near.
std::optional<std::string> suggest(std::string_view text, std::span<const std::string_view> names);

/// A suggestion if there is one, else the list of names.
std::string suggest_or_list(std::string_view text, std::span<const std::string_view> names);

/// Like find_name, but throws InputError for an unknown name. `kind` says what the names are names of.
std::size_t require_name(std::string_view text, std::span<const std::string_view> names,
                         std::string_view kind);

/// The name of each item, for the functions above.
template <class Items, class Member>
std::vector<std::string_view> names_in(const Items& items, Member name) {
  std::vector<std::string_view> names;
  names.reserve(std::size(items));
  for (const auto& item : items) names.emplace_back(item.*name);
  return names;
}

// An enum gets its names from a function beside it, which lists them in order:
//   constexpr auto names_of(Colour) { return make_names("red", "green"); }

template <class... Text>
constexpr std::array<std::string_view, sizeof...(Text)> make_names(const Text*... names) {
  return {names...};
}

template <class Enum>
inline constexpr auto enum_names = names_of(Enum{});

template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return enum_names<Enum>[static_cast<std::size_t>(value)];
}

template <class Enum>
Enum parse_name(std::string_view text, std::string_view kind) {
  return static_cast<Enum>(require_name(text, enum_names<Enum>, kind));
}

/// Every value of an enum, in order.
template <class Enum>
inline constexpr auto every = [] {
  std::array<Enum, enum_names<Enum>.size()> values{};
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<Enum>(i);
  return values;
}();

/// One T for each value of an enum.
template <class Enum, class T>
struct EnumMap {
  std::array<T, enum_names<Enum>.size()> values{};

  constexpr T& operator[](Enum key) { return values[static_cast<std::size_t>(key)]; }
  constexpr const T& operator[](Enum key) const { return values[static_cast<std::size_t>(key)]; }
};

}  // namespace tierline
