#pragma once

#include "tierline/gpu/probe_kernels.hpp"
#include "tierline/gpu/runtime.hpp"
#include "tierline/measure/reading.hpp"

namespace tierline::gpu {

/// Two buffers on the selected GPU, and the trials that can be run on them. Sizes are whole chunks.
class Rig {
 public:
  Rig(Properties gpu, Bytes buffer_size, const Effort& effort);

  [[nodiscard]] Bytes buffer_size() const { return m_source.size(); }
  /// Holds nothing from one trial to the next.
  [[nodiscard]] const Buffer& scratch() const { return m_scratch; }

  /// May read a little less than `size`; the reading has what it did read.
  Reading read(Bytes size);
  Reading write(Bytes size);
  /// Between two arrays of this size, by our kernel or by cudaMemcpy.
  Reading copy_within(Bytes size, bool by_driver = false);
  /// One cold pass over the whole buffer, of which it uses four bytes in each `stride`.
  Reading strided(Bytes stride);
  Reading latency(Bytes size);

  Reading shared_read(Bytes load_size, Bytes working_set, Count stride);
  Reading shared_latency(Bytes size);

  Reading vector_peak();
  Reading launches(bool as_graph);

  /// Copies of any whole number of words, one after another. `outside` is host memory or another GPU's.
  Reading send(Word* outside, Bytes size);
  Reading fetch(Word* outside, Bytes size);

 private:
  Reading read_apart(Bytes near_size);
  Statistics time_tallied(const std::function<void(Count)>& queue,
                          const std::function<Tally(Count)>& expected, const std::string& kernel,
                          bool is_cold = false);
  Reading time_chase(const Ring& ring, const std::function<void(Count, Word*)>& queue, Count warming_hops);
  Reading time_transfer(Word* to, const Word* from, Bytes size);
  Reading time_stores(Stream stream, const std::string& kernel, Bytes size,
                      const std::function<Seconds(Count)>& run);
  void clear_tally();
  [[nodiscard]] Tally tally() const;
  void evict();

  Properties m_gpu;
  Effort m_effort;
  Buffer m_source;  ///< counting words
  Buffer m_scratch;
  Buffer m_tally{Bytes{sizeof(Tally)} * tally_slots};
};

}  // namespace tierline::gpu
