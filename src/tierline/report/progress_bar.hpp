#pragma once

#include <algorithm>
#include <ostream>
#include <string>
#include <string_view>

#include "tierline/core/text.hpp"

namespace tierline {

/// A Progress for a terminal: one line that is drawn over itself, and wiped at the end.
class ProgressBar {
 public:
  explicit ProgressBar(std::ostream& terminal) : m_terminal(terminal) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (m_is_shown) (*this)("", 1);
  }

  void operator()(std::string_view doing, double done) {
    constexpr std::size_t width = 24;
    m_is_shown = done < 1;
    std::string bar(static_cast<std::size_t>(std::max(done, 0.0) * width), '#');
    bar.resize(width, '.');
    m_terminal << "\r\x1B[K" << (m_is_shown ? "[" + bar + "] " + printable(doing) : "") << std::flush;
  }

 private:
  std::ostream& m_terminal;
  bool m_is_shown = false;
};

}  // namespace tierline
