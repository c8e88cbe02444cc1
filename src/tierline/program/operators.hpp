#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tierline/program/builder.hpp"

namespace tierline {

/// Vector operations for each element, with an exponential or a division as one. They are conventions: see
/// docs/method.md.
namespace vector_flops {
inline constexpr Count add = 1;
inline constexpr Count convert = 1;
inline constexpr Count compare = 1;
inline constexpr Count multiply = 1;
inline constexpr Count weighted_sum = 2;
inline constexpr Count activation = 4;
inline constexpr Count partial_rope = 1;      ///< over a head of which about a third rotates
inline constexpr Count rope = 3;              ///< two products and a sum
inline constexpr Count rms_norm = 4;          ///< square, sum, scale, weight
inline constexpr Count softmax = 5;           ///< maximum, subtract, exponential, sum, scale
inline constexpr Count gated_activation = 5;  ///< SiLU in four, and the product
inline constexpr Count update = 12;           ///< of a weight: two moments, their quotient, decay and step
}  // namespace vector_flops

enum class AttentionKernel : std::uint8_t { flash, naive };
constexpr auto names_of(AttentionKernel /*tag*/) { return make_names("flash", "naive"); }

/// Operands that touch the whole of a tensor.
Operand read_of(ProgramBuilder& builder, TensorId tensor, Side side = Side::neither);
Operand write_of(ProgramBuilder& builder, TensorId tensor);

// Each of these adds an operator and returns its result: a transient tensor with the operator's name.

/// A Streaming operator whose result has the shape of its first input.
TensorId add_streaming(ProgramBuilder& builder, std::string name, const std::vector<TensorId>& inputs,
                       Count flops_per_element, Derivative derivative = Derivative::from_inputs);

/// The same numbers in another format.
TensorId add_conversion(ProgramBuilder& builder, std::string name, TensorId input, const Format& format);

TensorId add_sum(ProgramBuilder& builder, std::string name, TensorId first, TensorId second);

struct MatmulInputs {
  TensorId left = 0;
  TensorId right = 0;
  std::optional<TensorId> bias;
};
/// Against a bank of experts, each token makes a row for each of its own.
TensorId add_matmul(ProgramBuilder& builder, std::string name, const MatmulInputs& inputs,
                    const Matmul& matmul, const Format& result, const Schedule& schedule = {});

struct AttentionInputs {
  TensorId queries = 0;
  TensorId keys = 0;
  std::optional<TensorId> values;  ///< if empty, they are part of the keys
  std::vector<TensorId> others;
  bool has_fp32_softmax = false;  ///< naive attention stores it, and then converts it
};
/// Starts one kernel, or three for naive attention.
TensorId add_attention(ProgramBuilder& builder, const AttentionInputs& inputs, Attention attention,
                       AttentionKernel kernel, const Schedule& schedule = attention_schedule);

/// A result like `like`, for an operator that is about to be added.
TensorId add_result_like(ProgramBuilder& builder, std::string name, TensorId like);

}  // namespace tierline
