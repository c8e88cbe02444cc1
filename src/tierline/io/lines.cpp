#include "tierline/io/lines.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/io/log_prefix.hpp"

namespace tierline {

std::string LineReader::place() const { return fmt::format("{}:{}", name(), m_line); }

void LineReader::read_more() {
  m_text.erase(0, std::exchange(m_next, 0));
  within(name(), [&] {
    const std::string piece = m_bytes.next();
    m_is_drained = piece.empty();
    const std::string text = m_decoder.decode(piece, m_is_drained);
    if (m_line_start) {
      append_without_prefixes(std::exchange(*m_line_start, {}) + text);
    } else {
      m_text += text;
    }
  });
}

void LineReader::append_without_prefixes(std::string_view text) {
  constexpr std::size_t longest_prefix = 512;
  for (std::size_t end = 0; !text.empty(); text.remove_prefix(std::min(end + 1, text.size()))) {
    end = std::min(text.find('\n'), text.size());
    const bool is_whole = end < text.size();
    if (!is_whole && !m_is_within_line && !m_is_drained && end < longest_prefix) {
      m_line_start = text;
      return;
    }
    m_text += m_is_within_line ? text.substr(0, end) : without_log_prefix(text.substr(0, end));
    if (is_whole) m_text += '\n';
    m_is_within_line = !is_whole;
  }
}

void LineReader::drop_log_prefixes() {
  const std::string rest = m_text.substr(std::exchange(m_next, 0));
  m_text.clear();
  m_line_start.emplace();
  append_without_prefixes(rest);
}

void LineReader::drop_any_log_prefixes() {
  constexpr std::size_t two_lines = 16384;
  const auto lines = split(ahead(two_lines).substr(0, two_lines), '\n');
  const auto has_prefix = [](std::string_view line) { return without_log_prefix(line) != line; };
  if (lines.size() > 1 && has_prefix(lines[0]) && has_prefix(lines[1])) drop_log_prefixes();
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
  if (m_watcher) m_watcher(text);
  m_last = m_next;
  m_next = std::min(m_next + text.size() + 1, m_text.size());
  return text;
}

void LineReader::put_back() {
  m_next = m_last;
  --m_line;
}

}  // namespace tierline
