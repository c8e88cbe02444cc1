#include "tierline/program/step.hpp"

#include <algorithm>

#include "tierline/program/imbalance.hpp"

namespace tierline {
namespace {

double per_sequence(const Extent& extent, const SequenceGroup& group) {
  const auto context = static_cast<double>(visible_context(group, extent.window, extent.reach));
  switch (extent.axis) {
    case Axis::outputs: return static_cast<double>(group.outputs);
    case Axis::context: return context;
    case Axis::retained:
      return static_cast<double>(std::min(group.cached_tokens + group.new_tokens, extent.window));
    case Axis::scores: return static_cast<double>(group.new_tokens) * context;
    case Axis::sequences: return 1;
    case Axis::resumed: return group.cached_tokens > 0 ? 1 : 0;
    case Axis::pooled:
    case Axis::routed: return static_cast<double>(group.new_tokens);
    case Axis::fixed:
    case Axis::tokens: break;
  }
  return 0;
}

/// Of a sequence's latest `entries`, those that the other sequences have too. Each picks its own top k.
double shared_entries(const Extent& extent, const SequenceGroup& group, double entries) {
  if ((extent.axis != Axis::context && extent.axis != Axis::retained) || extent.reach == Reach::chosen)
    return 0;
  return std::max(entries - static_cast<double>(group.cached_tokens + group.new_tokens - group.shared_tokens),
                  0.0);
}

}  // namespace

SequenceGroup part_of(SequenceGroup group, Count sequences, Count tokens, Count done) {
  group.elsewhere *= static_cast<double>(sequences) / static_cast<double>(group.sequences);
  group.sequences = sequences;
  if (done + tokens < group.new_tokens) group.outputs = 0;
  group.new_tokens = tokens;
  group.cached_tokens += done;
  return group;
}

double sum_over_sequences(const Extent& extent, const Step& step) {
  double total = 0;
  for (const SequenceGroup& group : step.groups) {
    const double each = per_sequence(extent, group);
    total +=
        (static_cast<double>(group.sequences) + (extent.axis >= Axis::pooled ? group.elsewhere : 0)) * each;
    if (group.shared_tokens > 0)
      total -= static_cast<double>(group.sequences - 1) * shared_entries(extent, group, each);
  }
  return extent.axis == Axis::routed ? busiest_rows(extent.bank, total) : total;
}

Count visible_cache(const SequenceGroup& group, Count window, Reach reach) {
  return reach == Reach::chunked ? group.cached_tokens % window : std::min(group.cached_tokens, window - 1);
}

}  // namespace tierline
