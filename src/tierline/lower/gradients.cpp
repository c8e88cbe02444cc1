#include "tierline/lower/gradients.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "tierline/program/operators.hpp"

namespace tierline {
namespace {

std::span<const Operand> inputs_of(const Operator& op) {
  return std::span(op.operands).first(op.operands.size() - 1);
}

/// Whether each tensor lies between something wanted and the result. An indexer's choice has no slope, and a
/// recurrent state never leaves its kernel.
std::vector<bool> needs_gradient(const Program& forward, const Wanted& wanted) {
  std::vector<bool> needs(forward.tensors.size());
  for (TensorId id = 0; id < needs.size(); ++id) {
    const Tensor& tensor = forward.tensors[id];
    needs[id] =
        is_trained(tensor, wanted) || (wanted.input && !tensor.producer && tensor.role == Role::activations);
  }
  for (const Operator& op : forward.operators) {
    const auto* attention = std::get_if<Attention>(&op.operation);
    if (attention != nullptr && attention->stage == Attention::Stage::select) continue;
    needs[op.operands.back().tensor] =
        std::ranges::any_of(inputs_of(op), [&](const Operand& input) { return needs[input.tensor]; });
  }
  return needs;
}

Collective::Kind adjoint_of(Collective::Kind kind) {
  using enum Collective::Kind;
  if (kind == all_gather) return reduce_scatter;
  return kind == reduce_scatter ? all_gather : kind;
}

Operand as_input(Operand operand, Side side = Side::neither) {
  return {.tensor = operand.tensor, .rows = operand.rows, .side = side};
}

/// Goes through a program from its end. Each kind of operator has one rule.
class Differentiator {
 public:
  Differentiator(const Program& forward, const Wanted& wanted, const Format& plain)
      : m_forward(forward),
        m_plain(plain),
        m_needs(needs_gradient(forward, wanted)),
        m_gradient(forward.tensors.size()),
        m_result{.tensors = forward.tensors} {}

  Gradients run() && {
    const TensorId result = m_forward.operators.back().operands.back().tensor;
    if (m_needs[result]) m_gradient[result] = add_gradient(result);
    std::optional<std::uint32_t> kernel;
    for (const Operator& op : std::views::reverse(m_forward.operators)) {
      if (std::exchange(kernel, op.kernel) != op.kernel) end_kernel();
      const Operand& made = op.operands.back();
      if (const auto gradient = m_gradient[made.tensor]; gradient && made.direction == Direction::write)
        std::visit([&](const auto& kind) { reverse(op, kind, {.tensor = *gradient, .rows = made.rows}); },
                   op.operation);
    }
    end_kernel();
    for (TensorId id = 0; id < m_gradient.size(); ++id) {
      const Tensor& tensor = m_forward.tensors[id];
      if (const auto gradient = m_gradient[id];
          gradient && !tensor.producer && tensor.lifetime != Lifetime::model)
        m_result.tensors[*gradient].lifetime = Lifetime::step;
    }
    return std::move(m_result);
  }

 private:
  [[nodiscard]] Format gradient_format(const Tensor& tensor) const {
    return tensor.format == formats::fp32 ? formats::fp32 : m_plain;
  }

  TensorId add_gradient(TensorId of) {
    const Tensor& tensor = m_forward.tensors[of];
    const bool is_weight = tensor.lifetime == Lifetime::model;
    m_result.tensors.push_back({.name = tensor.name + ".grad",
                                .rows = tensor.rows,
                                .columns = tensor.columns,
                                .format = gradient_format(tensor),
                                .role = is_weight ? Role::gradients : tensor.role,
                                .lifetime = is_weight ? Lifetime::model : Lifetime::transient,
                                .sharding = tensor.sharding,
                                .bank = tensor.bank});
    return static_cast<TensorId>(m_result.tensors.size() - 1);
  }

  Operand gradient_for(const Operand& input) {
    return {.tensor = add_gradient(input.tensor), .direction = Direction::write, .rows = input.rows};
  }

  void add(std::string name, const Operation& operation, std::vector<Operand> operands,
           const Schedule& schedule = {}) {
    m_result.operators.push_back({.name = std::move(name),
                                  .operation = operation,
                                  .operands = std::move(operands),
                                  .schedule = schedule,
                                  .kernel = m_kernel});
  }

  /// A tensor with several readers has the sum of their gradients.
  void contribute(TensorId to, TensorId gradient) {
    const auto earlier = std::exchange(m_gradient[to], gradient);
    if (!earlier) return;
    const Tensor& tensor = m_forward.tensors[to];
    const Operand sum = gradient_for({.tensor = to, .rows = tensor.rows});
    add(tensor.name + ".grad_sum", Streaming{vector_flops::add},
        {{.tensor = *earlier, .rows = tensor.rows}, {.tensor = gradient, .rows = tensor.rows}, sum});
    m_gradient[to] = sum.tensor;
  }

  /// One operator that reads `operands`, and makes the gradients of `inputs`.
  void add_for(std::span<const Operand> inputs, const Operator& op, const Operation& operation,
               std::vector<Operand> operands) {
    std::vector<std::pair<TensorId, TensorId>> made;
    for (const Operand& input : inputs) {
      if (!m_needs[input.tensor]) continue;
      operands.push_back(gradient_for(input));
      made.emplace_back(input.tensor, operands.back().tensor);
    }
    if (made.empty()) return;
    add(op.name + ".backward", operation, std::move(operands), op.schedule);
    for (const auto& [to, gradient] : made) contribute(to, gradient);
  }

