#pragma once

#include <functional>
#include <string_view>

#include "tierline/core/interrupt.hpp"

namespace tierline {

/// Is told what a long job is about to do, and the share of it that is done. A share of 1 ends the job.
using Progress = std::function<void(std::string_view doing, double done)>;

inline void ignore_progress(std::string_view /*doing*/, double /*done*/) { checkpoint(); }

/// For a job that takes `whole` from one share to another.
inline Progress part_of(const Progress& whole, double from, double to) {
  return
      [=](std::string_view doing, double done) { whole(doing, done < 1 ? from + ((to - from) * done) : to); };
}

}  // namespace tierline
