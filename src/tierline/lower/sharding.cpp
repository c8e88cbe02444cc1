#include "tierline/lower/sharding.hpp"

#include <algorithm>
#include <optional>
#include <string>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"

namespace tierline {
namespace {

/// A size of a layer that is split over the ranks.
struct SplitSize {
  Count* size = nullptr;
  std::string_view what;
  bool may_be_copied = false;  ///< with more ranks than these, several ranks hold a copy of one
};
using SplitSizes = std::vector<SplitSize>;

SplitSizes split_sizes(Absent& /*nothing*/) { return {}; }
SplitSizes split_sizes(AttentionMixer& mixer) {
  return {{&mixer.heads, "query heads"}, {&mixer.kv_heads, "KV heads", true}};
}
SplitSizes split_sizes(LatentMixer& mixer) { return {{&mixer.heads, "query heads"}}; }
SplitSizes split_sizes(MambaMixer& mixer) { return {{&mixer.width, "state-space channels"}}; }
SplitSizes split_sizes(Mamba2Mixer& mixer) {
  return {{&mixer.heads, "state-space heads"}, {&mixer.groups, "state-space groups", true}};
}
SplitSizes split_sizes(DeltaMixer& mixer) {
  return {{&mixer.key_heads, "linear-attention key heads"},
          {&mixer.value_heads, "linear-attention value heads"}};
}
SplitSizes split_sizes(Mlp& mlp) { return {{&mlp.width, "feed-forward columns"}}; }
SplitSizes split_sizes(Experts& experts) {
  SplitSizes sizes{{&experts.expert.width, "columns of an expert"}};
  if (experts.shared) sizes.push_back({&experts.shared->width, "columns of the shared expert"});
  return sizes;
}

/// They point into `layer`.
SplitSizes split_sizes(Layer& layer) {
  const auto of_half = [](auto& half) { return split_sizes(half); };
  SplitSizes sizes = std::visit(of_half, layer.mixer);
  for (const SplitSize& size : std::visit(of_half, layer.feed_forward)) sizes.push_back(size);
  return sizes;
}

bool divides(const SplitSize& part, Count ranks) {
  return *part.size % ranks == 0 || (part.may_be_copied && ranks % *part.size == 0);
}

/// Every size that is split, with the layers that they point into.
struct ModelSplits {
  std::vector<Layer> layers;
  SplitSizes sizes;

  explicit ModelSplits(const Model& model) {
    for (const LayerGroup& group : model.groups) layers.push_back(group.layer);
    for (Layer& layer : layers) {
      for (const SplitSize& size : split_sizes(layer)) sizes.push_back(size);
    }
  }

  [[nodiscard]] const SplitSize* obstacle(Count ranks) const {
    const auto found =
        std::ranges::find_if(sizes, [&](const SplitSize& size) { return !divides(size, ranks); });
    return found == sizes.end() ? nullptr : &*found;
  }
};

}  // namespace

Layer shard(Layer layer, Count ranks) {
  for (const SplitSize& part : split_sizes(layer)) *part.size = std::max<Count>(*part.size / ranks, 1);
  return layer;
}

std::vector<Count> tensor_parallel_degrees(const Model& model) {
  constexpr Count most_offered = 256;
  const ModelSplits splits(model);
  std::vector<Count> degrees;
  for (Count ranks = 1; ranks <= most_offered; ++ranks) {
    if (splits.obstacle(ranks) == nullptr) degrees.push_back(ranks);
  }
  return degrees;
}

void require_splittable(const Model& model, Count ranks) {
  const ModelSplits splits(model);
  const SplitSize* obstacle = splits.obstacle(ranks);
  if (obstacle == nullptr) return;
  std::vector<std::string> degrees;
  for (const Count degree : tensor_parallel_degrees(model)) degrees.push_back(std::to_string(degree));
  throw InputError(fmt::format("--tp {}: the {} {} of {} do not divide among {} devices", ranks,
                               display(*obstacle->size), obstacle->what, model.name, ranks),
                   "use --tp " + list_of(degrees, "or"));
}

}  // namespace tierline
