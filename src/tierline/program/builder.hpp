#pragma once

#include <cstdint>

#include "tierline/program/program.hpp"

namespace tierline {

enum class Fusion : std::uint8_t { full, none };
constexpr auto names_of(Fusion /*tag*/) { return make_names("full", "none"); }

/// Collects tensors and operators in order of execution, and works out what follows from that order:
/// producers, consumers, kernels and the route of each operand.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(Fusion fusion);

  /// What is added from here on belongs to a new block.
  void start_block(Block block);
  /// Under full fusion, the operators between two calls make one kernel. Otherwise each makes its own.
  void start_kernel();

  TensorId add(Tensor tensor);
  void add(Operator op);

  /// Valid until the next tensor is added.
  Tensor& operator[](TensorId id) { return m_program.tensors[id]; }

  Program finish() &&;

 private:
  [[nodiscard]] Route route_to(const Tensor& tensor) const;

  Program m_program;
  Fusion m_fusion;
  std::uint32_t m_kernel = 0;
};

}  // namespace tierline
