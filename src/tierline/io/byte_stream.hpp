#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "tierline/core/integer.hpp"

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib names it

namespace tierline {

/// Streams the bytes of a file of any size, unpacked if it is in gzip's format.
class ByteStream {
 public:
  /// The path "-" is standard input.
  explicit ByteStream(const std::filesystem::path& path);

  /// From now on, compressed data that stops short ends the stream, and is no error.
  void forgive_cut() { m_forgives_cut = true; }
  [[nodiscard]] bool is_cut_off() const { return m_is_cut_off; }

  /// The next piece, which is empty at the end. Errors do not name the file.
  std::string next();
  /// The piece that next() will give.
  std::string_view peek();

  [[nodiscard]] const std::string& name() const { return m_name; }

 private:
  std::string m_name;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> m_file;
  std::string m_piece;
  Count m_unpacked = 0;
  bool m_forgives_cut = false;
  bool m_is_cut_off = false;
};

}  // namespace tierline
