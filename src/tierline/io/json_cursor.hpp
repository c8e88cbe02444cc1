#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tierline/io/lines.hpp"

namespace tierline {

/// A value that a JsonCursor has read, valid until it reads on. What it holds follows it in memory.
struct JsonNode {
  enum class Type : std::uint8_t { null, flag, number, text, list, object };

  std::string_view key;    ///< empty in a list
  std::string_view text;   ///< a number as it is written, so that none is rounded
  std::uint32_t size = 1;  ///< nodes, with itself
  Type type = Type::null;
};

/// The members of an object, or the elements of a list.
class JsonChildren {
 public:
  struct Iterator {
    const JsonNode* node;

    const JsonNode& operator*() const { return *node; }
    void operator++() { node += node->size; }
    friend bool operator==(Iterator, Iterator) = default;
  };

  explicit JsonChildren(const JsonNode& parent) : m_parent(&parent) {}
  [[nodiscard]] Iterator begin() const { return {m_parent + 1}; }
  [[nodiscard]] Iterator end() const { return {m_parent + m_parent->size}; }

 private:
  const JsonNode* m_parent;
};

/// A null where there is no such member.
inline const JsonNode& member_of(const JsonNode& object, std::string_view key) {
  static constexpr JsonNode absent;
  for (const JsonNode& member : JsonChildren(object)) {
    if (member.key == key) return member;
  }
  return absent;
}
/// Of a number, or of text that holds one. Nothing for Infinity and NaN.
std::optional<double> number_in(const JsonNode& node);
std::optional<Count> count_in(const JsonNode& node);

/// The text ended within a value.
struct JsonCutOff : std::exception {};

/// Walks JSON of any size: the caller steps into the outer lists and objects, and reads what is in them a
/// value at a time. It takes Infinity and NaN, as Python writes them, and a comma after the last element.
/// Errors name the file, but quote nothing of it.
class JsonCursor {
 public:
  /// From where `lines` stands, which must outlive it.
  explicit JsonCursor(LineReader& lines) : m_lines(&lines) {}

  /// The first character of the next value; nothing at the end.
  std::optional<char> peek();
  /// Steps into a list or an object, if the next value starts with this `bracket`.
  bool enter(char bracket);
  /// Whether another element or member follows. If not, it steps out.
  bool has_more();
  /// That of the next member.
  std::string key();
  /// Refuses a value of over limits::line_bytes.
  const JsonNode& read();
  /// The same for one of a list of objects that each start with `first_key`. One that is damaged gives null,
  /// and is passed over.
  const JsonNode* read_unless_damaged(std::string_view first_key);
  /// As read(), for a value of any size whose parts are within that limit.
  void skip();

  /// Leaves `lines` after the last value.
  void finish();

 private:
  bool refill();
  /// On a fault, it gives the reason and stands where that is.
  const char* parse();
  [[noreturn]] void refuse(std::string_view reason) const;

  LineReader* m_lines;
  std::string m_scratch;  ///< a copy of the text ahead, which parsing overwrites
  std::size_t m_next = 0;
  Count m_passed = 0;
  std::vector<JsonNode> m_nodes;
  std::vector<std::uint32_t> m_open;
};

}  // namespace tierline
