#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/core/limits.hpp"
#include "tierline/io/json.hpp"

namespace tierline {

/// Typed access to an object of a config.json, which must outlive it. A key is also looked for under the
/// other names that families give it. One that is absent takes its default; one that is null has no value.
class Config {
 public:
  /// Each default that stands in for an absent key is added to `notes`.
  Config(const Json& object, std::vector<std::string>& notes, const Json* defaults = nullptr)
      : m_object(&object), m_notes(&notes), m_defaults(defaults) {}

  /// Whether the file itself has the key, even as null.
  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] const Json* find(std::string_view key) const;

  [[nodiscard]] Count count(std::string_view key, Count most = limits::width) const;
  [[nodiscard]] std::optional<Count> find_count(std::string_view key, Count least = 1,
                                                Count most = limits::width) const;
  /// For a key whose default follows from others.
  [[nodiscard]] std::optional<Count> nullable_count(std::string_view key,
                                                    std::optional<Count> if_absent) const;
  [[nodiscard]] std::optional<double> find_number(std::string_view key) const;
  /// False unless the key is true.
  [[nodiscard]] bool flag(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> find_text(std::string_view key) const;
  [[nodiscard]] std::optional<std::vector<std::string>> find_texts(std::string_view key) const;
  [[nodiscard]] std::optional<std::vector<Count>> find_counts(std::string_view key) const;
  [[nodiscard]] std::optional<Config> find_object(std::string_view key) const;

 private:
  [[nodiscard]] const Json* stated(std::string_view key) const;
  void note_default(std::string_view key, const std::string& value) const;

  const Json* m_object;
  std::vector<std::string>* m_notes;
  const Json* m_defaults;
};

}  // namespace tierline
