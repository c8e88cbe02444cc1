#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/core/error.hpp"
#include "tierline/engine/launch.hpp"
#include "tierline/engine/launch_program.hpp"

namespace tierline {

/// Whether `word` is in `list`, whose items are separated by spaces.
bool is_listed(std::string_view word, std::string_view list);

enum class FlagValues : std::uint8_t { none, one, several };

/// A flag of an engine. Those that change nothing in a prediction need no entry.
struct EngineFlag {
  std::string_view names;  ///< separated by spaces; readers ask for the first
  FlagValues values = FlagValues::one;
  std::string_view effect;     ///< what a prediction misses if it is not used; it follows the flag in a note
  std::string_view harmless;   ///< values that have no such effect
  std::string_view opposites;  ///< short forms of --no-NAME
  std::string_view variable;   ///< sets it from the environment
};

struct FlagGrammar {
  std::span<const EngineFlag> flags;
  bool is_argparse = false;  ///< long flags may be cut short, and the model may stand alone
};

/// A flag as the line gives it.
struct GivenFlag {
  const EngineFlag* known = nullptr;
  std::string name;  ///< as typed; empty for a word that belongs to no flag
  std::string key;   ///< what follows the dot in --speculative-config.method
  std::vector<ShellWord> values;
  bool is_joined = false;  ///< its first value followed "="
  bool is_negated = false;
  bool is_variable = false;
  bool is_used = false;
};

/// Groups the words of `call` into flags, after those that its variables set. A model that stands alone
/// becomes a --model.
std::vector<GivenFlag> group_flags(const EngineCall& call, const FlagGrammar& grammar);

/// `flag` as typed, with secrets masked, and without its value if that came from the environment.
std::string shown_flag(const GivenFlag& flag);

/// Hands out the values of flags, and remembers which were asked for. The last of a repeated flag counts.
class FlagReader {
 public:
  FlagReader(const EngineCall& call, const FlagGrammar& grammar) : m_given(group_flags(call, grammar)) {}

  /// Every use of a flag, for those whose uses add up.
  std::vector<GivenFlag> take_all(std::string_view name);
  /// Nothing if the switch is absent. A value such as "off" turns it off.
  std::optional<bool> is_on(std::string_view name);

  /// `parse` of the flag's value, with the flag named in any error.
  template <class Parse>
  auto value(std::string_view name, const Parse& parse) -> std::optional<decltype(parse(std::string()))> {
    const std::vector<GivenFlag> uses = take_all(name);
    if (uses.empty()) return std::nullopt;
    const std::string found = value_of(uses.back());
    return within(uses.back().name, [&] { return parse(found); });
  }
  std::optional<std::string> text(std::string_view name);
  /// Nothing for a value listed in `automatic`, which leaves the choice to the engine.
  std::optional<Count> count(std::string_view name, Count least, Count most, std::string_view automatic = "");

  /// Lists a flag as ignored after all, with a note on its `effect` if it has one.
  void put_back(std::string_view name, std::string_view effect = "");
  void note(std::string_view sentence);

  [[nodiscard]] ReadLaunch finish(Launch launch) const;

  /// Throws InputError if there is none, or if only a shell could tell it.
  static std::string value_of(const GivenFlag& flag);

 private:
  std::vector<GivenFlag> m_given;
  std::vector<std::string> m_notes;
};

/// A number from 0 to `most`, as Python and C write them.
double parse_engine_real(std::string_view text, double most);
/// A whole number, with vLLM's suffixes: k, m and g are powers of 1,000, and K, M and G of 1,024.
Count parse_engine_count(std::string_view text, Count least, Count most);

}  // namespace tierline
