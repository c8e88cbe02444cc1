#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tierline/cpu/team.hpp"
#include "tierline/simd/loops.hpp"

namespace tierline::simd {

/// What one thread works with: the inner loops, buffers of its own, and a count of the bytes that it has
/// moved between those and the operands.
class alignas(128) Worker {
 public:
  explicit Worker(const Loops& its_loops) : loops(its_loops) {}

  /// Aligned, and not cleared. It lasts until the task ends.
  std::span<float> take(Count floats);
  /// With a pitch that is an odd number of lines, so that a column is spread over a cache's sets.
  Floats take(Count rows, Count columns);
  void start_task() { m_taken = 0; }

  /// For a loop that reads a row's `columns` as they are stored.
  const std::byte* read(const kernels::ConstMatrix& matrix, Range rows, Range columns);
  void load(const kernels::ConstMatrix& matrix, Count row, Count column, std::span<float> to);
  void load(const kernels::ConstMatrix& matrix, Range rows, Range columns, Floats to);
  /// Where they are, if they are fp32; otherwise loaded into `room`.
  ConstFloats as_floats(const kernels::ConstMatrix& matrix, Range rows, Range columns, Floats room);
  /// `streams` sends fp32 past the caches.
  void store(std::span<const float> from, const kernels::Matrix& matrix, Count row, Count column,
             bool streams = false);

  const Loops& loops;
  Count moved_bytes = 0;

 private:
  struct alignas(64) Line {
    std::array<float, 16> floats;
  };

  std::vector<std::vector<Line>> m_buffers;
  std::size_t m_taken = 0;
};

/// A team whose members take tasks as they become free.
class Crew {
 public:
  using Task = std::function<void(Count index, Worker& worker)>;

  /// Zero threads means all that the system allows.
  Crew(Count threads, const Loops& loops, bool pins);

  [[nodiscard]] Count size() const { return std::ssize(m_workers); }
  [[nodiscard]] const Loops& loops() const { return m_workers.front().loops; }
  /// What a tile may keep near: half of a thread's share of the second cache.
  [[nodiscard]] Count near_floats() const { return m_near_cache.value / 2 / Count{sizeof(float)}; }
  /// Whether a result is better written past the caches.
  [[nodiscard]] bool outgrows_caches(Bytes size) const { return size > m_all_caches; }
  [[nodiscard]] Bytes cache_line() const { return m_cache_line; }
  [[nodiscard]] Bytes moved_bytes() const;

  /// Returns when all have ended, and throws what one of them threw.
  void for_each(Count tasks, const Task& task);

  /// Memory that all members can reach. It lasts until the next call.
  std::span<float> shared(Count floats);

 private:
  std::unique_ptr<cpu::Team> m_team;
  std::vector<Worker> m_workers;
  std::vector<float> m_shared;
  Bytes m_near_cache{Count{512} << 10U};
  Bytes m_all_caches{Count{32} << 20U};
  Bytes m_cache_line{64};
};

inline std::span<float> row_of(Floats rows, Count row, Count columns) {
  return {rows[row], static_cast<std::size_t>(columns)};
}

/// The tiles of a matrix, row by row.
struct Tiling {
  Count rows = 1;
  Count columns = 1;
  Tile tile;

  [[nodiscard]] Count across() const { return ceil_div(columns, tile.columns); }
  [[nodiscard]] Count count() const { return ceil_div(rows, tile.rows) * across(); }
  [[nodiscard]] Range rows_of(Count index) const {
    return run_of(Range{0, rows}, tile.rows, index / across());
  }
  [[nodiscard]] Range columns_of(Count index) const {
    return run_of(Range{0, columns}, tile.columns, index % across());
  }
};

}  // namespace tierline::simd
