#pragma once

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tierline/core/integer.hpp"
#include "tierline/gpu/cuda/launch.hpp"
#include "tierline/gpu/launches.hpp"

/// What the launches do to their operands and schedules, on the host.
namespace tierline::kernels::on_gpu {

/// Kernels count rows, columns and blocks in 32 bits, and step a little past the last.
inline int as_int(Count count) {
  constexpr Count most = (Count{1} << 31U) - (Count{1} << 20U);
  if (count > most)
    throw std::invalid_argument(std::to_string(count) +
                                " rows, columns or tiles are too many for a GPU's kernel");
  return static_cast<int>(count);
}

inline gpu::Grid grid_of(Count blocks, Count threads, Count shared_bytes = 0) {
  return {static_cast<unsigned>(as_int(blocks)), static_cast<unsigned>(threads),
          static_cast<int>(shared_bytes)};
}

/// Fills in each stride, and leaves an operand without data no rows.
template <class... Void>
void prepare(View<Void>&... matrices) {
  const auto one = [](auto& matrix) {
    if (!matrix) matrix = {};
    as_int(std::max(matrix.rows, matrix.columns));
    matrix.stride = stride_of(matrix);
  };
  (one(matrices), ...);
}

/// Whether every row is a whole number of aligned vectors of 16 bytes.
inline bool is_in_vectors(const ConstMatrix& matrix) {
  return (reinterpret_cast<std::uintptr_t>(matrix.data) | stride_of(matrix) |
          row_bytes(matrix.type, matrix.columns)) %
             16 ==
         0;
}

/// The first of `choices`, each with a `schedule`, that has the block that is `wanted`, if any is.
template <class Choice>
Choice choose(const std::vector<Choice>& choices, const std::optional<Schedule>& wanted, const char* kernel) {
  if (!wanted) return choices.front();
  const auto text = [](Tile tile) {
    return std::to_string(tile.rows) + " x " + std::to_string(tile.columns);
  };
  std::vector<std::string> blocks;
  for (const Choice& choice : choices) {
    const std::string block = text(choice.schedule.block);
    if (block == text(wanted->block)) return choice;
    // NOLINTNEXTLINE(modernize-use-ranges): nvcc stumbles over them
    if (std::find(blocks.begin(), blocks.end(), block) == blocks.end()) blocks.push_back(block);
  }
  std::string list;
  for (const std::string& block : blocks) list += (list.empty() ? "" : ", ") + block;
  throw std::invalid_argument(std::string("the GPU has no kernel for this ") + kernel + " with a block of " +
                              text(wanted->block) + "; it has " + list);
}

}  // namespace tierline::kernels::on_gpu
