#include "tierline/program/builder.hpp"

#include <algorithm>
#include <utility>

namespace tierline {

ProgramBuilder::ProgramBuilder(Fusion fusion) : m_fusion(fusion) { start_block({}); }

void ProgramBuilder::start_block(Block block) {
  m_program.blocks.push_back(block);
  start_kernel();
}

void ProgramBuilder::start_kernel() { ++m_kernel; }

TensorId ProgramBuilder::add(Tensor tensor) {
  tensor.block = static_cast<std::uint32_t>(m_program.blocks.size() - 1);
  m_program.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(m_program.tensors.size() - 1);
}

void ProgramBuilder::add(Operator op) {
  if (m_fusion == Fusion::none) start_kernel();
  const auto id = static_cast<OperatorId>(m_program.operators.size());
  op.block = static_cast<std::uint32_t>(m_program.blocks.size() - 1);
  op.kernel = m_kernel;
  for (Operand& operand : op.operands) {
    Tensor& tensor = m_program.tensors[operand.tensor];
    if (operand.direction == Direction::write) {
      tensor.producer = id;
      tensor.produced = operand.rows;
    } else {
      operand.route = route_to(tensor);
      tensor.consumers.push_back(id);
    }
  }
  m_program.operators.push_back(std::move(op));
}

Route ProgramBuilder::route_to(const Tensor& tensor) const {
  const auto in_this_kernel = [&](OperatorId id) {
    return id == m_program.operators.size() || m_program.operators[id].kernel == m_kernel;
  };
  if (tensor.producer && in_this_kernel(*tensor.producer)) return Route::in_kernel;
  return std::ranges::any_of(tensor.consumers, in_this_kernel) ? Route::shared : Route::through_memory;
}

Program ProgramBuilder::finish() && {
  const auto stores_scores = [](const Tensor& tensor) { return tensor.role == Role::scores; };
  m_program.is_eager = m_fusion == Fusion::none || std::ranges::any_of(m_program.tensors, stores_scores);
  for (Tensor& tensor : m_program.tensors) {
    tensor.row_bytes = {static_cast<double>(bits_per_row(tensor.format, tensor.columns)) / 8};
    tensor.shared_bytes = as_traffic(shared_bytes(tensor.format, tensor.rows.factor, tensor.columns));
  }
  for (Operator& op : m_program.operators) {
    for (Operand& operand : op.operands) {
      Tensor& tensor = m_program.tensors[operand.tensor];
      if (operand.direction != Direction::write || tensor.lifetime != Lifetime::transient) continue;
      tensor.stays_in_kernel = std::ranges::all_of(
          tensor.consumers, [&](OperatorId id) { return m_program.operators[id].kernel == op.kernel; });
      if (tensor.stays_in_kernel) operand.route = Route::in_kernel;
    }
  }
  return std::move(m_program);
}

}  // namespace tierline
