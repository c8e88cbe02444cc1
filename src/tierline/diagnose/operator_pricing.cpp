#include "tierline/diagnose/operator_pricing.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/ledger/floor.hpp"
#include "tierline/lower/single_operator.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

/// Zero for what is no tensor. The names are C++'s, or in old traces PyTorch's.
Count element_bytes_of(const TensorNote& tensor) {
  const std::string type = lower_case(tensor.type);
  if (tensor.sizes.empty() || mentions_any(type, {"list", "complex"})) return 0;
  if (mentions_any(type, {"float8", "char", "bool", "byte"})) return 1;
  if (mentions_any(type, {"half", "float16", "short"})) return 2;
  if (mentions_any(type, {"double", "long"})) return 8;
  return type == "float" || type == "int" ? 4 : 0;
}

Count elements_in(std::span<const Count> sizes) {
  Count elements = 1;
  for (const Count size : sizes) elements = checked_multiply(elements, size);
  return elements;
}

/// An axis that is only broadcast is stored once.
Bytes distinct_bytes(const TensorNote& tensor) {
  Bytes bytes{element_bytes_of(tensor)};
  for (std::size_t axis = 0; axis < tensor.sizes.size(); ++axis)
    bytes = bytes * (stride_of(tensor, axis) == 0 ? 1 : tensor.sizes[axis]);
  return bytes;
}

Numerics numerics_for(const TensorNote& tensor, const Machine& machine) {
  const std::string type = lower_case(tensor.type);
  const char* scheme = "";
  for (const auto& [word, name] : {std::pair("float", "fp32"), std::pair("half", "fp16"),
                                   std::pair("bfloat16", "bf16"), std::pair("float8", "fp8")})
    scheme = mentions(type, word) ? name : scheme;
  return choose_numerics(choose_storage(Model{.hidden = 1}, parse_weight_scheme(scheme), {}), machine);
}

bool is_sound_shape(const TensorNote& tensor, std::size_t least_axes, std::size_t most_axes) {
  return tensor.sizes.size() >= least_axes && tensor.sizes.size() <= most_axes &&
         std::ranges::all_of(tensor.sizes, [](Count size) { return size >= 1 && size <= limits::width; });
}

/// With how often it is done.
using Lowered = std::optional<std::pair<SingleOperator, Count>>;

Lowered lower_product(std::span<const TensorNote> matrices, const Machine& machine) {
  if (matrices.size() < 2 || !is_sound_shape(matrices[0], 2, 3) || !is_sound_shape(matrices[1], 2, 3))
    return {};
  const std::vector<Count>& left = matrices[0].sizes;
  GemmShape shape{left[left.size() - 2], matrices[1].sizes.back(), left.back()};
  Count batch = left.size() == 3 ? left.front() : 1;
  if (stride_of(matrices[1], 0) == 0) shape.m *= std::exchange(batch, 1);
  if (stride_of(matrices[0], 0) == 0) shape.n *= std::exchange(batch, 1);
  return {{lower_gemm(shape, numerics_for(matrices[1], machine)), batch}};
}

/// It is taken for causal, which gives the lower floor, unless flags were recorded and all are false.
Lowered lower_recorded_attention(std::span<const TensorNote> inputs, bool heads_first,
                                 const Machine& machine) {
  if (inputs.size() < 3 || !is_sound_shape(inputs[0], 4, 4) || inputs[1].sizes != inputs[2].sizes ||
      !is_sound_shape(inputs[1], 4, 4))
    return {};
  const std::size_t heads = heads_first ? 1 : 2;
  const std::vector<Count>& queries = inputs[0].sizes;
  const std::vector<Count>& keys = inputs[1].sizes;
  const bool is_unmasked = std::ranges::count(inputs, "False", &TensorNote::value) > 0 &&
                           std::ranges::count(inputs, "True", &TensorNote::value) == 0;
  Numerics numerics = numerics_for(inputs[0], machine);
  numerics.storage.kv = numerics.storage.plain;
  return {{lower_attention({queries[0], queries[3 - heads], keys[3 - heads], queries[heads], keys[heads],
                            queries[3], no_window, is_unmasked ? Mask::none : Mask::causal},
                           choose_numerics(numerics.storage, machine), AttentionKernel::flash),
           1}};
}

