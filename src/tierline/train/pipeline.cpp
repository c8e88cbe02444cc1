#include "tierline/train/pipeline.hpp"

#include <algorithm>

#include "tierline/lower/stages.hpp"
#include "tierline/machine/topology.hpp"

namespace tierline {
namespace {

std::vector<Chunk> chunks_of(const Model& model, const TrainingLayout& layout,
                             std::span<const Segment> segments) {
  std::vector<std::size_t> chunk_of_layer;
  std::vector<Chunk> chunks;
  for (const Count layers : chunk_layers(model, layout)) {
    chunk_of_layer.insert(chunk_of_layer.end(), layers, chunks.size());
    chunks.emplace_back(segments.size());
  }
  for (std::size_t i = 0; i < segments.size(); ++i) {
    for (const Count layer : segments[i].layers) ++chunks[chunk_of_layer[layer]][i];
    if (segments[i].kind != Segment::Kind::layer)
      (segments[i].kind == Segment::Kind::embedding ? chunks.front() : chunks.back())[i] = 1;
  }
  return chunks;
}

}  // namespace

std::vector<Count> chunk_layers(const Model& model, const TrainingLayout& layout) {
  return layout.stage_layers.empty()
             ? deal_layers(layer_count(model), layout.pipeline * layout.virtual_stages)
             : layout.stage_layers;
}

std::vector<Count> layers_beside_head(Count layers, const TrainingLayout& layout, double head) {
  const auto stages = static_cast<std::size_t>(layout.pipeline);
  std::vector<Count> counts = deal_layers(layers, layout.pipeline * layout.virtual_stages);
  std::vector<double> loads(stages);
  for (std::size_t chunk = 0; chunk < counts.size(); ++chunk)
    loads[chunk % stages] += static_cast<double>(counts[chunk]);
  loads.back() += head;
  const double before = std::ranges::max(loads);
  // Of stages with equal loads the latest takes a layer, since it has fewest micro-batches to keep.
  for (std::size_t from = counts.size() - 1;;) {
    const auto least = std::ranges::min_element(loads.rbegin(), loads.rend());
    while (counts[from] == 0 && from >= stages) from -= stages;
    if (*least + 1 >= loads.back() || counts[from] == 0) break;
    auto to = static_cast<std::size_t>(loads.rend() - least - 1);
    for (std::size_t chunk = to; chunk < counts.size(); chunk += stages)
      to = counts[chunk] < counts[to] ? chunk : to;
    --counts[from];
    ++counts[to];
    --loads.back();
    ++*least;
  }
  return std::ranges::max(loads) < before ? counts : std::vector<Count>{};
}

Staging staging_of(const Training& training, const TrainingLayout& layout,
                   std::span<const Segment> segments) {
  std::vector<Chunk> chunks = chunks_of(training.model, layout, segments);
  std::vector<Resource> links;
  for (Count stage = 0; stage + 1 < layout.pipeline; ++stage)
    links.push_back(link_after(training.machine, stage_ranks(layout), stage));
  // From the last stage back to the first, the way leads over all the others.
  const auto crosses = [&](Resource link) { return std::ranges::count(links, link) > 0; };
  const Resource within_host = crosses(Resource::host_link) ? Resource::host_link : Resource::link;
  links.push_back(crosses(Resource::network) ? Resource::network : within_host);

  Staging staging;
  for (std::size_t number = 0; number < links.size(); ++number) {
    TrainingStage stage{.ahead = links[number], .behind = links[(number + links.size() - 1) % links.size()]};
    for (std::size_t chunk = number; chunk < chunks.size(); chunk += links.size())
      stage.chunks.push_back(std::move(chunks[chunk]));
    staging.kind_of.push_back(std::ranges::find(staging.kinds, stage) - staging.kinds.begin());
    if (staging.kind_of.back() == staging.kinds.size()) staging.kinds.push_back(std::move(stage));
  }
  return staging;
}

Count runs_in(const TrainingStage& stage, std::size_t segment) {
  Count runs = 0;
  for (const Chunk& chunk : stage.chunks) runs += chunk[segment];
  return runs;
}

// The order is that of Narayanan et al., 2021: each chunk takes as many micro-batches at a time as there are
// stages.
std::vector<Slot> slots_of(const TrainingLayout& layout, Count stage, Count micro_batches) {
  const Count chunks = layout.virtual_stages;
  const Count later = layout.pipeline - 1 - stage;
  const Count passes = micro_batches * chunks;
  const Count lead = std::min(chunks == 1 ? later : (2 * later) + ((chunks - 1) * layout.pipeline), passes);
  const auto chunk_at = [&](Count pass) { return static_cast<std::size_t>(pass / layout.pipeline % chunks); };
  std::vector<Slot> slots;
  for (Count pass = 0; pass < passes + lead; ++pass) {
    if (pass < passes) slots.push_back({chunk_at(pass), false});
    if (pass >= lead) slots.push_back({static_cast<std::size_t>(chunks - 1) - chunk_at(pass - lead), true});
  }
  return slots;
}

}  // namespace tierline
