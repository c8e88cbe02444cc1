#pragma once

#include <vector>

#include "tierline/program/builder.hpp"

namespace tierline {

/// What a backward pass must find the gradients of.
struct Wanted {
  bool input = true;
  bool adapters_only = false;  ///< the other weights are frozen
};

inline bool is_trained(const Tensor& tensor, const Wanted& wanted) {
  return tensor.lifetime == Lifetime::model && (!wanted.adapters_only || tensor.role == Role::adapters);
}

/// The operators of a backward pass, in order. They read the forward pass's tensors as if all were at hand.
struct Gradients {
  std::vector<Tensor> tensors;      ///< those of the forward pass, and then the gradients
  std::vector<Operator> operators;  ///< neighbours with one `kernel` can be fused
};

/// Reverse-mode differentiation, from the result of the last operator. A gradient has the format of its
/// tensor, or `plain` if that is quantized.
Gradients gradients_of(const Program& forward, const Wanted& wanted, const Format& plain);

}  // namespace tierline
