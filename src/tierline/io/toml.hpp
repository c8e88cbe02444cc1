#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <toml++/toml.h>

#include "tierline/core/error.hpp"
#include "tierline/core/integer.hpp"
#include "tierline/io/document.hpp"

namespace tierline {

toml::table parse_toml(const Document& document);

/// A value in a parsed TOML file, which must outlive it. Reading it as what it is not throws an InputError
/// that names the file, the line and the key. Nothing is converted: 1.0 and true are not integers.
class TomlField {
 public:
  explicit TomlField(const toml::node& node, std::string path = {})
      : m_node(&node), m_path(std::move(path)) {}

  [[nodiscard]] bool is_table() const { return m_node->is_table(); }
  [[nodiscard]] bool is_text() const { return m_node->is_string(); }
  [[nodiscard]] bool is_list() const { return m_node->is_array(); }
  [[nodiscard]] bool is_boolean() const { return m_node->is_boolean(); }
  [[nodiscard]] bool is_integer() const { return m_node->is_integer(); }

  [[nodiscard]] Count integer(Count least = 0, Count most = max_count) const;
  /// With or without a fraction.
  [[nodiscard]] double number(double least, double most) const;
  [[nodiscard]] bool boolean() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::vector<TomlField> list() const;

  [[nodiscard]] std::vector<std::string> keys() const;
  /// A member of this table.
  [[nodiscard]] std::optional<TomlField> find(std::string_view key) const;
  [[nodiscard]] TomlField at(std::string_view key) const;

  /// Refuses any other key in this table: a misspelt one would otherwise be ignored in silence.
  void allow_only(std::span<const std::string_view> keys) const;

  /// Refuses a file whose `format_version` is later than `latest`. A file without one is version 1.
  void require_version(Count latest) const;

  /// Such as "a100.toml:12: memory.bandwidth".
  [[nodiscard]] std::string place() const;

 private:
  [[nodiscard]] const toml::table& table() const;
  [[noreturn]] void refuse(std::string_view expected, std::string remedy) const;

  const toml::node* m_node;
  std::string m_path;
};

}  // namespace tierline
