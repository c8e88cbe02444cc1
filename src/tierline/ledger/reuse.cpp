#include "tierline/ledger/reuse.hpp"

#include <algorithm>
#include <cmath>

#include "tierline/core/overloaded.hpp"
#include "tierline/machine/warp_access.hpp"
#include "tierline/program/attention_geometry.hpp"
#include "tierline/program/product_geometry.hpp"

namespace tierline {
namespace {

Tile tile_at(const Schedule& schedule, Resource boundary) {
  const auto within = [](Tile inner, Tile outer) {
    return Tile{std::min(inner.rows, outer.rows), std::min(inner.columns, outer.columns)};
  };
  if (boundary > Resource::sram) return schedule.block;
  const Tile warp = within(schedule.warp, schedule.block);
  return boundary == Resource::sram ? warp : within(schedule.instruction, warp);
}

double result_writes(const Schedule& schedule, const Boundary& boundary) {
  return boundary.cache.value > 0 ? 1 : static_cast<double>(schedule.splits);
}

/// Each output tile reads its rows of both operands. Behind a cache, a kernel can do better by holding a
/// cache-sized panel of one operand while the other streams past.
Crossings matmul_crossings(const Program& program, const Operator& op, const Matmul& matmul, const Step& step,
                           const Boundary& boundary) {
  const Tensor& left = program.tensors[op.operands[0].tensor];
  const Tensor& right = program.tensors[op.operands[1].tensor];
  const ProductShape shape = shape_of(program, op, matmul, step);
  // Each expert is a product of its own, with the mean number of rows.
  const auto of_one = [&](double rows) { return rows > 0 ? rows / shape.matrices : 0; };
  const double left_rows = evaluate(op.operands[0].rows, step);
  const double right_rows =
      matmul.form == Matmul::Form::weight_gradient ? shape.k : evaluate(op.operands[1].rows, step);
  const Tile tile = tile_at(op.schedule, boundary.resource);
  const auto passes = [&](double over_left, double over_right) {
    return Crossings{left_rows * over_left, right_rows * shape.matrices * over_right,
                     result_writes(op.schedule, boundary)};
  };
  const Crossings tiled = passes(std::ceil(shape.n / static_cast<double>(tile.columns)),
                                 std::ceil(of_one(shape.m) / static_cast<double>(tile.rows)));
  if (boundary.cache.value == 0) return tiled;

  const auto cost = [&](const Crossings& way) {
    return (traffic_of(left, way.left_rows) + traffic_of(right, way.right_rows)).value;
  };
  return std::ranges::min({passes(1, std::ceil(traffic_of(left, of_one(left_rows)) / boundary.cache)),
                           passes(std::ceil(traffic_of(right, right_rows) / boundary.cache), 1), tiled},
                          {}, cost);
}

/// Queries stay in a tile while keys and values stream past. A cache serves those rereads if it holds one KV
/// head; otherwise flash attention streams the head once for each cache-sized panel of its queries and
/// results.
Crossings attention_crossings(const Program& program, const Operator& op, const Attention& attention,
                              const Step& step, const Boundary& boundary) {
  const Count tile_rows = tile_at(op.schedule, boundary.resource).rows;
  const Traffic cache = boundary.cache;
  const auto pair_of_one_head = [&](const Operand& operand, double rows) {
    return traffic_of(program.tensors[operand.tensor], 2 * rows) / static_cast<double>(attention.kv_heads);
  };
  Crossings crossings{.left_rows = evaluate(op.operands[0].rows, step),
                      .writes = result_writes(op.schedule, boundary)};
  for (const SequenceGroup& group : step.groups) {
    double keys = keys_loaded(attention, group, tile_rows);
    if (cache.value > 0) {
      const auto context = static_cast<double>(visible_context(group, attention.window, attention.reach));
      const bool streams = !is_naive(attention) && pair_of_one_head(op.operands[1], context) > cache;
      const Traffic queries = pair_of_one_head(op.operands[0], static_cast<double>(group.new_tokens));
      keys = std::min(keys, context * (streams ? std::ceil(queries / cache) : 1));
    }
    crossings.right_rows += static_cast<double>(group.sequences) * keys;
  }
  return crossings;
}

/// A tile's column is written as one run. A run shorter than a sector still takes a whole one to L2, where
/// the runs of neighbouring tiles merge.
Crossings transpose_crossings(const Program& program, const Operator& op, const Boundary& boundary) {
  if (boundary.resource <= Resource::sram || boundary.cache.value > 0) return {};
  const Format& format = program.tensors[op.operands.back().tensor].format;
  const double run = static_cast<double>(op.schedule.block.rows) * bits_per_element(format) / 8;
  return {.writes = std::max(static_cast<double>(sector_bytes) / run, 1.0)};
}

}  // namespace

Crossings scheduled_crossings(const Program& program, const Operator& op, const Step& step,
                              const Boundary& boundary) {
  return std::visit(
      Overloaded{
          [&](const Matmul& matmul) { return matmul_crossings(program, op, matmul, step, boundary); },
          [&](const Attention& attention) {
            return attention_crossings(program, op, attention, step, boundary);
          },
          [&](const Transpose&) { return transpose_crossings(program, op, boundary); },
          [](const auto&) { return Crossings{}; },
      },
      op.operation);
}

}  // namespace tierline
