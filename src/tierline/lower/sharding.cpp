#include "tierline/lower/sharding.hpp"

#include <algorithm>
#include <numeric>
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
  bool is_routed = false;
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
  SplitSizes sizes{{.size = &experts.expert.width, .what = "columns of an expert", .is_routed = true}};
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

Count ranks_for(const SplitSize& part, const Parallelism& parallel) {
  return part.is_routed ? expert_ranks(parallel) : attention_ranks(parallel);
}

/// Why a split is impossible, and the degree that is to blame.
struct Obstacle {
  std::string cause;
  Count Parallelism::* degree = &Parallelism::tensor;
  std::string_view flag = "--tp";
};

std::optional<Obstacle> obstacle_in_degrees(const Model& model, const Parallelism& parallel) {
  const Count experts = routed_experts(model);
  for (const auto& [degree, flag] :
       {std::pair(&Parallelism::expert, "--ep"), std::pair(&Parallelism::attention_data, "--attention-dp")}) {
    if (parallel.*degree > 1 && experts == 0)
      return Obstacle{model.name + " has no routed experts", degree, flag};
    if (parallel.tensor % parallel.*degree != 0) {
      return Obstacle{
          fmt::format("it groups the ranks of --tp {}, and does not divide them", parallel.tensor), degree,
          flag};
    }
  }
  if (parallel.expert > std::max<Count>(experts, 1))
    return Obstacle{fmt::format("{} has only {} experts", model.name, experts), &Parallelism::expert, "--ep"};
  return std::nullopt;
}

std::optional<Obstacle> obstacle_in(const Model& model, const Parallelism& parallel) {
  if (auto obstacle = obstacle_in_degrees(model, parallel)) return obstacle;
  for (const LayerGroup& group : model.groups) {
    Layer layer = group.layer;
    for (const SplitSize& part : split_sizes(layer)) {
      const Count ranks = ranks_for(part, parallel);
      if (*part.size % ranks == 0 || (part.may_be_copied && ranks % *part.size == 0)) continue;
      return Obstacle{fmt::format("the {} {} of {} do not divide among {} devices", display(*part.size),
                                  part.what, model.name, ranks)};
    }
  }
  return std::nullopt;
}

std::vector<Count> working_values(const Model& model, Parallelism parallel, Count Parallelism::* degree) {
  constexpr Count most_offered = 256;
  std::vector<Count> values;
  for (parallel.*degree = 1; parallel.*degree <= most_offered; ++(parallel.*degree)) {
    if (!obstacle_in(model, parallel)) values.push_back(parallel.*degree);
  }
  return values;
}

std::string offer(std::string_view flag, const std::vector<Count>& values) {
  std::vector<std::string> words(values.size());
  std::ranges::transform(values, words.begin(), [](Count value) { return std::to_string(value); });
  return fmt::format("{} {}", flag, list_of(words, "or"));
}

/// The same number of devices, with as many of them as can be in each stage.
std::string same_devices(const Model& model, const Parallelism& parallel, const std::vector<Count>& degrees) {
  const Count devices = replica_devices(parallel);
  const auto found = std::ranges::find_if(degrees.rbegin(), degrees.rend(),
                                          [&](Count ranks) { return devices % ranks == 0; });
  if (found == degrees.rend() || devices / *found > layer_count(model)) return "";
  return fmt::format("; --tp {} --pp {} has the same {} devices", *found, devices / *found, devices);
}

std::string remedy_for(const Obstacle& obstacle, const Model& model, const Parallelism& parallel) {
  const std::vector<Count> values = working_values(model, parallel, obstacle.degree);
  if (obstacle.degree == &Parallelism::tensor && !values.empty())
    return "use " + offer("--tp", values) + same_devices(model, parallel, values);
  const std::vector<Count> degrees = tensor_parallel_degrees(model, parallel);
  if (!values.empty()) {
    return "use " + offer(obstacle.flag, values) +
           (degrees.empty() ? "" : fmt::format("; or keep it, with --tp {}", degrees.front()));
  }
  return "leave out --ep and --attention-dp, and use " + offer("--tp", tensor_parallel_degrees(model));
}

void require_stages(const Model& model, const Parallelism& parallel) {
  const Count layers = layer_count(model);
  if (parallel.pipeline > layers) {
    throw InputError(
        fmt::format("--pp {}: {} has only {}", parallel.pipeline, model.name, count_of(layers, "layer")),
        fmt::format("use --pp 1 to {}", layers));
  }
  const std::vector<Count>& stages = parallel.stage_layers;
  const Count given = std::accumulate(stages.begin(), stages.end(), Count{0});
  if (!stages.empty() && (std::ssize(stages) != parallel.pipeline || given != layers)) {
    throw InputError(fmt::format("--stage-layers gives {} in {}", count_of(given, "layer"),
                                 count_of(std::ssize(stages), "stage")),
                     fmt::format("give a count for each of the {} of --pp, and {} in all",
                                 count_of(parallel.pipeline, "stage"), count_of(layers, "layer")));
  }
}

}  // namespace

Layer shard(Layer layer, const Parallelism& parallel) {
  for (const SplitSize& part : split_sizes(layer))
    *part.size = std::max<Count>(*part.size / ranks_for(part, parallel), 1);
  return layer;
}

Count routed_experts(const Model& model) {
  Count fewest = 0;
  for (const LayerGroup& group : model.groups) {
    if (const auto* experts = std::get_if<Experts>(&group.layer.feed_forward))
      fewest = fewest == 0 ? experts->count : std::min(fewest, experts->count);
  }
  return fewest;
}

bool is_splittable(const Model& model, const Parallelism& parallel) {
  return !obstacle_in(model, parallel) && parallel.pipeline <= layer_count(model);
}

std::string obstacle_to(const Model& model, const Parallelism& parallel) {
  return obstacle_in(model, parallel).value_or(Obstacle{}).cause;
}

std::vector<Count> tensor_parallel_degrees(const Model& model, Parallelism parallel) {
  return working_values(model, std::move(parallel), &Parallelism::tensor);
}

void require_splittable(const Model& model, const Parallelism& parallel) {
  if (const auto obstacle = obstacle_in(model, parallel)) {
    throw InputError(fmt::format("{} {}: {}", obstacle->flag, parallel.*obstacle->degree, obstacle->cause),
                     remedy_for(*obstacle, model, parallel));
  }
  require_stages(model, parallel);
}

}  // namespace tierline
