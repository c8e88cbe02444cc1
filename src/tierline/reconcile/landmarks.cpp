#include "tierline/reconcile/landmarks.hpp"

#include <optional>

namespace tierline {
namespace {

std::optional<LandmarkKind> landmark_kind(const Operator& op) {
  if (std::holds_alternative<Matmul>(op.operation)) return LandmarkKind::product;
  if (std::holds_alternative<Attention>(op.operation)) return LandmarkKind::attention;
  return op.name == "embedding" ? std::optional(LandmarkKind::lookup) : std::nullopt;
}

/// Sets the ranges of runs of neighbours that `belong` together.
template <class Belong>
void mark_runs(std::vector<Landmark>& all, std::size_t Landmark::* first, std::size_t Landmark::* end,
               const Belong& belong) {
  for (std::size_t i = 0; i < all.size(); ++i)
    all[i].*first = i > 0 && belong(i - 1, i) ? all[i - 1].*first : i;
  for (std::size_t i = all.size(); i-- > 0;)
    all[i].*end = i + 1 < all.size() && belong(i, i + 1) ? all[i + 1].*end : i + 1;
}

void describe_product(Landmark& mark, const Operator& op, const Program& program) {
  const Tensor& weight = program.tensors[op.operands[1].tensor];
  mark.outputs = weight.rows.factor;
  mark.inputs = weight.columns;
  mark.is_expert = weight.bank.has_value();
  mark.is_in_mixture = mark.is_expert || op.name == "router" || op.name.starts_with("shared");
  mark.is_head = program.tensors[op.operands.back().tensor].role == Role::logits;
}

Region region_after(Region last, bool is_layer) {
  if (is_layer) return Region::layers;
  return last == Region::front ? Region::front : Region::back;
}

}  // namespace

std::vector<Landmark> landmarks_of(const Program& program) {
  std::vector<Landmark> all;
  std::vector<const Operator*> sources;
  std::vector<const Operator*> between;
  Region region = Region::front;
  for (const Operator& op : program.operators) {
    if (std::holds_alternative<HostCopy>(op.operation)) continue;
    if (!between.empty() && between.back()->block != op.block) between.clear();
    const bool shares_block = !all.empty() && sources.back()->block == op.block;
    const auto kind = landmark_kind(op);
    if (!kind) {
      between.push_back(&op);
      if (shares_block) all.back().after.push_back(&op);
    } else if (kind == LandmarkKind::attention && shares_block && all.back().kind == kind) {
      for (const Operator* inner : std::exchange(between, {})) all.back().names.push_back(inner->name);
      all.back().names.push_back(op.name);
      all.back().after.clear();
    } else {
      region = region_after(region, program.blocks[op.block].is_layer);
      Landmark& mark = all.emplace_back(Landmark{
          .kind = *kind, .names = {op.name}, .region = region, .before = std::exchange(between, {})});
      sources.push_back(&op);
      if (kind == LandmarkKind::product) describe_product(mark, op, program);
    }
  }
  mark_runs(all, &Landmark::block_first, &Landmark::block_end,
            [&](std::size_t a, std::size_t b) { return sources[a]->block == sources[b]->block; });
  mark_runs(all, &Landmark::siblings_first, &Landmark::siblings_end, [&](std::size_t a, std::size_t b) {
    // A router is never part of its experts' kernel.
    return all[a].kind == LandmarkKind::product && all[b].kind == all[a].kind &&
           all[a].is_expert == all[b].is_expert && all[a].names.front() != "router" &&
           all[b].names.front() != "router" &&
           sources[a]->operands.front().tensor == sources[b]->operands.front().tensor;
  });
  return all;
}

}  // namespace tierline
