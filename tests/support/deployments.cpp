#include "support/deployments.hpp"

#include <algorithm>

#include "tierline/lower/lower.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"

namespace tierline::test {
namespace {

Mixer random_mixer(Random& random) {
  const Count groups = Count{1} << random.between(0, 3);
  const Count heads = groups * random.between(1, 8);
  const auto width = [&] { return 16 * random.between(1, 16); };
  switch (random.between(0, 7)) {
    case 0:
      return MambaMixer{24 * random.scale(8), random.scale(5), random.scale(6), random.between(1, 4),
                        random.coin(),        random.coin(),   random.coin()};
    case 1:
      return Mamba2Mixer{heads, width(), groups, width(), random.between(1, 4), random.coin(), random.coin()};
    case 2: return DeltaMixer{groups, heads, width(), width(), random.between(1, 4)};
    case 3: {
      LatentMixer latent{heads,        random.coin() ? std::optional(width()) : std::nullopt,
                         4 * width(),  width(),
                         width(),      width(),
                         random.coin()};
      if (random.coin()) latent.indexer = Indexer{random.scale(5), width(), random.scale(11)};
      return latent;
    }
    default: break;
  }
  const auto window = random.coin() ? std::optional(random.scale(13)) : std::nullopt;
  return AttentionMixer{heads,
                        groups,
                        width(),
                        window,
                        window >= 16 && random.coin(),
                        random.coin(),
                        random.coin(),
                        static_cast<QkNorm>(random.between(0, 2)),
                        random.coin(),
                        random.coin(),
                        random.coin()};
}

FeedForward random_feed_forward(Random& random) {
  const auto mlp = [&] { return Mlp{24 * random.scale(10), random.coin(), random.coin()}; };
  if (random.coin()) return mlp();
  const Count count = random.scale(8);
  return Experts{count,         random.between(1, std::min<Count>(count, 8)),
                 mlp(),         random.coin() ? std::optional(mlp()) : std::nullopt,
                 random.coin(), random.coin()};
}

Model random_model(Random& random) {
  Model model{.name = "random",
              .hidden = 8 * random.scale(11),
              .vocabulary = random.scale(18),
              .wiring = static_cast<Wiring>(random.between(0, 4)),
              .norm_bias = random.coin(),
              .embedding_norm = random.coin(),
              .final_norm = random.coin(),
              .positions = random.coin() ? 0 : random.scale(12),
              .tied_head = random.coin(),
              .head_bias = random.coin(),
              .dtype = random.coin() ? formats::bf16 : formats::fp16};
  std::vector<Layer> layers;
  for (Count kinds = random.between(1, 2); kinds > 0; --kinds) {
    const Layer layer{random_mixer(random), random_feed_forward(random)};
    layers.insert(layers.end(), random.scale(6), layer);
  }
  model.groups = group_layers(layers);
  return model;
}

}  // namespace

const Machine& device(std::string_view id) {
  const auto found = std::ranges::find(catalogue(), id, &Machine::id);
  if (found == catalogue().end()) throw std::logic_error("no device " + std::string(id));
  return *found;
}

Deployment deploy(std::string_view preset, std::string_view device_id, Workload workload, Count ranks) {
  return {.model = load_preset(preset),
          .machine = device(device_id),
          .workload = workload,
          .parallel = {.tensor = ranks}};
}

Deployment random_deployment(Random& random) {
  Deployment deployment{.model = random_model(random),
                        .machine = random.pick(catalogue()),
                        .workload = {random.scale(9), random.scale(15), random.scale(8)},
                        .weights = random.pick(weight_schemes()),
                        .kv = random.pick(kv_formats()),
                        .fusion = random.pick(every<Fusion>),
                        .attention = random.pick(every<AttentionKernel>),
                        .overlap = random.pick(every<Overlap>)};
  deployment.parallel.tensor = random.pick(tensor_parallel_degrees(deployment.model));
  return deployment;
}

Program program_of(const Deployment& deployment) { return lower(deployment.model, plan_for(deployment)); }

Numerics numerics_on(const Machine& machine, std::string_view weights, std::string_view kv) {
  return choose_numerics(
      choose_storage(Model{.hidden = 4096}, parse_weight_scheme(weights), parse_kv_format(kv)), machine);
}

}  // namespace tierline::test
