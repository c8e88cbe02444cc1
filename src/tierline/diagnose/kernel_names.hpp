#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tierline/core/names.hpp"

namespace tierline {

/// What a kernel's name says that it does.
enum class KernelKind : std::uint8_t {
  product,
  attention,
  convolution,
  elementwise,
  reduction,
  layout,
  collective,
  copy,
  other
};
constexpr auto names_of(KernelKind /*tag*/) {
  return make_names("product", "attention", "convolution", "element-wise", "reduction", "layout",
                    "collective", "copy", "other");
}

KernelKind kind_of_kernel(std::string_view name);

/// These use each operand many times, so a cache can save them traffic.
constexpr bool has_reuse(KernelKind kind) { return kind <= KernelKind::convolution; }

/// These could be fused with others of the two kinds that follow them.
constexpr bool is_fusible(KernelKind kind) {
  return kind == KernelKind::elementwise || kind == KernelKind::reduction;
}

/// Whether it is one of the libraries' products that use plain fp32 arithmetic.
bool avoids_tensor_cores(std::string_view name);

/// For a table: without namespaces, arguments and templates, but with the functor of PyTorch's generic
/// kernels.
std::string short_name(std::string_view name);

}  // namespace tierline
