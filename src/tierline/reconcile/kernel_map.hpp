#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tierline/estimate/kernel_class.hpp"
#include "tierline/reconcile/sightings.hpp"

namespace tierline {

/// Operators of the ledger whose kernels cannot be told apart.
struct OperatorGroup {
  std::vector<std::string> names;
  Part part = Part::streaming;
};

/// One way through the model, or a part of one at an edge of the trace.
struct TracedStep {
  std::size_t first = 0;  ///< of the trace's activities
  std::size_t end = 0;
  Count layers = 0;
  bool has_head = false;
  std::optional<Count> tokens;  ///< these three, where shapes were recorded
  std::optional<Count> logits;
  std::optional<AttentionSizes> attention;
  Nanoseconds launched = Activity::never;  ///< its first layer
};

struct KernelMap {
  std::vector<OperatorGroup> groups;
  std::vector<std::uint32_t> group_of;  ///< for each activity of the first device; no_index if it has none
  std::vector<TracedStep> steps;
  std::vector<ProductSizes> stray_products;  ///< with shapes that the model lacks
  std::size_t sized_products = 0;
};

/// Finds products, attention and the embedding by their shapes, or by name and order. Any other kernel that
/// it knows goes to the operators between the two around it.
KernelMap map_kernels(const DeviceTrace& trace, const Program& program);

}  // namespace tierline
