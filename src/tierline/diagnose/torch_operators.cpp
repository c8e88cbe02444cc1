#include "tierline/diagnose/torch_operators.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

/// Without "aten::", and without the mark of working in place.
std::string_view plain_operator(std::string_view name) {
  name = name == "detach_" ? name : text_after(name, "aten::");
  return name.substr(0, name.size() - (name.ends_with('_') ? 1 : 0));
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

}  // namespace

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

Count stride_of(const TensorNote& tensor, std::size_t axis) {
  return tensor.strides.size() == tensor.sizes.size() ? tensor.strides[axis] : -1;
}

std::optional<KernelKind> kind_of_operator(std::string_view name) {
  const KnownOperator* op = find_operator(name);
  return op != nullptr ? std::optional(op->kind) : std::nullopt;
}

KernelKind kind_of_work(std::string_view name) {
  return kind_of_operator(name).value_or(kind_of_kernel(name));
}

bool has_heads_first(std::string_view name) {
  const KnownOperator* op = find_operator(name);
  return op != nullptr && op->form == OperatorForm::heads_first_attention;
}

bool is_bookkeeping(std::string_view name) {
  static const std::vector<std::string_view> names = words_of(
      "as_strided view _unsafe_view _reshape_alias reshape alias detach lift_fresh empty empty_strided "
      "empty_like resize t transpose permute select slice narrow expand squeeze unsqueeze to contiguous "
      "resolve_conj resolve_neg result_type set size stride is_nonzero item _local_scalar_dense dropout");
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

}  // namespace tierline
