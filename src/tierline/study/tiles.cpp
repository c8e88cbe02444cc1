#include "tierline/study/tiles.hpp"

#include <algorithm>

#include "tierline/core/error.hpp"
#include "tierline/core/overloaded.hpp"
#include "tierline/ledger/totals.hpp"

namespace tierline {
namespace {

/// Beside its sums a thread holds fragments of operands, addresses and counters.
constexpr Count other_registers = 64;
constexpr Count most_stages = 4;
/// Tiles whose busiest multiprocessors are this near in work count as level.
constexpr double level_work = 1.15;

/// In elements.
struct Footprint {
  Count depth = 0;
  Count staged = 0;    ///< in each stage
  Count resident = 0;  ///< in shared memory throughout
  Count sums = 0;      ///< in fp32 registers
  Count blocks = 0;
  SingleOperator op;
};

/// With the tile for its instruction, the ledger keeps it even where the shape is smaller.
Footprint footprint_of(const TileQuestion& question, Tile tile, Count element_bytes) {
  const Overloaded of_shape{
      [&](const GemmShape& shape) {
        const Count depth = 64 / element_bytes;
        return Footprint{
            .depth = depth,
            .staged = (tile.rows + tile.columns) * depth,
            .sums = tile.rows * tile.columns,
            .blocks = checked_multiply(ceil_div(shape.m, tile.rows), ceil_div(shape.n, tile.columns)),
            .op = lower_gemm(shape, question.numerics, {.block = tile, .instruction = tile})};
      },
      [&](const AttentionShape& shape) {
        return Footprint{
            .depth = shape.head_dim,
            .staged = 2 * tile.columns * shape.head_dim,
            .resident = tile.rows * shape.head_dim,
            .sums = tile.rows * (shape.head_dim + tile.columns),
            .blocks = checked_multiply(shape.batch * shape.heads, ceil_div(shape.queries, tile.rows)),
            .op = lower_attention(shape, question.numerics, AttentionKernel::flash,
                                  {.block = tile, .instruction = tile})};
      }};
  return std::visit(of_shape, question.shape);
}

TileTrial try_tile(const TileQuestion& question, const Multiprocessor& sm, Count units, Tile tile) {
  const Count element_bytes = question.numerics.storage.matrices.format.block_bits / 8;
  const Footprint footprint = footprint_of(question, tile, element_bytes);
  const auto registers_of = [&](Count threads) {
    return ceil_div(footprint.sums, threads) + other_registers;
  };
  const auto shared_of = [&](Count stages) {
    return Bytes{footprint.resident + (stages * footprint.staged)} * element_bytes;
  };
  const Count threads = registers_of(128) <= most_thread_registers ? 128 : 256;
  // Before Ampere, loads pass through registers, and a second stage is all that they can fill.
  Count stages = question.stages.value_or(sm.version >= 80 ? most_stages : 2);
  while (!question.stages && stages > 2 && shared_of(stages) > most_block_shared(sm)) --stages;

  TileTrial trial{tile, footprint.depth, stages, {threads, registers_of(threads), shared_of(stages)}};
  // The calculator lets a 256th register through, which no compiler gives out.
  if (trial.needs.registers == most_thread_registers + 1) ++trial.needs.registers;
  trial.occupancy = occupancy_of(sm, trial.needs);
  trial.blocks = footprint.blocks;
  const auto blocks = static_cast<double>(trial.blocks);
  trial.waves = blocks / static_cast<double>(units * std::max<Count>(trial.occupancy.blocks, 1));
  const Totals totals = totals_of(price(footprint.op.program, footprint.op.step, question.machine));
  trial.loaded = totals.scheduled[Resource::l2];
  trial.intensity = totals.matrix / trial.loaded;
  trial.edge_waste = 1 - (totals.matrix / totals.scheduled_matrix);
  trial.busiest = totals.scheduled_matrix / blocks * static_cast<double>(ceil_div(trial.blocks, units));
  return trial;
}

}  // namespace

std::vector<TileTrial> try_tiles(const TileQuestion& question) {
  const Machine& machine = question.machine;
  const auto sm = find_multiprocessor(value_of(machine.compute_capability).value_or(""));
  if (!sm || !machine.units || !machine.tiers[Resource::l2]) {
    throw InputError(machine.name + " has no known CUDA architecture, count of SMs and L2",
                     "name one of NVIDIA's GPUs with --device");
  }
  std::vector<TileTrial> trials;
  for (const Count rows : {16, 32, 64, 128, 256}) {
    for (const Count columns : {32, 64, 128, 256})
      trials.push_back(try_tile(question, *sm, machine.units->value, {rows, columns}));
  }
  if (question.tile) trials = {try_tile(question, *sm, machine.units->value, *question.tile)};
  const auto is_too_large = [](const TileTrial& trial) { return trial.occupancy.blocks == 0; };
  if (std::ranges::all_of(trials, is_too_large)) return trials;
  std::erase_if(trials, is_too_large);
  const Flops enough = std::ranges::min(trials, {}, &TileTrial::busiest).busiest * level_work;
  std::ranges::stable_sort(trials, {}, [&](const TileTrial& trial) {
    return std::pair(std::max(trial.busiest, enough).value, trial.loaded.value);
  });
  return trials;
}

}  // namespace tierline
