#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "tierline/core/integer.hpp"
#include "tierline/io/byte_stream.hpp"
#include "tierline/io/encoding.hpp"

namespace tierline {

/// Streams a text file of any size, decoded as by decode_text and unpacked if it is in gzip's format. Its
/// errors name the file.
class LineReader {
 public:
  /// The path "-" is standard input.
  explicit LineReader(const std::filesystem::path& path) : m_bytes(path) {}
  explicit LineReader(ByteStream bytes) : m_bytes(std::move(bytes)) {}

  /// A line without its end, valid until the next call. Refuses one of over limits::line_bytes.
  std::optional<std::string_view> next();
  /// Makes next() give the last line once more, for a caller that only looked at it.
  void put_back();

  /// The text that has not been taken: at least so many bytes of it, or all. Valid until the next call.
  std::string_view ahead(std::size_t least);
  /// Takes so many of those bytes, whose lines are not counted.
  void skip(std::size_t bytes) { m_next += bytes; }

  /// From here on, lines lose what without_log_prefix() takes off.
  void drop_log_prefixes();
  /// The same, if the next two lines both have one.
  void drop_any_log_prefixes();
  /// It is shown each line that next() gives.
  void watch(std::function<void(std::string_view)> watcher) { m_watcher = std::move(watcher); }

  [[nodiscard]] const ByteStream& bytes() const { return m_bytes; }
  [[nodiscard]] const std::string& name() const { return m_bytes.name(); }
  /// The number of the last line, from 1.
  [[nodiscard]] Count line() const { return m_line; }
  /// "trace.csv:7"
  [[nodiscard]] std::string place() const;

 private:
  void read_more();
  void append_without_prefixes(std::string_view text);

  ByteStream m_bytes;
  TextDecoder m_decoder;
  std::string m_text;
  std::size_t m_last = 0;  ///< where the last line starts in m_text
  std::size_t m_next = 0;
  Count m_line = 0;
  bool m_is_drained = false;
  std::optional<std::string> m_line_start;  ///< while prefixes are dropped: too little of a line to tell
  bool m_is_within_line = false;
  std::function<void(std::string_view)> m_watcher;
};

}  // namespace tierline
