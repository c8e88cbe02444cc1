#include "tierline/lower/backward.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "tierline/program/residency.hpp"

namespace tierline {
namespace {

/// How many of the forward pass's operators run again in one go. Eager PyTorch stops at the last whose result
/// is needed, and can skip none before it.
std::size_t replayed_operators(const Program& forward, const Gradients& gradients, Keeping keeping) {
  if (keeping == Keeping::inputs_and_reruns_all && !gradients.operators.empty())
    return forward.operators.size();
  if (keeping != Keeping::inputs || !forward.is_eager) return 0;
  std::size_t count = 0;
  for (const Operator& op : gradients.operators) {
    for (const Operand& operand : op.operands) {
      if (const auto producer = gradients.tensors[operand.tensor].producer)
        count = std::max<std::size_t>(count, *producer + 1);
    }
  }
  return count;
}

/// Puts each of the forward pass's operators that must run again just before the first that needs its result.
class BackwardBuilder {
 public:
  BackwardBuilder(const Program& forward, const Gradients& gradients, Keeping keeping, Fusion fusion)
      : m_forward(forward),
        m_tensors(gradients.tensors),
        m_may_be_kept(may_be_kept(forward, keeping)),
        m_ids(gradients.tensors.size()),
        m_builder(fusion) {
    for (const Operator& op :
         std::span(forward.operators).first(replayed_operators(forward, gradients, keeping)))
      add(op, true);
    for (const Operator& op : gradients.operators) {
      std::set<OperatorId> reruns;
      find_reruns(op, reruns);
      for (const OperatorId id : reruns) add(forward.operators[id], true);
      add(op, false);
    }
  }

  [[nodiscard]] const std::vector<TensorId>& saved() const { return m_saved; }
  Program finish() && { return std::move(m_builder).finish(); }

 private:
  [[nodiscard]] bool is_forward(TensorId id) const { return id < m_forward.tensors.size(); }

  // NOLINTNEXTLINE(misc-no-recursion): no deeper than one layer has operators.
  void find_reruns(const Operator& op, std::set<OperatorId>& reruns) const {
    for (const Operand& operand : op.operands) {
      const TensorId id = operand.tensor;
      if (operand.direction == Direction::write || !is_forward(id) || m_ids[id] || m_may_be_kept[id])
        continue;
      const auto producer = m_forward.tensors[id].producer;
      if (producer && reruns.insert(*producer).second) find_reruns(m_forward.operators[*producer], reruns);
    }
  }

  TensorId add_tensor(const Operand& operand) {
    Tensor tensor = m_tensors[operand.tensor];
    tensor.producer.reset();
    tensor.consumers.clear();
    tensor.stays_in_kernel = false;
    if (is_forward(operand.tensor) && tensor.lifetime <= Lifetime::step) {
      tensor.lifetime = Lifetime::transient;
      if (operand.direction == Direction::read) {
        m_saved.push_back(operand.tensor);
        tensor.role = Role::saved;
      }
    }
    return m_builder.add(std::move(tensor));
  }

  void add(Operator op, bool is_rerun) {
    if (std::exchange(m_kernel, {op.kernel, is_rerun}) != std::pair(op.kernel, is_rerun))
      m_builder.start_kernel();
    if (is_rerun) op.name += ".again";
    for (Operand& operand : op.operands) {
      auto& id = m_ids[operand.tensor];
      if (!id) id = add_tensor(operand);
      operand.tensor = *id;
      operand.route = Route::through_memory;
    }
    m_builder.add(std::move(op));
  }

  const Program& m_forward;
  const std::vector<Tensor>& m_tensors;
  std::vector<bool> m_may_be_kept;
  std::vector<std::optional<TensorId>> m_ids;  ///< in the new program
  std::vector<TensorId> m_saved;
  ProgramBuilder m_builder;
  std::pair<std::uint32_t, bool> m_kernel;
};

/// It is written out, even where fusion had spared it that.
void save(Program& forward, TensorId id) {
  Tensor& tensor = forward.tensors[id];
  tensor.role = Role::saved;
  tensor.lifetime = Lifetime::step;
  tensor.stays_in_kernel = false;
  if (tensor.producer) forward.operators[*tensor.producer].operands.back().route = Route::through_memory;
}

}  // namespace

Passes with_backward(Program forward, const Plan& plan, const Wanted& wanted, Keeping keeping) {
  const Gradients gradients = gradients_of(forward, wanted, plan.numerics.storage.plain);
  BackwardBuilder builder(forward, gradients, keeping, plan.fusion);
  for (const TensorId id : builder.saved()) save(forward, id);
  return {std::move(forward), std::move(builder).finish()};
}

Bytes saved_bytes(const Passes& passes, const Step& step) {
  return resident_bytes(passes.backward, Role::saved, step);
}

}  // namespace tierline
