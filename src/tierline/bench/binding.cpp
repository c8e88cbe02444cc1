// From the operators of a stage to a launch.
#include "tierline/bench/runner.hpp"

namespace tierline::bench {

using kernels::Launch;
using kernels::Matrix;
using kernels::Product;
using kernels::RowPass;

/// The operands of one pass through a block, in one step.
struct Runner::Binding {
  const Runner& runner;
  const SequenceGroup& group;
  const Program* scheduled;
  Pass pass;
  TensorId stream;  ///< what the pass before it made

  const Program& program = runner.m_program;

  /// Nothing for a tensor that stays in its kernel.
  [[nodiscard]] Matrix matrix(TensorId id) const {
    const Tensor& tensor = program.tensors[id];
    const bool lasts = is_lasting(tensor);
    const auto found = runner.m_matrices.find({lasts || tensor.block == pass.block ? id : stream,
                                               lasts && tensor.block == pass.block ? pass.layer : 0});
    if (found == runner.m_matrices.end()) return {};
    Matrix matrix = found->second;
    if (!lasts) matrix.rows = exact_count(evaluate(tensor.rows, {{group}}));
    return matrix;
  }

  [[nodiscard]] Matrix input(const Operator& op, std::size_t index = 0) const {
    return index + 1 < op.operands.size() ? matrix(op.operands[index].tensor) : Matrix();
  }
  [[nodiscard]] Matrix result(const Operator& op) const { return matrix(op.operands.back().tensor); }

  [[nodiscard]] std::optional<Schedule> schedule(OperatorId id) const {
    return scheduled != nullptr ? std::optional(scheduled->operators[id].schedule) : std::nullopt;
  }

  /// Each sequence has one page, head by head.
  [[nodiscard]] kernels::Paging paging(const Operand& cache) const {
    return {.heads = program.tensors[cache.tensor].columns / runner.m_head_dim,
            .page_tokens = runner.m_room.context};
  }

  [[nodiscard]] std::vector<Launch> products(const Stage& stage) const {
    std::vector<Launch> launches;
    Product product{.result = result(program.operators[stage.operators.back()])};
    for (const OperatorId id : stage.operators) {
      const Operator& op = program.operators[id];
      if (function_of(op) == Function::add) product.residual = input(op);
      if (function_of(op) != Function::product) continue;
      // Of two products in a stage, the first is the gate.
      product.gate = std::exchange(product.weights, input(op, 1));
      product.gate_bias = std::exchange(product.bias, input(op, 2));
      product.input = input(op);
      product.schedule = schedule(id);
      if (!std::get<Matmul>(op.operation).converts_left) continue;
      const Matrix quantized = part_of(runner.m_quantized.at(op.operands.back().tensor),
                                       {0, product.input.rows}, {0, product.input.columns});
      launches = {RowPass{product.input, quantized}};
      product.input = quantized;
    }
    launches.emplace_back(product);
    return launches;
  }

  [[nodiscard]] kernels::Attention attention(OperatorId id) const {
    const Operator& op = program.operators[id];
    const Count window = std::get<Attention>(op.operation).window;
    return {.queries = input(op),
            .keys = input(op, 1),
            .values = input(op, 2),
            .result = result(op),
            .paging = paging(op.operands[1]),
            .sequences = group.sequences,
            .context = group.cached_tokens + group.new_tokens,
            .window = window == no_window ? 0 : window,
            .schedule = schedule(id)};
  }

  void add_stage(RowPass& rows, const Operator& op) const {
    switch (function_of(op)) {
      case Function::lookup:
        rows.picks = static_cast<const std::int32_t*>(std::exchange(rows.input, input(op, 1)).data);
        break;
      case Function::select:  // the last token of each sequence
        rows.input = {address_of(rows.input, group.new_tokens - 1), rows.input.type, group.sequences,
                      rows.input.columns, stride_of(rows.input) * group.new_tokens};
        break;
      case Function::add: rows.addend = input(op, 1); break;
      case Function::gate:
        rows.silu = true;
        rows.factor = input(op, 1);
        break;
      case Function::norm:
        rows.norm_weights = input(op, 1);
        rows.epsilon = runner.m_epsilon;
        break;
      case Function::rotate:
        rows.rotations =
            part_of(runner.m_rotations, {group.cached_tokens, group.cached_tokens + group.new_tokens},
                    {0, runner.m_head_dim});
        break;
      case Function::append:
        rows.append = {paging(op.operands.back()), group.sequences, group.cached_tokens};
        break;
      default: break;  // storing the result converts it
    }
  }

  [[nodiscard]] std::vector<Launch> launches(const Stage& stage) const {
    const Operator& first = program.operators[stage.operators.front()];
    const Matrix made = result(program.operators[stage.operators.back()]);
    const std::span ids = runner.token_ids();
    switch (function_of(first)) {
      case Function::upload:
        return {kernels::Copy{made.data, ids.data(), stored_size(formats::int32, made.rows, 1)}};
      case Function::download:
        return {kernels::Copy{ids.data() + ids.size(), made.data, stored_size(formats::int32, made.rows, 1)}};
      case Function::sample: return {kernels::Argmax{input(first), static_cast<std::int32_t*>(made.data)}};
      case Function::product: return products(stage);
      case Function::attend: return {attention(stage.operators.front())};
      default: break;
    }
    RowPass rows{input(first), made};
    for (const OperatorId id : stage.operators) add_stage(rows, program.operators[id]);
    return {rows};
  }
};

std::vector<Call> Runner::calls(const SequenceGroup& group, const Program* scheduled) const {
  std::vector<Call> calls;
  TensorId stream = 0;
  for (const Pass& pass : m_passes) {
    const Binding binding{*this, group, scheduled, pass, stream};
    for (std::size_t stage = 0; stage < m_stages.size(); ++stage) {
      const Operator& last = m_program.operators[m_stages[stage].operators.back()];
      if (last.block != pass.block) continue;
      for (const Launch& launch : binding.launches(m_stages[stage]))
        calls.push_back({stage, pass.layer, launch});
      stream = last.operands.back().tensor;
    }
  }
  return calls;
}

}  // namespace tierline::bench
