#include "tierline/lower/stages.hpp"

namespace tierline {

std::vector<Count> deal_layers(Count layers, Count stages, Dealing dealing) {
  if (dealing == Dealing::with_head) {
    std::vector<Count> counts(stages);
    for (Count layer = 0; layer < layers; ++layer) ++counts[layer * stages / (layers + 1)];
    return counts;
  }
  std::vector<Count> counts(stages, layers / stages);
  const Count last_favoured = stages - (dealing == Dealing::last ? 1 : 2);
  for (Count extra = 0; extra < layers % stages; ++extra)
    ++counts[dealing == Dealing::first ? extra : last_favoured - extra];
  return counts;
}

}  // namespace tierline
