#pragma once

#include <optional>
#include <string>
#include <variant>

#include "tierline/core/display.hpp"
#include "tierline/core/names.hpp"

namespace tierline {

/// A cell that does not apply: empty in text, absent from JSON.
struct Blank {};
/// A cell whose value is not known: "-" in text, null in JSON. It is never zero.
struct Unknown {};

/// One thing with two names: a stable one for programs, and one for people.
struct Label {
  std::string id;
  std::string text;
};

/// A share drawn as a bar, for people only.
struct Bar {
  double share = 0;
};

/// A cell keeps its type until it is rendered, so every format shows the same numbers.
using Value =
    std::variant<Blank, Unknown, bool, Count, std::string, Label, Bar, Bytes, Traffic, Flops, Seconds,
                 ByteRate, FlopRate, TokenRate, RequestRate, Intensity, Share, Factor, Amount>;

template <class T>
Value or_unknown(const std::optional<T>& value) {
  return value ? Value(*value) : Value(Unknown{});
}

inline Value text_or_unknown(const std::string& text) { return text.empty() ? Value(Unknown{}) : text; }

template <class Enum>
Value name_value(Enum value) {
  return std::string(name_of(value));
}

template <class... Kinds>
Value as_value(const std::variant<Kinds...>& held) {
  return std::visit([](const auto& value) { return Value(value); }, held);
}

/// As people see it. Text from the user's files is made printable.
std::string display(const Value& value);

std::optional<double> number_of(const Value& value);
inline bool is_number(const Value& value) { return number_of(value).has_value(); }

/// A value of the same type as `unit`.
Value with_number(Value unit, double number);

}  // namespace tierline
