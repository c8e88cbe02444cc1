#pragma once

#include <string>
#include <string_view>

namespace tierline {

/// `word` as a POSIX shell must be given it to take it for one word, unchanged.
std::string shell_word(std::string_view word);

}  // namespace tierline
