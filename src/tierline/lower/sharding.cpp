#include "tierline/lower/sharding.hpp"

#include <algorithm>
#include <optional>
#include <string>

#include <fmt/core.h>

#include "tierline/core/display.hpp"
#include "tierline/core/error.hpp"

namespace tierline {
namespace {

/// A size that cannot be split.
struct Obstacle {
  Count size = 0;
  std::string_view what;
};

std::optional<Obstacle> obstacle(const AttentionMixer& attention, Count ranks) {
  if (attention.heads % ranks != 0) return Obstacle{attention.heads, "query heads"};
  // With more ranks than KV heads, several ranks hold a copy of one.
  if (attention.kv_heads % ranks != 0 && ranks % attention.kv_heads != 0) {
    return Obstacle{attention.kv_heads, "KV heads"};
  }
  return std::nullopt;
}

std::optional<Obstacle> obstacle(const GatedMlp& mlp, Count ranks) {
  if (mlp.width % ranks != 0) return Obstacle{mlp.width, "feed-forward columns"};
  return std::nullopt;
}

std::optional<Obstacle> find_obstacle(const Model& model, Count ranks) {
  const auto check = [&](const auto& part) { return obstacle(part, ranks); };
  for (const LayerGroup& group : model.groups) {
    if (const auto found = std::visit(check, group.mixer)) return found;
    if (const auto found = std::visit(check, group.feed_forward)) return found;
  }
  return std::nullopt;
}

}  // namespace

AttentionMixer shard(AttentionMixer attention, Count ranks) {
  attention.heads /= ranks;
  attention.kv_heads = std::max<Count>(attention.kv_heads / ranks, 1);
  return attention;
}

GatedMlp shard(GatedMlp mlp, Count ranks) {
  mlp.width /= ranks;
  return mlp;
}

std::vector<Count> tensor_parallel_degrees(const Model& model) {
  const Count heads = std::visit([](const auto& mixer) { return mixer.heads; }, model.groups.front().mixer);
  std::vector<Count> degrees;
  for (Count ranks = 1; ranks <= heads; ++ranks) {
    if (!find_obstacle(model, ranks)) degrees.push_back(ranks);
  }
  return degrees;
}

void require_splittable(const Model& model, Count ranks) {
  const auto found = find_obstacle(model, ranks);
  if (!found) return;
  std::vector<std::string> degrees;
  for (const Count degree : tensor_parallel_degrees(model)) degrees.push_back(std::to_string(degree));
  throw InputError(fmt::format("--tp {}: the {} {} of {} do not divide among {} devices", ranks,
                               display(found->size), found->what, model.name, ranks),
                   "use --tp " + list_of(degrees, "or"));
}

}  // namespace tierline
