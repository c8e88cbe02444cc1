#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tierline/core/units.hpp"

struct hwloc_topology;

namespace tierline::cpu {

/// A hardware thread, by the operating system's number for it.
using Processor = unsigned;

/// One level of the data caches of some processors.
struct Cache {
  Bytes size;   ///< of the first one's
  Bytes total;  ///< of all the distinct ones
  Bytes line{64};
};

/// The machine, as hwloc sees it.
class Topology {
 public:
  Topology();

  /// Those that the affinity allows, in the order in which to use them: a thread for each core before any
  /// second one, and the last-level caches in turn.
  [[nodiscard]] const std::vector<Processor>& processors() const { return m_processors; }
  [[nodiscard]] Count installed_processors() const;
  [[nodiscard]] std::string model() const;

  [[nodiscard]] Count cores_of(std::span<const Processor> processors) const;
  /// Innermost first. Empty if the system does not say.
  [[nodiscard]] std::vector<Cache> caches_of(std::span<const Processor> processors) const;

  /// The NUMA nodes whose memory this process may use.
  [[nodiscard]] std::vector<Count> nodes() const;
  /// The first node that is local to it.
  [[nodiscard]] Count node_of(Processor processor) const;

  // Each of these returns false if the system refuses.

  /// Keeps the calling thread on these.
  [[nodiscard]] bool pin(std::span<const Processor> processors) const;
  /// For pages that have not been touched yet. A node that is full lets them go elsewhere.
  [[nodiscard]] bool place(std::span<std::byte> memory, Count node) const;

  /// Whether nearly all of a sample of its pages did go there, as far as the system tells.
  [[nodiscard]] bool lies_on(std::span<const std::byte> memory, Count node) const;

 private:
  std::shared_ptr<hwloc_topology> m_topology;
  std::vector<Processor> m_processors;
};

std::string hwloc_version();

}  // namespace tierline::cpu
