#include "tierline/diagnose/kernel_names.hpp"

#include <cctype>

#include "tierline/core/text.hpp"
#include "tierline/profile/log_text.hpp"

namespace tierline {
namespace {

constexpr std::size_t longest_name = 44;

bool is_word_letter(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

/// With its namespaces: what comes before its template's arguments and its own.
std::string_view function_of(std::string_view name) {
  constexpr std::string_view anonymous = "(anonymous namespace)";
  if (name.starts_with("void ")) name.remove_prefix(5);
  std::size_t end = name.find_first_of("<(");
  while (end != std::string_view::npos &&
         (name.substr(end).starts_with(anonymous) || name.substr(end).starts_with("<unnamed>")))
    end = name.find_first_of("<(", end + 1);
  return trimmed(name.substr(0, end));
}

std::string_view without_namespaces(std::string_view name) {
  const std::size_t last = name.rfind("::");
  return last == std::string_view::npos || name.starts_with("aten::") ? name : name.substr(last + 2);
}

/// The first identifier among a template's arguments that says more than how the kernel loops.
std::string_view functor_in(std::string_view arguments) {
  for (const auto* next = arguments.begin(); next != arguments.end();) {
    const auto* start = std::find_if(next, arguments.end(), is_word_letter);
    next = std::find_if_not(start, arguments.end(), is_word_letter);
    const std::string_view word(start, next);
    const bool is_generic = word.starts_with("gpu_kernel") || word.ends_with("naryFunctor");
    if (!is_generic && (mentions_any(word, {"Functor", "_kernel", "Kernel", "Ops", "gemm", "Attn"})))
      return word;
  }
  return "";
}

}  // namespace

KernelKind kind_of_kernel(std::string_view name) {
  using enum KernelKind;
  const std::string whole = lower_case(name);
  const std::string_view function = function_of(whole);
  // torch.compile names a kernel for all the operators around it, views and collectives included.
  if (function.starts_with("triton_tem")) return mentions(function, "attention") ? attention : product;
  if (function.starts_with("triton_")) return other;
  if (mentions_any(function, {"nccl", "rccl", "all_reduce", "allreduce", "cross_device_reduce", "all_gather",
                              "allgather", "reduce_scatter", "alltoall", "all_to_all",
                              "internode::", "intranode::", "deep_ep", "gloo:"}))
    return collective;
  if (mentions_any(function, {"nchwtonhwc", "nhwctonchw", "transpose"}) &&
      !mentions_any(function, {"conv", "cast", "quant", "gemm"}))
    return layout;
  if (mentions(function, "elementwise_kernel")) {
    const bool is_strided_copy =
        mentions(whole, "gpu_kernel_impl_nocast") && mentions(whole, "direct_copy_kernel");
    return is_strided_copy ? layout : elementwise;
  }
  if (mentions_any(function, {"reduce_kernel", "softmax"}) &&
      !mentions_any(function, {"splitk", "attention", "attn", "fmha", "flash"}))
    return reduction;
  if (mentions(function, "catarray")) return copy;

  if (mentions_any(whole, {"flash", "attention", "fmha", "attn"})) return attention;
  if (mentions_any(whole,
                   {"convol", "conv1d", "conv2d", "conv3d", "fprop", "dgrad", "wgrad", "winograd", "scudnn"}))
    return convolution;
  return mentions_any(whole, {"gemm", "gemv", "matmul", "cijk_", "nvjet", "marlin", "mul_mat"}) ? product
                                                                                                : other;
}

bool avoids_tensor_cores(std::string_view name) {
  const std::string whole = lower_case(name);
  return mentions_any(whole, {"ffma", "sgemm", "simt"}) && !mentions_any(whole, {"tf32", "tensorop"});
}

std::string short_name(std::string_view name) {
  const std::string_view function = function_of(name);
  std::string text(without_namespaces(function));
  if (mentions_any(text, {"elementwise_kernel", "reduce_kernel", "device_kernel"}) ||
      text.starts_with("Kernel")) {
    const std::string_view functor = functor_in(text_after(name, function));
    if (mentions(text, "elementwise") && !functor.empty()) text = "elementwise";
    if (!functor.empty()) text += ": " + std::string(functor);
  }
  if (text.empty() || name.starts_with("Mem") || name.starts_with('[')) text = name;
  if (text.size() <= longest_name) return text;
  // Long names often differ only at their ends.
  constexpr std::size_t tail = 12;
  const auto at_letter = [&](std::size_t place) {
    while (place > 0 && utf8_length(std::string_view(text).substr(place)) == 0) --place;
    return place;
  };
  return text.substr(0, at_letter(longest_name - tail - 3)) + "..." +
         text.substr(at_letter(text.size() - tail));
}

}  // namespace tierline
