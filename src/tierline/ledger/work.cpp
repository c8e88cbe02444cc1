#include "tierline/ledger/work.hpp"

#include <algorithm>
#include <cmath>

#include "tierline/core/overloaded.hpp"
#include "tierline/program/attention_geometry.hpp"
#include "tierline/program/operators.hpp"
#include "tierline/program/product_geometry.hpp"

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
  const auto [m, n, k, experts] = shape_of(program, op, matmul, step);
  const Schedule& schedule = op.schedule;
  const double padded_rows =
      m > 0 ? std::max(m, experts * padded(m / experts, schedule.block.rows, schedule.instruction.rows)) : 0;
  const double padded_outputs = padded_rows * padded(n, schedule.block.columns, schedule.instruction.columns);
  const double converted = (matmul.converts_left ? m * k : 0) + (matmul.converts_right ? experts * n * k : 0);
  const bool has_bias = op.operands.size() > 3;
  return {.precision = matmul.precision,
          .matrix = {2 * m * n * k},
          .scheduled_matrix = {2 * padded_outputs * k},
          .vector = {(converted * vector_flops::convert) + (has_bias ? m * n * vector_flops::add : 0)}};
}

/// What one head does with `pairs` of one sequence: a dot product for each score, and another to weigh each
/// value. Each has two in the backward pass, where flash attention also makes its scores again.
double head_flops(const Attention& attention, const SequenceGroup& group, double pairs) {
  using enum Attention::Stage;
  const auto with_heads = [&](Count key_dim, Count value_dim) {
    const bool has_values = attention.stage == flash || attention.stage == values;
    const Count once = (attention.stage == values ? 0 : key_dim) + (has_values ? value_dim : 0);
    const Count rescoring = attention.stage == flash ? key_dim : 0;
    return 2 * pairs * static_cast<double>(attention.is_backward ? (2 * once) + rescoring : once);
  };
  if (!attention.latent) return with_heads(attention.head_dim, attention.head_dim);

  // New tokens are expanded by an operator of their own, so expanding costs only the cached ones more.
  const LatentForm& form = *attention.latent;
  const auto cached = static_cast<double>(visible_cache(group, attention.window, attention.reach));
  const double expanding = 2 * cached * static_cast<double>(form.latent) * static_cast<double>(form.expanded);
  const auto spared_per_pair =
      static_cast<double>(attention.head_dim + form.latent - form.key_dim - form.value_dim);
  if (group.new_tokens == 1 || expanding >= 2 * attended_pairs(attention, group) * spared_per_pair) {
    return with_heads(attention.head_dim, form.latent);
  }
  return with_heads(form.key_dim, form.value_dim) + (attention.stage == values ? 0 : expanding);
}

WorkRow attention_work(const Program& program, const Operator& op, const Attention& attention,
                       const Step& step) {
  const bool is_flash = attention.stage == Attention::Stage::flash;
  const Count tile = op.schedule.block.rows;
  WorkRow work{.precision = attention.precision};
  for (const SequenceGroup& group : step.groups) {
    const double heads = static_cast<double>(group.sequences) * static_cast<double>(attention.heads);
    const double pairs = attended_pairs(attention, group);
    const double rows = padded(static_cast<double>(queries_per_tile(attention, group, tile)), tile,
                               op.schedule.instruction.rows);
    const double computed_pairs = rows * keys_loaded(attention, group, tile) *
                                  static_cast<double>(attention.kv_heads) /
                                  static_cast<double>(attention.heads);
    work.matrix.value += heads * head_flops(attention, group, pairs);
    work.scheduled_matrix.value += heads * head_flops(attention, group, computed_pairs);
    if (is_flash) work.vector.value += heads * pairs * vector_flops::softmax;
  }
  for (const Operand& operand : op.operands) {
    if (attention.converts_cache && operand.side == Side::right)
      work.vector.value += elements(program, operand, step) * vector_flops::convert;
  }
  return work;
}

WorkRow recurrence_work(const Recurrence& recurrence, const Step& step) {
  const Flops work{evaluate({Axis::tokens, recurrence.flops_per_token}, step)};
  if (!recurrence.precision) return {.vector = work};
  return {.precision = *recurrence.precision, .matrix = work, .scheduled_matrix = work};
}

}  // namespace

WorkRow work_of(const Program& program, const Operator& op, const Step& step) {
  return std::visit(
      Overloaded{
          [&](const Matmul& matmul) { return matmul_work(program, op, matmul, step); },
          [&](const Attention& attention) { return attention_work(program, op, attention, step); },
          [&](const Recurrence& recurrence) { return recurrence_work(recurrence, step); },
          [&](const Streaming& streaming) {
            const auto flops = static_cast<double>(streaming.flops_per_element);
            return WorkRow{.vector = {flops * elements(program, op.operands[0], step)}};
          },
          [](const auto&) { return WorkRow{}; },
      },
      op.operation);
}

}  // namespace tierline
