#pragma once

#include "tierline/program/program.hpp"

namespace tierline {

/// m x k times k x n. Against a bank of experts there are several `matrices`, and the m rows are dealt among
/// them.
struct ProductShape {
  double m = 0;
  double n = 0;
  double k = 0;
  double matrices = 1;
};

inline ProductShape shape_of(const Program& program, const Operator& op, const Matmul& matmul,
                             const Step& step) {
  const bool makes_weights = matmul.form == Matmul::Form::weight_gradient;
  const Tensor& weight = program.tensors[(makes_weights ? op.operands.back() : op.operands[1]).tensor];
  const double tokens = evaluate(op.operands[0].rows, step);
  const double experts = experts_read(weight, step);
  const auto outputs = static_cast<double>(weight.rows.factor);
  const auto inputs = static_cast<double>(weight.columns);
  if (makes_weights) return {experts * outputs, inputs, tokens / experts, experts};
  return matmul.form == Matmul::Form::forward ? ProductShape{tokens, outputs, inputs, experts}
                                              : ProductShape{tokens, inputs, outputs, experts};
}

}  // namespace tierline
