#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tierline {

/// How a list reads an entry that does not start with "re:".
enum class NameMatching : std::uint8_t {
  exact,     ///< a module's whole name or its class, as in compressed-tensors
  fragments  ///< a run of whole components of the name, in which "*" stands for anything
};

/// A quantizer's list of modules, which remembers the entries that have matched.
class ModuleList {
 public:
  /// Throws InputError for a regular expression that cannot be evaluated as Python would, or not quickly.
  ModuleList(std::vector<std::string> entries, NameMatching matching);

  /// The first entry that names the module.
  std::optional<std::size_t> find(std::string_view name, std::string_view type);

  [[nodiscard]] bool empty() const { return m_entries.empty(); }
  [[nodiscard]] std::vector<std::string> unmatched() const;
  /// Whether some entry picks experts by number.
  [[nodiscard]] bool numbers_experts() const { return m_numbers_experts; }

 private:
  struct Expression;  // keeps <regex> out of this header
  struct Pattern {
    std::size_t entry = 0;
    std::vector<std::string> pieces;  ///< text that a name must hold, in this order
    std::shared_ptr<const Expression> expression;
  };

  std::vector<std::string> m_entries;
  NameMatching m_matching;
  /// Lists run to hundreds of plain names, so those are looked up by their hash.
  std::unordered_multimap<std::size_t, std::size_t> m_plain;
  std::vector<Pattern> m_patterns;
  std::vector<bool> m_matched;
  bool m_numbers_experts = false;
};

}  // namespace tierline
