#include "tierline/io/encoding.hpp"

#include <algorithm>
#include <utility>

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

/// Without a branch for each byte, since traces are gigabytes of it.
bool is_ascii(std::string_view bytes) {
  unsigned char bits = 0;
  for (const char byte : bytes) bits |= static_cast<unsigned char>(byte);
  return bits < 0x80;
}

std::string from_utf8_or_latin1(std::string_view bytes) {
  if (is_ascii(bytes)) return std::string(bytes);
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
  if (text.find('\r') == std::string_view::npos && text.find('\xC2') == std::string_view::npos)
    return std::string(text);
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

/// How many bytes at the end may be the start of a longer character.
std::size_t unfinished_bytes(std::string_view bytes, std::optional<std::endian> utf16) {
  const auto from_end = [&](std::size_t i) { return static_cast<unsigned char>(bytes[bytes.size() - i]); };
  if (utf16) {
    const std::size_t odd = bytes.size() % 2;
    const bool is_high_surrogate = (from_end(odd + (utf16 == std::endian::big ? 2 : 1)) & 0xFCU) == 0xD8;
    return odd + (is_high_surrogate ? 2 : 0);
  }
  for (std::size_t i = 1; i <= 3; ++i) {
    if (from_end(i) >= 0xC0) return i;
  }
  return 0;
}

}  // namespace

std::string decode_text(std::string_view bytes) { return TextDecoder().decode(bytes, true); }

std::string TextDecoder::decode(std::string_view piece, bool is_last) {
  constexpr std::size_t enough_for_a_character = 8;
  m_held += piece;
  if (!is_last && m_held.size() < enough_for_a_character) return {};
  const bool is_first = !std::exchange(m_has_begun, true);
  if (is_first) {
    refuse_if(m_held.starts_with("\x1F\x8B"), "the file is compressed", "unpack it with gunzip first");
    m_utf16 = utf16_order(m_held);
  }
  const std::string_view bytes(m_held.data(),
                               m_held.size() - (is_last ? 0 : unfinished_bytes(m_held, m_utf16)));
  std::string text = m_utf16 ? from_utf16(bytes, *m_utf16) : from_utf8_or_latin1(bytes);
  m_held.erase(0, bytes.size());
  if (text.find('\0') != std::string::npos) {
    // PyTorch 2.3 prints a device's number as a character.
    for (std::size_t at = 0; (at = text.find(std::string_view("GPU \0", 5), at)) != std::string::npos;)
      text[at + 4] = '0';
    refuse_if(text.find('\0') != std::string::npos, "this is a binary file",
              "give a text file, in UTF-8 or UTF-16");
  }

  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  std::size_t start = is_first && text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
  if (std::exchange(m_is_after_return, text.ends_with('\r')) && text.starts_with('\n')) start = 1;
  return without_colours(with_plain_spacing(std::string_view(text).substr(start)), is_last);
}

std::string TextDecoder::without_colours(std::string text, bool is_last) {
  constexpr std::size_t longest_code = 64;
  text.insert(0, std::exchange(m_escape, {}));
  if (text.find('\x1B') == std::string::npos) return text;
  std::string plain;
  std::string_view rest = text;
  for (std::size_t start = rest.find('\x1B'); start != std::string_view::npos; start = rest.find('\x1B')) {
    plain += rest.substr(0, start);
    rest.remove_prefix(start);
    const std::size_t end = rest.substr(0, longest_code).find_first_not_of("0123456789;?", 2);
    if (end == std::string_view::npos && rest.size() < longest_code && !is_last) {
      m_escape = rest;
      return plain;
    }
    const bool is_code =
        end != std::string_view::npos && rest[1] == '[' && rest[end] >= '@' && rest[end] <= '~';
    if (!is_code) plain += rest.front();
    rest.remove_prefix(is_code ? end + 1 : 1);
  }
  return plain.append(rest);
}

}  // namespace tierline
