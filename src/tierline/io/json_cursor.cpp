#include "tierline/io/json_cursor.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

void require_shallow(std::size_t depth) {
  if (depth < limits::nesting) return;
  throw InputError(fmt::format("nesting is over the limit of {} levels", limits::nesting),
                   "check that it is the right file");
}

// NOLINTBEGIN(readability-identifier-naming): RapidJSON names the members of handlers.
struct NodeLister : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, NodeLister> {
  using Type = JsonNode::Type;
  using Size = rapidjson::SizeType;

  std::vector<JsonNode>* nodes = nullptr;
  std::vector<std::uint32_t>* open = nullptr;
  std::string_view key;

  /// Field by field: a node that is made whole and then copied takes twice as long.
  bool add(Type type, std::string_view text = {}) {
    JsonNode& node = nodes->emplace_back();
    node.key = std::exchange(key, {});
    node.text = text;
    node.type = type;
    return true;
  }
  bool start(Type type) {
    require_shallow(open->size());
    open->push_back(static_cast<std::uint32_t>(nodes->size()));
    return add(type);
  }
  [[nodiscard]] bool end() const {
    (*nodes)[open->back()].size = static_cast<std::uint32_t>(nodes->size()) - open->back();
    open->pop_back();
    return true;
  }

  bool Default() { return add(Type::null); }
  bool Bool(bool value) { return add(Type::flag, value ? "1" : "0"); }
  bool RawNumber(const char* text, Size size, bool /*copy*/) { return add(Type::number, {text, size}); }
  bool String(const char* text, Size size, bool /*copy*/) { return add(Type::text, {text, size}); }
  bool Key(const char* text, Size size, bool /*copy*/) {
    key = {text, size};
    return true;
  }
  bool StartObject() { return start(Type::object); }
  bool StartArray() { return start(Type::list); }
  [[nodiscard]] bool EndObject(Size /*members*/) const { return end(); }
  [[nodiscard]] bool EndArray(Size /*elements*/) const { return end(); }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

std::optional<double> number_in(const JsonNode& node) {
  const auto value = whole_text_as<double>(node.text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<Count> count_in(const JsonNode& node) {
  if (const auto count = whole_text_as<Count>(node.text)) return count;
  const double value = number_in(node).value_or(0.5);
  return value == std::floor(value) && std::abs(value) < 0x1p53 ? std::optional<Count>(value) : std::nullopt;
}

/// Starts the copy anew at the next value, with more text than it had.
bool JsonCursor::refill() {
  constexpr std::size_t least_bytes = std::size_t{1} << 18U;
  const std::size_t left = m_scratch.size() - m_next;
  if (left > limits::line_bytes) {
    throw InputError(fmt::format("{}: a JSON value is over the limit of {} MiB", m_lines->name(),
                                 limits::line_bytes >> 20U),
                     "check that it is the right file");
  }
  finish();
  const std::size_t wanted = std::clamp<std::size_t>(2 * left, least_bytes, limits::line_bytes + 1);
  m_scratch = m_lines->ahead(wanted).substr(0, wanted);
  return m_scratch.size() > left;
}

void JsonCursor::finish() {
  m_lines->skip(m_next);
  m_passed += static_cast<Count>(std::exchange(m_next, 0));
  m_scratch.clear();
}

void JsonCursor::refuse(std::string_view reason) const {
  if (reason.ends_with('.')) reason.remove_suffix(1);
  throw InputError(fmt::format("{}: not valid JSON after {} bytes: {}", m_lines->name(),
                               m_passed + static_cast<Count>(m_next), lower_case(reason)),
                   "export or download the file again");
}

std::optional<char> JsonCursor::peek() {
  do {
    for (; m_next < m_scratch.size(); ++m_next) {
      if (const char letter = m_scratch[m_next]; letter != ' ' && letter != '\n' && letter != '\t')
        return letter;
    }
  } while (refill());
  return std::nullopt;
}

bool JsonCursor::enter(char bracket) {
  if (peek() != bracket) return false;
  ++m_next;
  return true;
}

bool JsonCursor::has_more() {
  enter(',');
  if (!peek()) throw JsonCutOff();
  return !enter(']') && !enter('}');
}

std::string JsonCursor::key() {
  const JsonNode& name = read();
  if (name.type != JsonNode::Type::text) refuse("a member has no name");
  std::string text(name.text);
  if (!peek()) throw JsonCutOff();
  if (!enter(':')) refuse("a colon is missing");
  return text;
}

const JsonNode& JsonCursor::read() {
  if (const char* fault = parse()) refuse(fault);
  return m_nodes.front();
}

const JsonNode* JsonCursor::read_unless_damaged(std::string_view first_key) {
  constexpr std::size_t longest_start = 64;
  if (parse() == nullptr) return m_nodes.data();
  const std::string key = fmt::format("\"{}\"", first_key);
  while (true) {
    const std::size_t brace = m_scratch.find('{', m_next);
    m_next = std::min(brace, m_scratch.size());
    if (m_next + longest_start > m_scratch.size() && refill()) continue;
    if (brace == std::string::npos) throw JsonCutOff();
    if (trimmed(std::string_view(m_scratch).substr(m_next + 1, longest_start)).starts_with(key))
      return nullptr;
    ++m_next;
  }
}

const char* JsonCursor::parse() {
  constexpr unsigned flags = rapidjson::kParseInsituFlag | rapidjson::kParseStopWhenDoneFlag |
                             rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseNanAndInfFlag |
                             rapidjson::kParseTrailingCommasFlag;
  if (!peek()) throw JsonCutOff();
  // A value that reaches the end of the copy may go on, so it is parsed again from a longer one.
  for (bool may_grow = true;; may_grow = refill()) {
    m_nodes.clear();
    m_open.clear();
    NodeLister lister{{}, &m_nodes, &m_open};
    rapidjson::InsituStringStream stream(&m_scratch[m_next]);
    const rapidjson::ParseResult result =
        within(m_lines->name(), [&] { return rapidjson::Reader().Parse<flags>(stream, lister); });
    const std::size_t end = m_next + stream.Tell();
    if (!result.IsError() && (end < m_scratch.size() || !may_grow)) {
      m_next = end;
      return nullptr;
    }
    // The longest word, -Infinity, and a pair of escapes can fail before their ends.
    constexpr std::size_t longest_token = 12;
    if (end + longest_token < m_scratch.size()) {
      m_next = std::max(end, m_next + 1);
      return rapidjson::GetParseError_En(result.Code());
    }
    if (!may_grow) throw JsonCutOff();
  }
}

void JsonCursor::skip() {
  std::vector<bool> is_object;
  do {
    if (!is_object.empty() && !has_more()) {
      is_object.pop_back();
      continue;
    }
    if (!is_object.empty() && is_object.back()) key();
    const bool opens_object = enter('{');
    if (opens_object || enter('[')) {
      within(m_lines->name(), [&] { require_shallow(is_object.size()); });
      is_object.push_back(opens_object);
    } else {
      read();
    }
  } while (!is_object.empty());
}

}  // namespace tierline
