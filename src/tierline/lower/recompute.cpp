#include "tierline/lower/recompute.hpp"

namespace tierline {
namespace {

/// Also true of a mere conversion of such a tensor.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than one layer has operators.
bool is_gathered(const Program& program, const Operator& op, Degree degree) {
  if (const auto* collective = std::get_if<Collective>(&op.operation))
    return collective->kind == Collective::Kind::all_gather && collective->degree == degree;
  const auto* streaming = std::get_if<Streaming>(&op.operation);
  if (streaming == nullptr || streaming->derivative != Derivative::identity || op.operands.size() != 2)
    return false;
  const auto source = program.tensors[op.operands.front().tensor].producer;
  return source && is_gathered(program, program.operators[*source], degree);
}

bool is_costly(const Operator& op, Count& products) {
  if (std::holds_alternative<Matmul>(op.operation)) return products++ % 2 == 0;
  if (const auto* attention = std::get_if<Attention>(&op.operation)) return !is_naive(*attention);
  return std::holds_alternative<Collective>(op.operation);
}

}  // namespace

std::vector<bool> may_be_kept(const Program& forward, Keeping keeping) {
  std::vector<bool> kept(forward.tensors.size(), true);
  Count products = 0;
  for (const Operator& op : forward.operators) {
    const TensorId result = op.operands.back().tensor;
    const bool is_wanted =
        keeping <= Keeping::all_but_gathered ||
        (keeping == Keeping::all_but_scores && forward.tensors[result].role != Role::scores) ||
        (keeping == Keeping::costly && is_costly(op, products));
    kept[result] = is_wanted && !is_gathered(forward, op, Degree::context) &&
                   (keeping == Keeping::all || !is_gathered(forward, op, Degree::tensor));
  }
  return kept;
}

}  // namespace tierline
