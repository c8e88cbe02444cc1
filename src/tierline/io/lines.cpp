#include "tierline/io/lines.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"

namespace tierline {

std::string LineReader::place() const { return fmt::format("{}:{}", name(), m_line); }

void LineReader::read_more() {
  m_text.erase(0, std::exchange(m_next, 0));
  within(name(), [&] {
    const std::string piece = m_bytes.next();
    m_is_drained = piece.empty();
    m_text += m_decoder.decode(piece, m_is_drained);
  });
}

std::string_view LineReader::ahead(std::size_t least) {
  while (!m_is_drained && m_text.size() < m_next + least) read_more();
  return std::string_view(m_text).substr(m_next);
}

std::optional<std::string_view> LineReader::next() {
  std::size_t end = m_text.find('\n', m_next);
  while (end == std::string::npos && !m_is_drained && m_text.size() - m_next <= limits::line_bytes) {
    const std::size_t searched = m_text.size() - m_next;
    read_more();
    end = m_text.find('\n', searched);
  }
  if (m_next >= m_text.size()) return std::nullopt;
  const std::string_view text = std::string_view(m_text).substr(0, end).substr(m_next);
  ++m_line;
  if (std::ssize(text) > limits::line_bytes) {
    throw InputError(
        fmt::format("{}: the line is over the limit of {} MiB", place(), limits::line_bytes >> 20U),
        "check that it is the right file");
  }
  m_last = m_next;
  m_next = std::min(m_next + text.size() + 1, m_text.size());
  return text;
}

void LineReader::put_back() {
  m_next = m_last;
  --m_line;
}

}  // namespace tierline
