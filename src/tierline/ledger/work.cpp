#include "tierline/ledger/work.hpp"

#include <algorithm>
#include <cmath>

#include "tierline/core/overloaded.hpp"
#include "tierline/program/attention_geometry.hpp"
#include "tierline/program/operators.hpp"

namespace tierline {
namespace {

double elements(const Program& program, const Operand& operand, const Step& step) {
  return evaluate(operand.rows, step) * static_cast<double>(program.tensors[operand.tensor].columns);
}

/// Rounds up to whole tiles. A size under one tile gets a smaller kernel, but whole instructions.
double padded(double size, Count tile, Count instruction) {
  const auto unit =
      static_cast<double>(size < static_cast<double>(tile) ? std::min(instruction, tile) : tile);
  return std::ceil(size / unit) * unit;
}

WorkRow matmul_work(const Program& program, const Operator& op, const Matmul& matmul, const Step& step) {
  const double m = evaluate(op.operands[0].rows, step);
  const double n = evaluate(op.operands[1].rows, step);
  const auto k = static_cast<double>(program.tensors[op.operands[1].tensor].columns);
  const Schedule& schedule = op.schedule;
  const double padded_outputs = padded(m, schedule.block.rows, schedule.instruction.rows) *
                                padded(n, schedule.block.columns, schedule.instruction.columns);
  const double converted = (matmul.converts_left ? m * k : 0) + (matmul.converts_right ? n * k : 0);
  const bool has_bias = op.operands.size() > 3;
  return {.precision = matmul.precision,
          .matrix = {2 * m * n * k},
          .scheduled_matrix = {2 * padded_outputs * k},
          .vector = {(converted * vector_flops::convert) + (has_bias ? m * n * vector_flops::add : 0)}};
}

/// A pair costs a dot product for its score, and as much again to weigh its value.
WorkRow attention_work(const Program& program, const Operator& op, const Attention& attention,
                       const Step& step) {
  double pairs = 0;
  double computed_pairs = 0;
  const Count tile = op.schedule.block.rows;
  for (const SequenceGroup& group : step.groups) {
    const auto sequences = static_cast<double>(group.sequences);
    const double rows = padded(static_cast<double>(queries_per_tile(attention, group, tile)), tile,
                               op.schedule.instruction.rows);
    pairs += sequences * static_cast<double>(attention.heads) * attended_pairs(attention, group);
    computed_pairs +=
        sequences * static_cast<double>(attention.kv_heads) * rows * keys_loaded(attention, group, tile);
  }
  const bool is_flash = attention.stage == Attention::Stage::flash;
  const double products = is_flash ? 2 : 1;
  const double flops_per_pair = products * 2 * static_cast<double>(attention.head_dim);
  const double converted = attention.converts_cache ? products * elements(program, op.operands[1], step) : 0;
  return {.precision = attention.precision,
          .matrix = {pairs * flops_per_pair},
          .scheduled_matrix = {computed_pairs * flops_per_pair},
          .vector = {(converted * vector_flops::convert) + (is_flash ? pairs * vector_flops::softmax : 0)}};
}

}  // namespace

WorkRow work_of(const Program& program, const Operator& op, const Step& step) {
  return std::visit(
      Overloaded{
          [&](const Matmul& matmul) { return matmul_work(program, op, matmul, step); },
          [&](const Attention& attention) { return attention_work(program, op, attention, step); },
          [&](const Streaming& streaming) {
            const auto flops = static_cast<double>(streaming.flops_per_element);
            return WorkRow{.vector = {flops * elements(program, op.operands[0], step)}};
          },
          [](const auto&) { return WorkRow{}; },
      },
      op.operation);
}

}  // namespace tierline
