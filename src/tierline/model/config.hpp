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
  explicit Config(const Json& object) : m_object(&object) {}

  [[nodiscard]] bool has(std::string_view key) const;
  [[nodiscard]] const Json* find(std::string_view key) const;

  [[nodiscard]] Count count(std::string_view key, Count most = limits::width) const;
  [[nodiscard]] std::optional<Count> find_count(std::string_view key, Count least = 1,
                                                Count most = limits::width) const;
  /// `if_absent` for a missing key; nothing for null.
  [[nodiscard]] std::optional<Count> nullable_count(std::string_view key,
                                                    std::optional<Count> if_absent) const;
  [[nodiscard]] std::optional<double> find_number(std::string_view key) const;
  /// False unless the key is true.
  [[nodiscard]] bool flag(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> find_text(std::string_view key) const;
  [[nodiscard]] std::optional<std::vector<std::string>> find_texts(std::string_view key) const;
  [[nodiscard]] std::optional<Config> find_object(std::string_view key) const;

 private:
  const Json* m_object;
};

}  // namespace tierline
