#pragma once

#include <bit>
#include <optional>
#include <string>
#include <string_view>

namespace tierline {

/// Turns the bytes of a text file into UTF-8 with "\n" line ends, plain spaces, no byte-order mark and no
/// colour codes. Takes UTF-8, UTF-16 in either byte order (PowerShell's redirects write it) and, failing
/// those, Latin-1.
std::string decode_text(std::string_view bytes);

/// decode_text for a file that comes in pieces, which may be cut anywhere.
class TextDecoder {
 public:
  std::string decode(std::string_view piece, bool is_last);

 private:
  std::string without_colours(std::string text, bool is_last);

  std::string m_held;    ///< bytes whose meaning depends on those that follow
  std::string m_escape;  ///< the start of a colour code
  std::optional<std::endian> m_utf16;
  bool m_has_begun = false;
  bool m_is_after_return = false;
};

}  // namespace tierline
