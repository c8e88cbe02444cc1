#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tierline/machine/machine.hpp"

namespace tierline {

std::string with_unit(Count count);
inline std::string with_unit(const std::string& text) { return text; }
std::string with_unit(Bytes size);
std::string with_unit(ByteRate rate);
std::string with_unit(FlopRate rate);
std::string with_unit(Seconds time);

/// Writes a device file, line by line.
class DeviceText {
 public:
  /// `origin` becomes a comment at the top.
  explicit DeviceText(std::string_view origin);

  void table(std::string_view name);
  void text(std::string_view key, std::string_view value);
  void count(std::string_view key, Count value);

  /// Nothing, for one that is unknown.
  template <class T>
  void figure(std::string_view key, const std::optional<T>& value, std::string_view source,
              Confidence confidence) {
    if (value) add_figure(key, with_unit(*value), source, confidence);
  }

  [[nodiscard]] const std::string& whole() const { return m_text; }

 private:
  void add_figure(std::string_view key, std::string_view value, std::string_view source,
                  Confidence confidence);

  std::string m_text;
};

}  // namespace tierline
