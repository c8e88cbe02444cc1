#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "tierline/core/interrupt.hpp"

namespace tierline {

/// Calls `work` with each number below `count`, on every core. The first exception ends it, and is passed on.
template <class Work>
void in_parallel(std::size_t count, const Work& work) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    try {
      for (std::size_t number = next++; number < count; number = next++) work(number);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> workers(
      std::min<std::size_t>(std::max(std::thread::hardware_concurrency(), 1U), count));
  for (auto& worker : workers) worker = std::async(std::launch::async, take_turns);
  try {
    for (auto& worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) checkpoint();
      worker.get();
    }
  } catch (...) {
    next = count;
    throw;
  }
}

}  // namespace tierline
