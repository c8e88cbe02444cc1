#pragma once

#include <string>
#include <string_view>

namespace tierline {

/// The SHA-256 digest of `bytes`, as 64 lower-case hexadecimal digits.
std::string sha256(std::string_view bytes);
std::string sha256_base64(std::string_view bytes);

}  // namespace tierline
