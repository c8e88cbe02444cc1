#include "tierline/io/encoding.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "tierline/core/error.hpp"
#include "tierline/core/text.hpp"

namespace tierline {
namespace {

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  unsigned tails = 1 + (code >= 0x800 ? 1U : 0U) + (code >= 0x10000 ? 1U : 0U);
  text += static_cast<char>((0xFF80U >> tails) | (code >> (6 * tails)));
  while (tails-- > 0) text += static_cast<char>(0x80U | ((code >> (6 * tails)) & 0x3FU));
}

/// Without a byte-order mark, the zero half of a first ASCII character gives UTF-16 away.
std::optional<std::endian> utf16_order(std::string_view bytes) {
  if (bytes.size() < 2) return std::nullopt;
  if (bytes.starts_with("\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0)) return std::endian::little;
  if (bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[1] != 0)) return std::endian::big;
  return std::nullopt;
}

std::string from_utf16(std::string_view bytes, std::endian order) {
  const std::size_t high = order == std::endian::big ? 0 : 1;
  const auto unit = [&](std::size_t i) -> char32_t {
    if (i + 1 >= bytes.size()) return 0;
    return (static_cast<unsigned char>(bytes[i + high]) * 256U) +
           static_cast<unsigned char>(bytes[i + 1 - high]);
  };
  std::string text;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    char32_t code = unit(i);
    if ((code & 0xFC00U) == 0xD800 && (unit(i + 2) & 0xFC00U) == 0xDC00) {
      i += 2;
      code = 0x10000 + ((code & 0x3FFU) << 10U) + (unit(i) & 0x3FFU);
    }
    const bool is_lone_surrogate = code >= 0xD800 && code <= 0xDFFF;
    append_utf8(text, is_lone_surrogate ? U'\uFFFD' : code);
  }
  return text;
}

std::string from_utf8_or_latin1(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::size_t length = utf8_length(bytes);
    if (length == 0) append_utf8(text, static_cast<unsigned char>(bytes.front()));
    text += bytes.substr(0, length);
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

/// No-break spaces come with text that was copied from a web page.
std::string with_plain_spacing(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const bool is_no_break_space = text.starts_with("\u00A0");
    const char letter = text.front() == '\r' ? '\n' : text.front();
    result += is_no_break_space ? ' ' : letter;
    text.remove_prefix(is_no_break_space || text.starts_with("\r\n") ? 2 : 1);
  }
  return result;
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const auto order = utf16_order(bytes);
  const std::string text = order ? from_utf16(bytes, *order) : from_utf8_or_latin1(bytes);
  if (bytes.starts_with("\x1F\x8B"))
    throw InputError("the file is compressed", "unpack it with gunzip first");
  if (text.find('\0') != std::string::npos) {
    throw InputError("this is a binary file", "give a text file, in UTF-8 or UTF-16");
  }
  const std::size_t start = text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
  return with_plain_spacing(std::string_view(text).substr(start));
}

}  // namespace tierline
