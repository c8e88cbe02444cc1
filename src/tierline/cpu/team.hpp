#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "tierline/cpu/topology.hpp"

namespace tierline::cpu {

/// Threads that each stay on one processor. The thread that makes the team is its first member, and is set
/// free again when the team ends. Members spin between jobs, so that one starts within a microsecond, and
/// sleep after a few milliseconds of that.
class Team {
 public:
  /// Must not throw.
  using Job = std::function<void(Count member)>;

  /// Without `pins`, the processors only give the number of members.
  Team(Topology topology, std::span<const Processor> processors, bool pins = true);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  [[nodiscard]] Count size() const { return std::ssize(m_threads) + 1; }
  [[nodiscard]] bool is_pinned() const { return m_is_pinned; }

  /// Runs `job` on every member at once, and returns when all have finished.
  void run(const Job& job);

 private:
  void serve(Count member);
  void dismiss();

  Topology m_topology;
  bool m_pins;
  std::atomic<bool> m_is_pinned = m_pins;
  const Job* m_job = nullptr;  ///< null tells the members to end
  alignas(128) std::atomic<unsigned> m_started = 0;
  alignas(128) std::atomic<unsigned> m_unfinished = 0;
  std::vector<std::jthread> m_threads;
};

}  // namespace tierline::cpu