  /// The gradients of weights wait for the others of their kernel, which the next one needs.
  void end_kernel() {
    ++m_kernel;
    for (Operator& op : std::exchange(m_waiting, {})) {
      op.kernel = m_kernel;
      m_result.operators.push_back(std::move(op));
    }
    ++m_kernel;
  }

  void reverse(const Operator& op, Matmul matmul, const Operand& gradient) {
    const Operand& input = op.operands[0];
    const Operand& weight = op.operands[1];
    const Operand left = as_input(gradient, Side::left);
    matmul.converts_left |= m_forward.tensors[input.tensor].format != m_plain;
    if (m_needs[input.tensor]) {
      // What fed the gradient in a forward kernel's epilogue is a kernel of its own now.
      if (!m_result.operators.empty() && !std::holds_alternative<Matmul>(m_result.operators.back().operation))
        ++m_kernel;
      std::vector operands{left, as_input(weight, Side::right)};
      // A product adds to an earlier gradient as it would to a bias.
      if (const auto earlier = m_gradient[input.tensor])
        operands.push_back({.tensor = *earlier, .rows = input.rows});
      m_gradient[input.tensor] = operands.emplace_back(gradient_for(input)).tensor;
      matmul.form = Matmul::Form::input_gradient;
      add(op.name + ".input_grad", matmul, std::move(operands), op.schedule);
    }
    if (m_needs[weight.tensor]) {
      matmul.form = Matmul::Form::weight_gradient;
      m_waiting.push_back({op.name + ".weight_grad",
                           matmul,
                           {left, as_input(input, Side::right), gradient_for(weight)},
                           op.schedule});
    }
    if (const Operand& bias = op.operands[2]; op.operands.size() > 3 && m_needs[bias.tensor])
      m_waiting.push_back(
          {op.name + ".bias_grad", Streaming{vector_flops::add}, {gradient, gradient_for(bias)}});
  }

  void reverse(const Operator& op, Attention attention, const Operand& gradient) {
    std::vector<Operand> operands;
    for (const Operand& input : inputs_of(op)) operands.push_back(as_input(input, input.side));
    operands.push_back(gradient);
    if (!is_naive(attention)) operands.push_back(as_input(op.operands.back()));
    attention.is_backward = true;
    ++m_kernel;
    add_for(inputs_of(op), op, attention, std::move(operands));
  }

  void reverse(const Operator& op, Recurrence recurrence, const Operand& gradient) {
    std::vector operands{gradient};
    for (const Operand& input : inputs_of(op)) {
      if (m_forward.tensors[input.tensor].role != Role::state) operands.push_back(as_input(input));
    }
    recurrence.flops_per_token *= 2;
    ++m_kernel;
    add_for(inputs_of(op), op, recurrence, std::move(operands));
  }

  [[nodiscard]] bool is_alike(const Tensor& tensor, const Tensor& gradient) const {
    return tensor.lifetime != Lifetime::model && tensor.columns == gradient.columns &&
           gradient_format(tensor) == gradient.format;
  }

  void reverse(const Operator& op, const Streaming& streaming, const Operand& gradient) {
    using enum Derivative;
    const Derivative derivative = streaming.derivative;
    std::vector<Operand> made;
    for (const Operand& input : inputs_of(op)) {
      if (!m_needs[input.tensor]) continue;
      if (derivative == identity &&
          is_alike(m_forward.tensors[input.tensor], m_result.tensors[gradient.tensor])) {
        contribute(input.tensor, gradient.tensor);
      } else {
        made.push_back(input);
      }
    }
    std::vector operands{gradient};
    if (derivative == from_result) operands.push_back(as_input(op.operands.back()));
    for (const Operand& input : inputs_of(op)) {
      const auto is_other = [&](const Operand& each) { return each.tensor != input.tensor; };
      if (derivative == from_inputs || (derivative == from_others && std::ranges::any_of(made, is_other)))
        operands.push_back(as_input(input));
    }
    add_for(made, op, Streaming{streaming.flops_per_element * (derivative < linear ? 2 : 1)},
            std::move(operands));
  }

  /// A gradient is summed where its tensor was copied to several ranks, and copied where that was summed.
  void reverse(const Operator& op, Collective collective, const Operand& gradient) {
    collective.kind = adjoint_of(collective.kind);
    ++m_kernel;
    add_for(inputs_of(op), op, collective, {gradient});
  }

  /// Nothing that is learned comes before a copy from the host or from another stage.
  void reverse(const Operator& /*op*/, const auto& /*copy*/, const Operand& /*gradient*/) {}

  const Program& m_forward;
  Format m_plain;
  std::vector<bool> m_needs;
  std::vector<std::optional<TensorId>> m_gradient;  ///< of each forward tensor, so far
  Gradients m_result;
  std::vector<Operator> m_waiting;
  std::uint32_t m_kernel = 0;
};

}  // namespace

Gradients gradients_of(const Program& forward, const Wanted& wanted, const Format& plain) {
  return Differentiator(forward, wanted, plain).run();
}

}  // namespace tierline
