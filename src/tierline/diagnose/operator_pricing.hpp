#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "tierline/diagnose/kernel_names.hpp"
#include "tierline/machine/machine.hpp"
#include "tierline/profile/device_trace.hpp"

/// PyTorch's operators, as its profiler names them and records their inputs.
namespace tierline {

/// Nothing for one that only calls others, or that is not known.
std::optional<KernelKind> kind_of_operator(std::string_view name);

/// Whether an operator of attention has heads before tokens in its inputs.
bool has_heads_first(std::string_view name);

/// Whether it moves no data: a view, or an allocation.
bool is_bookkeeping(std::string_view name);

/// Whether a copy with these inputs changes the order of elements, and nothing else.
bool changes_layout(std::span<const TensorNote> inputs);

/// The first input of an element-wise operator whose neighbours in the loop are none in memory.
const TensorNote* strided_input(std::span<const TensorNote> inputs);

/// "16x559x1024 @ 1024x2816"; with `strides`, those of each in brackets.
std::string shapes_text(std::span<const TensorNote> inputs, bool strides = false);

/// What the ledger says of one call.
struct OperatorPrice {
  Flops flops;
  Traffic bytes;  ///< compulsory, at main memory
  Seconds floor;
  Resource limit = Resource::memory;
};

/// Nothing for an operator, a type or a shape that it cannot price.
std::optional<OperatorPrice> price_operator(std::string_view name, std::span<const TensorNote> inputs,
                                            const Machine& machine);

}  // namespace tierline
