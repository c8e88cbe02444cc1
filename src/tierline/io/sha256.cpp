#include "tierline/io/sha256.hpp"

#include <array>
#include <stdexcept>

#include <fmt/core.h>
#include <openssl/evp.h>

namespace tierline {

namespace {

std::array<unsigned char, 32> digest_of(std::string_view bytes) {
  std::array<unsigned char, 32> digest{};
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    throw std::runtime_error("OpenSSL could not compute a SHA-256 digest");
  }
  return digest;
}

}  // namespace

std::string sha256(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : digest_of(bytes)) text += fmt::format("{:02x}", byte);
  return text;
}

std::string sha256_base64(std::string_view bytes) {
  const auto digest = digest_of(bytes);
  std::array<unsigned char, 45> text{};
  return {text.begin(), text.begin() + EVP_EncodeBlock(text.data(), digest.data(), digest.size())};
}

}  // namespace tierline