/// The result has the shape that its inputs broadcast to, and the widest of their types.
Lowered lower_pointwise(std::span<const TensorNote> inputs) {
  std::vector<Bytes> read;
  std::vector<Count> sizes;
  Count element = 0;
  for (const TensorNote& input : inputs) {
    if (element_bytes_of(input) == 0) continue;
    read.push_back(distinct_bytes(input));
    element = std::max(element, element_bytes_of(input));
    sizes.resize(std::max(sizes.size(), input.sizes.size()), 1);
    std::ranges::transform(std::views::reverse(input.sizes), sizes, sizes.begin(), std::ranges::max);
  }
  return read.empty() ? Lowered{} : Lowered{{lower_pass(read, Bytes{element} * elements_in(sizes)), 1}};
}

/// A reduction's result is taken as nothing, so that its floor holds whichever axes it sums.
Lowered lower_recorded(const KnownOperator& op, std::span<const TensorNote> inputs, const Machine& machine) {
  using enum OperatorForm;
  const std::size_t operands = std::min(op.operands, inputs.size());
  const auto is_tensor = [&](std::size_t i) { return i < inputs.size() && element_bytes_of(inputs[i]) > 0; };
  switch (op.form) {
    case product: return lower_product(inputs.subspan(operands), machine);
    case tokens_first_attention:
    case heads_first_attention:
      return lower_recorded_attention(inputs, op.form == heads_first_attention, machine);
    case pointwise: return lower_pointwise(inputs.first(operands));
    case copy:
      if (!is_tensor(0) || !is_tensor(1)) break;
      return {{lower_pass(std::array{distinct_bytes(inputs[1])}, distinct_bytes(inputs[0])), 1}};
    case reduction:
      if (!is_tensor(0)) break;
      return {{lower_pass(std::array{distinct_bytes(inputs[0])}, Bytes{1}), 1}};
    case unpriced: break;
  }
  return {};
}

}  // namespace

std::optional<OperatorPrice> price_operator(std::string_view name, std::span<const TensorNote> inputs,
                                            const Machine& machine) {
  const KnownOperator* op = find_operator(name);
  if (op == nullptr) return std::nullopt;
  try {
    const Lowered lowered = lower_recorded(*op, inputs, machine);
    if (!lowered) return std::nullopt;
    Totals totals;
    accumulate(totals, totals_for_floor(lowered->first.program, lowered->first.step, machine),
               {static_cast<double>(lowered->second)});
    const Floor floor = floor_of(totals, machine, Overlap::full);
    return OperatorPrice{totals.matrix, totals.compulsory[Resource::memory], floor.time, limit_of(floor)};
  } catch (const InputError&) {
    return std::nullopt;
  }
}

PricedCalls price_calls(const OperatorCalls& calls, const Machine& machine,
                        std::vector<std::string>& warnings) {
  constexpr Share beyond_clocks{1.15};
  PricedCalls op{calls, price_operator(calls.name, calls.inputs, machine)};
  if (!op.price) return op;
  if (const auto plain = peak(machine, Precision::fp32);
      plain && calls.avoids_tensor_cores && op.price->flops / *plain > op.price->floor)
    op.price = {op.price->flops, op.price->bytes, op.price->flops / *plain, Resource::compute};
  Bytes caches;
  for (const Resource tier : {Resource::l2, Resource::llc})
    caches += capacity(machine, tier).value_or(Bytes{});
  const bool may_hit = op.price->limit != Resource::compute && op.price->bytes < as_traffic(caches * 4);
  if (share_of_roof(op) > beyond_clocks && !may_hit) {
    warnings.push_back(
        fmt::format("{} of {} takes {}, under its floor of {}, so it is left unpriced. A window or a mask "
                    "skips work, or the device is another.",
                    calls.name, shapes_text(calls.inputs),
                    display(calls.time / static_cast<double>(calls.calls)), display(op.price->floor)));
    op.price.reset();
  }
  return op;
}

std::optional<Share> share_of_roof(const PricedCalls& op) {
  if (!op.price || op.calls.time.value <= 0) return std::nullopt;
  return Share{op.price->floor * static_cast<double>(op.calls.calls) / op.calls.time};
}

}  // namespace tierline
