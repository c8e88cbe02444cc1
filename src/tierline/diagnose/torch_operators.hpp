#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tierline/diagnose/kernel_names.hpp"
#include "tierline/profile/device_trace.hpp"

/// PyTorch's operators, as its profiler names them and records their inputs.
namespace tierline {

/// How an operator is priced from its inputs.
enum class OperatorForm : std::uint8_t {
  product,
  tokens_first_attention,  ///< batch, tokens, heads, width
  heads_first_attention,
  pointwise,
  copy,
  reduction,
  unpriced,
};

struct KnownOperator {
  KernelKind kind;
  OperatorForm form;
  std::size_t operands = 1;  ///< that it reads; of a product, those before its two matrices
};

/// Null for one that only calls others, or that is not known.
const KnownOperator* find_operator(std::string_view name);
std::optional<KernelKind> kind_of_operator(std::string_view name);

/// Of a kernel, or of an operator that stands for one.
KernelKind kind_of_work(std::string_view name);

/// Whether an operator of attention has heads before tokens in its inputs.
bool has_heads_first(std::string_view name);

/// Whether it moves no data: a view, or an allocation.
bool is_bookkeeping(std::string_view name);

/// Negative if it was not recorded.
Count stride_of(const TensorNote& tensor, std::size_t axis);

/// Whether a copy with these inputs changes the order of elements, and nothing else.
bool changes_layout(std::span<const TensorNote> inputs);

/// The first input of an element-wise operator whose neighbours in the loop are none in memory.
const TensorNote* strided_input(std::span<const TensorNote> inputs);

/// "16x559x1024, 1024x2816", of the first three; with `strides`, those of each in brackets.
std::string shapes_text(std::span<const TensorNote> inputs, bool strides = false);

}  // namespace tierline
