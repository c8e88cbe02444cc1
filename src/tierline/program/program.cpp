#include "tierline/program/program.hpp"

namespace tierline {

Count kernel_count(const Program& program) {
  Count kernels = 0;
  std::optional<std::uint32_t> previous;
  for (const Operator& op : program.operators) {
    if (op.kernel != previous && !std::holds_alternative<HostCopy>(op.operation))
      kernels += program.blocks[op.block].repeats;
    previous = op.kernel;
  }
  return kernels;
}

Count collective_count(const Program& program) {
  Count collectives = 0;
  for (const Operator& op : program.operators) {
    if (std::holds_alternative<Collective>(op.operation)) collectives += program.blocks[op.block].repeats;
  }
  return collectives;
}

}  // namespace tierline
