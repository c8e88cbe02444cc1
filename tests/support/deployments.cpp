#include "support/deployments.hpp"

#include <algorithm>

#include "tierline/lower/lower.hpp"
#include "tierline/lower/sharding.hpp"
#include "tierline/machine/catalogue.hpp"
#include "tierline/model/load.hpp"

namespace tierline::test {
namespace {

Model random_model(Random& random) {
  const Count kv_heads = Count{1} << random.between(0, 3);
  AttentionMixer mixer{.heads = kv_heads * random.between(1, 8),
                       .kv_heads = kv_heads,
                       .head_dim = 16 * random.between(1, 16),
                       .qkv_bias = random.coin(),
                       .output_bias = random.coin(),
                       .qk_norm = random.coin() ? QkNorm::per_head : QkNorm::none};
  const Mlp mlp{.width = 24 * random.scale(11), .bias = random.coin()};
  Model model{.name = "random",
              .hidden = 8 * random.scale(11),
              .vocabulary = random.scale(18),
              .tied_head = random.coin(),
              .dtype = random.coin() ? formats::bf16 : formats::fp16};
  for (Count groups = random.between(1, 2); groups > 0; --groups) {
    mixer.window = random.coin() ? std::optional(random.scale(13)) : std::nullopt;
    model.groups.push_back({{mixer, mlp}, std::vector<Count>(random.scale(6))});
  }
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
          .tensor_parallel = ranks};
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
  deployment.tensor_parallel = random.pick(tensor_parallel_degrees(deployment.model));
  return deployment;
}

Program program_of(const Deployment& deployment) { return lower(deployment.model, plan_for(deployment)); }

Numerics numerics_on(const Machine& machine, std::string_view weights, std::string_view kv) {
  return choose_numerics(
      choose_storage(Model{.hidden = 4096}, parse_weight_scheme(weights), parse_kv_format(kv)), machine);
}

}  // namespace tierline::test
