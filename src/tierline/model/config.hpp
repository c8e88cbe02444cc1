#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/core/limits.hpp"
#include "tierline/io/json.hpp"

namespace tierline {

/// Typed access to an object of a config.json, which must outlive it. Transformers treats a key that is
/// absent differently from one that is null, so the `find_` functions cover both and `has` tells them apart.
class Config {
 public:
  /// Each default that stands in for an absent key is added to `defaults`.
  Config(const Json& object, std::vector<std::string>& defaults) : m_object(&object), m_defaults(&defaults) {}

  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] const Json* find(std::string_view key) const;

  [[nodiscard]] Count count(std::string_view key, Count most = limits::width) const;
  [[nodiscard]] std::optional<Count> find_count(std::string_view key, Count least = 1,
                                                Count most = limits::width) const;
  /// `if_absent` for a missing key, which is noted; nothing for null.
  [[nodiscard]] std::optional<Count> nullable_count(std::string_view key,
                                                    std::optional<Count> if_absent) const;
  [[nodiscard]] std::optional<double> find_number(std::string_view key) const;
  /// For a key that configs of the family usually state, so that its absence is noted.
  [[nodiscard]] bool stated_flag(std::string_view key, bool if_absent) const;
  /// False unless the key is true.
  [[nodiscard]] bool flag(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> find_text(std::string_view key) const;
  [[nodiscard]] std::optional<std::vector<std::string>> find_texts(std::string_view key) const;
  [[nodiscard]] std::optional<Config> find_object(std::string_view key) const;

 private:
  void note_default(std::string_view key, const std::string& value) const;

  const Json* m_object;
  std::vector<std::string>* m_defaults;
};

}  // namespace tierline
