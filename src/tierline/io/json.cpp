#include "tierline/io/json.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

/// Builds a Json value from RapidJSON's events. nlohmann's own parser rejects Infinity and NaN.
class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  Json take() { return std::move(m_open.front().value.front()); }

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON names these.
  bool Null() { return add(nullptr); }
  bool Bool(bool value) { return add(value); }
  bool Int(int value) { return add(value); }
  bool Uint(unsigned value) { return add(value); }
  bool Int64(std::int64_t value) { return add(value); }
  bool Uint64(std::uint64_t value) { return add(value); }
  bool Double(double value) { return add(value); }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return add(std::string(text, size));
  }
  bool StartObject() { return open(Json::object()); }
  bool StartArray() { return open(Json::array()); }
  bool EndObject(rapidjson::SizeType /*members*/) { return close(); }
  bool EndArray(rapidjson::SizeType /*elements*/) { return close(); }
  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    m_open.back().key.assign(text, size);
    return true;
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  struct Container {
    Json value;
    std::string key;  ///< of the member being read
  };

  bool add(Json value) {
    auto& [container, key] = m_open.back();
    if (container.is_array()) {
      container.push_back(std::move(value));
      return true;
    }
    if (const auto earlier = container.find(key); earlier != container.end() && *earlier != value) {
      throw InputError(fmt::format("{} is given twice, as {} and as {}", in_quotes(key), describe(*earlier),
                                   describe(value)),
                       "remove one of them");
    }
    container[key] = std::move(value);
    return true;
  }

  bool open(Json container) {
    if (std::ssize(m_open) > limits::nesting) {
      throw InputError(fmt::format("nesting is over the limit of {} levels", limits::nesting),
                       "check that it is the right file");
    }
    m_open.push_back({std::move(container), {}});
    return true;
  }

  bool close() {
    Json container = std::move(m_open.back().value);
    m_open.pop_back();
    return add(std::move(container));
  }

  std::vector<Container> m_open{{Json::array(), {}}};
};

[[noreturn]] void throw_syntax_error(std::string_view text, const rapidjson::ParseResult& result) {
  const std::string_view before = text.substr(0, result.Offset());
  const auto line = 1 + std::ranges::count(before, '\n');
  // A file cut inside a string or a word is reported from where that began, on the last line.
  const std::string_view rest = trimmed(text.substr(before.size()));
  if (trimmed(text).starts_with('{') && rest.find_first_of("\n}") == std::string_view::npos) {
    throw InputError(fmt::format("the JSON is cut off at line {}", line),
                     "the file is truncated: download or save it again");
  }
  std::string_view reason = rapidjson::GetParseError_En(result.Code());
  if (reason.ends_with('.')) reason.remove_suffix(1);
  throw InputError(
      fmt::format("not valid JSON at line {}, near {}: {}", line,
                  in_quotes(rest.substr(0, std::min<std::size_t>(rest.find('\n'), 40))), lower_case(reason)),
      "correct that line, or check that it is the right file");
}

}  // namespace

Json parse_json_object(const Document& document) {
  return within(document.name, [&] {
    if (trimmed(document.text).empty()) throw InputError("the file is empty", "download or save it again");
    constexpr unsigned flags = rapidjson::kParseNanAndInfFlag | rapidjson::kParseCommentsFlag |
                               rapidjson::kParseTrailingCommasFlag | rapidjson::kParseFullPrecisionFlag;
    TreeBuilder builder;
    rapidjson::StringStream stream(document.text.c_str());
    const rapidjson::ParseResult result = rapidjson::Reader().Parse<flags>(stream, builder);
    if (result.IsError()) throw_syntax_error(document.text, result);
    Json root = builder.take();
    if (!root.is_object()) {
      throw InputError(fmt::format("it holds {}, not a JSON object", describe(root)),
                       "check that it is the right file");
    }
    return root;
  });
}

std::string describe(const Json& value) {
  if (value.is_object()) return "an object";
  if (value.is_array()) return "a list";
  if (value.is_string()) return in_quotes(value.get_ref<const std::string&>());
  return value.is_number_float() ? fmt::format("{:#}", value.get<double>()) : value.dump();
}

}  // namespace tierline
