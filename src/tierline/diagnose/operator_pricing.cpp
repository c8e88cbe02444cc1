#include "tierline/diagnose/operator_pricing.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/core/error.hpp"
#include "tierline/core/limits.hpp"
#include "tierline/core/text.hpp"
#include "tierline/ledger/floor.hpp"
#include "tierline/lower/single_operator.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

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

/// Without "aten::", and without the mark of working in place.
std::string_view plain_operator(std::string_view name) {
  name = name == "detach_" ? name : text_after(name, "aten::");
  return name.substr(0, name.size() - (name.ends_with('_') ? 1 : 0));
}

const KnownOperator* find_operator(std::string_view name) {
  static const auto known = [] {
    using enum OperatorForm;
    using Kind = KernelKind;
    std::map<std::string_view, KnownOperator> all;
    const auto add = [&](std::string_view names, KnownOperator op) {
      for (const std::string_view each : words_of(names)) all.emplace(each, op);
    };
    add("mm bmm _scaled_mm", {Kind::product, product, 0});
    add("addmm baddbmm _addmm_activation", {Kind::product, product, 1});
    add("mv addmv dot _int_mm", {Kind::product, unpriced});
    add("_flash_attention_forward _efficient_attention_forward", {Kind::attention, tokens_first_attention});
    add("_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_cudnn_attention "
        "_cudnn_attention_forward",
        {Kind::attention, heads_first_attention});
    add("mkldnn_convolution cudnn_convolution miopen_convolution", {Kind::convolution, unpriced});
    add("neg abs exp log sqrt rsqrt reciprocal sin cos tanh sigmoid silu gelu relu erf clamp clamp_min "
        "hardtanh",
        {Kind::elementwise, pointwise, 1});
    add("add sub rsub mul div pow maximum minimum masked_fill threshold_backward gelu_backward silu_backward",
        {Kind::elementwise, pointwise, 2});
    add("addcmul addcdiv lerp", {Kind::elementwise, pointwise, 3});
    add("where fill zero", {Kind::elementwise, unpriced});
    add("copy", {Kind::elementwise, copy});
    add("cat", {Kind::copy, unpriced});
    add("sum mean amax amin argmax var", {Kind::reduction, reduction});
    add("_softmax _log_softmax", {Kind::reduction, pointwise, 1});
    add("native_layer_norm _fused_rms_norm", {Kind::other, pointwise, 1});
    return all;
  }();
  const auto found = known.find(plain_operator(name));
  return found == known.end() ? nullptr : &found->second;
}

/// Zero for what is no tensor. The names are C++'s, or in old traces PyTorch's.
Count element_bytes_of(const TensorNote& tensor) {
  const std::string type = lower_case(tensor.type);
  if (tensor.sizes.empty() || mentions_any(type, {"list", "complex"})) return 0;
  if (mentions_any(type, {"float8", "char", "bool", "byte"})) return 1;
  if (mentions_any(type, {"half", "float16", "short"})) return 2;
  if (mentions_any(type, {"double", "long"})) return 8;
  return type == "float" || type == "int" ? 4 : 0;
}

Count stride_of(const TensorNote& tensor, std::size_t axis) {
  return tensor.strides.size() == tensor.sizes.size() ? tensor.strides[axis] : -1;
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

/// Counted from the last, since that is how shapes line up; with its stride.
std::optional<std::pair<std::size_t, Count>> densest_axis(const TensorNote& tensor) {
  std::optional<std::pair<std::size_t, Count>> densest;
  for (std::size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
    const Count stride = stride_of(tensor, axis);
    if (tensor.sizes[axis] > 1 && stride > 0 && (!densest || stride < densest->second))
      densest = {tensor.sizes.size() - 1 - axis, stride};
  }
  return densest;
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

/// The first flag says whether it is causal. Where that is not recorded, causal gives the lower floor.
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

std::optional<KernelKind> kind_of_operator(std::string_view name) {
  const KnownOperator* op = find_operator(name);
  return op != nullptr ? std::optional(op->kind) : std::nullopt;
}

bool has_heads_first(std::string_view name) {
  const KnownOperator* op = find_operator(name);
  return op != nullptr && op->form == OperatorForm::heads_first_attention;
}

bool is_bookkeeping(std::string_view name) {
  static const std::vector<std::string_view> names = words_of(
      "as_strided view _unsafe_view _reshape_alias reshape alias detach lift_fresh empty empty_strided "
      "empty_like resize t "
      "transpose permute select slice narrow expand squeeze unsqueeze to contiguous resolve_conj resolve_neg "
      "result_type "
      "set size stride is_nonzero item _local_scalar_dense dropout");
  return std::ranges::count(names, plain_operator(name)) > 0;
}

bool changes_layout(std::span<const TensorNote> inputs) {
  if (inputs.size() < 2 || inputs[0].sizes != inputs[1].sizes || inputs[0].type != inputs[1].type)
    return false;
  return std::ranges::any_of(std::views::iota(std::size_t{0}, inputs[0].sizes.size()), [&](std::size_t axis) {
    return inputs[0].sizes[axis] > 1 && stride_of(inputs[1], axis) > 0 &&
           stride_of(inputs[0], axis) != stride_of(inputs[1], axis);
  });
}

// PyTorch loops in the order of the first input, so a permuted tensor alone is read well.
const TensorNote* strided_input(std::span<const TensorNote> inputs) {
  const TensorNote* first = nullptr;
  for (const TensorNote& input : inputs) {
    const auto axis = densest_axis(input);
    if (!axis || (first != nullptr && input.sizes != first->sizes)) continue;
    if (axis->second > 1 || (first != nullptr && axis != densest_axis(*first))) return &input;
    if (first == nullptr) first = &input;
  }
  return nullptr;
}

std::string shapes_text(std::span<const TensorNote> inputs, bool strides) {
  constexpr std::size_t most_shown = 3;
  std::vector<std::string> shapes;
  for (const TensorNote& input : inputs) {
    if (input.sizes.empty() || shapes.size() == most_shown) continue;
    std::string shape = fmt::format("{}", fmt::join(input.sizes, "x"));
    if (strides && !input.strides.empty())
      shape += fmt::format(" with strides ({})", fmt::join(input.strides, ", "));
    if (shapes.empty() || shapes.back() != shape) shapes.push_back(shape);
  }
  return fmt::format("{}", fmt::join(shapes, ", "));
}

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

}  // namespace tierline
