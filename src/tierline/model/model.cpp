#include "tierline/model/model.hpp"

#include <algorithm>

namespace tierline {

Count layer_count(const Model& model) {
  Count layers = 0;
  for (const LayerGroup& group : model.groups) layers += std::ssize(group.indices);
  return layers;
}

std::vector<LayerGroup> group_layers(const std::vector<Layer>& layers) {
  std::vector<LayerGroup> groups;
  for (Count index = 0; index < std::ssize(layers); ++index) {
    auto group = std::ranges::find(groups, layers[index], &LayerGroup::layer);
    if (group == groups.end()) group = groups.insert(group, {layers[index], {}});
    group->indices.push_back(index);
  }
  return groups;
}

}  // namespace tierline
