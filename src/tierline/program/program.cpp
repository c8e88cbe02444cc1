#include "tierline/program/program.hpp"

namespace tierline {

Count kernel_count(const Program& program) {
  Count kernels = 0;
  std::optional<std::uint32_t> previous;
  for (const Operator& op : program.operators) {
    if (op.kernel != previous && !std::holds_alternative<HostCopy>(op.operation))
      kernels += program.blocks[op.block].repeats;
    previous = op.kernel;
  }
  return kernels;
}

Count collective_count(const Program& program) {
  Count collectives = 0;
  for (const Operator& op : program.operators) {
    if (std::holds_alternative<Collective>(op.operation)) collectives += program.blocks[op.block].repeats;
  }
  return collectives;
}

Program joined(Program first, const Program& second, const std::string& prefix) {
  const auto tensors = static_cast<TensorId>(first.tensors.size());
  const auto operators = static_cast<OperatorId>(first.operators.size());
  const auto blocks = static_cast<std::uint32_t>(first.blocks.size());
  const std::uint32_t kernels = first.operators.empty() ? 0 : first.operators.back().kernel;
  for (Tensor tensor : second.tensors) {
    tensor.name = prefix + tensor.name;
    tensor.block += blocks;
    if (tensor.producer) *tensor.producer += operators;
    for (OperatorId& consumer : tensor.consumers) consumer += operators;
    first.tensors.push_back(std::move(tensor));
  }
  for (Operator op : second.operators) {
    op.name = prefix + op.name;
    op.block += blocks;
    op.kernel += kernels;
    for (Operand& operand : op.operands) operand.tensor += tensors;
    first.operators.push_back(std::move(op));
  }
  first.blocks.insert(first.blocks.end(), second.blocks.begin(), second.blocks.end());
  return first;
}

}  // namespace tierline
