#pragma once

#include <string>
#include <string_view>

namespace tierline {

/// Turns the bytes of a text file into UTF-8 with "\n" line ends, plain spaces and no byte-order mark. Takes
/// UTF-8, UTF-16 in either byte order (PowerShell's redirects write it) and, failing those, Latin-1.
std::string decode_text(std::string_view bytes);

}  // namespace tierline
