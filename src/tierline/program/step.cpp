#include "tierline/program/step.hpp"

#include <algorithm>

namespace tierline {
namespace {

double per_sequence(const Extent& extent, const SequenceGroup& group) {
  const auto context =
      static_cast<double>(visible_cache(group, extent.window, extent.reach) + group.new_tokens);
  switch (extent.axis) {
    case Axis::tokens: return static_cast<double>(std::min(group.new_tokens, extent.window));
    case Axis::outputs: return static_cast<double>(group.outputs);
    case Axis::context: return context;
    case Axis::retained:
      return static_cast<double>(std::min(group.cached_tokens + group.new_tokens, extent.window));
    case Axis::scores: return static_cast<double>(group.new_tokens) * context;
    case Axis::sequences: return 1;
    case Axis::resumed: return group.cached_tokens > 0 ? 1 : 0;
    case Axis::fixed: break;
  }
  return 0;
}

}  // namespace

double evaluate(const Extent& extent, const Step& step) {
  const auto factor = static_cast<double>(extent.factor);
  if (extent.axis == Axis::fixed) return factor;
  double total = 0;
  for (const SequenceGroup& group : step.groups) {
    total += static_cast<double>(group.sequences) * per_sequence(extent, group);
  }
  return factor * total;
}

Count visible_cache(const SequenceGroup& group, Count window, Reach reach) {
  return reach == Reach::chunked ? group.cached_tokens % window : std::min(group.cached_tokens, window - 1);
}

}  // namespace tierline
