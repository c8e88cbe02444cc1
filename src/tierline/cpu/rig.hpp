#pragma once

#include <optional>
#include <vector>

#include "tierline/cpu/pages.hpp"
#include "tierline/cpu/probe_kernels.hpp"
#include "tierline/cpu/team.hpp"

namespace tierline::cpu {

/// What one thread last did in a stream. Each has cache lines of its own.
struct alignas(128) Cursor {
  Count window = 0;
  Count passes = 0;
  std::uint32_t result = 0;
};

/// Pinned threads, each with a slice of memory of its own, and the trials that can be run on them.
class Rig {
 public:
  /// Without a `node`, each slice lies near its thread. Throws Skipped if the node is refused.
  Rig(const Topology& topology, std::span<const Processor> processors, Bytes total,
      std::optional<Count> node = std::nullopt);

  [[nodiscard]] Count threads() const { return m_team.size(); }
  [[nodiscard]] bool is_pinned() const { return m_team.is_pinned(); }
  [[nodiscard]] Bytes slice_size() const { return m_slice_size; }

  /// Each thread goes round and round the first `size` bytes of its slice. For a cold reading, it first
  /// sweeps the rest.
  Reading stream(const StreamKernel& kernel, Bytes size, const Effort& effort, bool is_cold = false);

  Reading peak(const PeakKernel& kernel, const Effort& effort);

  // These use the first thread alone.

  /// Loads that each depend on the one before, one in each `line` of `size` bytes.
  Reading chase(Bytes size, Bytes line, const Effort& effort);
  /// Independent loads of four bytes, `stride` apart, through the whole slice.
  Reading strided(Bytes stride, const Effort& effort);

 private:
  [[nodiscard]] std::span<float> slice(Count member) const;
  Seconds share_out(Count repetitions, const std::function<void(Count member, Count repetitions)>& work);

  ProbeKernels m_kernels = probe_kernels();
  Team m_team;
  Bytes m_slice_size;
  Bytes m_pitch;  ///< from one slice to the next
  Pages m_pages;
  float m_seed = 1;
  std::vector<Cursor> m_cursors;
  Bytes m_last_read;  ///< the working set of the last trial, if that left the caches as a read would
};

}  // namespace tierline::cpu
